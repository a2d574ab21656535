"""Opening ELAN's and Praat's files as tiers of annotations."""

import contextlib
import io
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple
from urllib.parse import unquote

from affectflow.pipeline.errors import UserError

SUFFIXES = (".eaf", ".textgrid")


class Mark(NamedTuple):
    start: float  # seconds; a point ends where it starts
    end: float
    text: str


class Tier(NamedTuple):
    name: str
    marks: list[Mark]  # in order of time, and none is empty
    participant: str = ""
    parent: str = ""  # the name of the tier that it depends on
    controlled: bool = False  # its values come from a fixed list


class Annotated(NamedTuple):
    tiers: list[Tier]
    media: dict[Path, float] = {}  # where its recordings may be, each with the time of its 0


def read_tiers(path: Path) -> Annotated:
    elan = path.suffix.lower() == ".eaf"
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # pympi remarks on newer versions
            found = _elan(path) if elan else _praat(path)
    except OSError as error:
        raise UserError(f"Cannot open {path}: {error.strerror}. Check the path.") from None
    except Exception as error:  # both libraries raise plain ones
        program = "ELAN" if elan else "Praat, as a text file in UTF-8"
        raise UserError(f"{path} cannot be read ({error}). Save it again in {program}.") from None

    def tidy(tier: Tier) -> Tier:
        marks = (mark._replace(text=" ".join(mark.text.split())) for mark in tier.marks)
        return tier._replace(marks=sorted((m for m in marks if m.text), key=lambda m: m.start))

    return found._replace(tiers=[tier for tier in map(tidy, found.tiers) if tier.marks])


def _praat(path: Path) -> Annotated:
    from praatio import textgrid

    grid = textgrid.openTextgrid(str(path), False, "silence", duplicateNamesMode="rename")
    return Annotated(
        [Tier(tier.name, [Mark(x[0], x[-2], x[-1]) for x in tier.entries]) for tier in grid.tiers]
    )


def _elan(path: Path) -> Annotated:
    from pympi.Elan import Eaf

    path.stat()  # pympi would not say why it cannot open the file
    file = Eaf(str(path), suppress_version_warning=True)
    tiers = []
    for name, (_, _, attributes, _) in file.tiers.items():
        kind = file.linguistic_types.get(attributes.get("LINGUISTIC_TYPE_REF"), {})
        about = attributes.get("PARTICIPANT") or "", attributes.get("PARENT_REF") or ""
        tiers.append(Tier(name, _marks(file, name), *about, "CONTROLLED_VOCABULARY_REF" in kind))
    media = {}
    for linked in file.media_descriptors:
        for url in (unquote(linked.get(key) or "") for key in ("RELATIVE_MEDIA_URL", "MEDIA_URL")):
            for place in filter(None, (url.removeprefix("file://"), PureWindowsPath(url).name)):
                media[path.parent / place] = float(linked.get("TIME_ORIGIN") or 0) / 1000
    return Annotated(tiers, media)


def _marks(file: Any, tier: str) -> list[Mark]:
    """The parts into which an annotation is divided are joined, where they have no times."""
    words: dict[tuple[int, int], list[str]] = defaultdict(list)
    began, waiting = 0, list[str]()
    for start, end, text, *_ in file.get_annotation_data_for_tier(tier):
        began = began if start is None else start
        waiting.append(text or "")
        if end is not None:
            words[began, end] += waiting
            waiting = []
    return [Mark(start / 1000, end / 1000, " ".join(x)) for (start, end), x in words.items()]
