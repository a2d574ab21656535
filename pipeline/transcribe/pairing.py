"""Which subtitles go with which recording."""

import re
from collections.abc import Sequence
from pathlib import Path

from affectflow.pipeline.errors import UserError
from affectflow.pipeline.transcribe import subtitles, tiers

SUFFIXES = (*subtitles.SUFFIXES, *tiers.SUFFIXES)  # in the order in which they are preferred
TAGGED = re.compile(r"(.+?)\.([a-z]{2,3}([-_]\w+)*|transcript|english)(\.(sdh|cc|hi))?")  # talk.en


def pair(
    recordings: Sequence[Path], given: Sequence[Path], language: str | None, notes: list[str]
) -> Sequence[Path | None]:
    """By position, or by name within one folder."""
    if len(given) != 1 or not given[0].is_dir():
        if given and len(given) != len(recordings):
            raise UserError(
                f"There are {len(recordings)} recording(s) and {len(given)} subtitle file(s). Give "
                "one for each, in the same order, or a folder in which they have the same names."
            )
        return given or [None] * len(recordings)
    files = [x for x in sorted(given[0].iterdir()) if x.suffix.lower() in SUFFIXES and x.is_file()]
    files.sort(key=lambda file: SUFFIXES.index(file.suffix.lower()))
    stems = {recording.stem.casefold() for recording in recordings}
    tagged: dict[str, dict[str, Path]] = {}
    for file in files:
        stem, tag = file.stem.casefold(), ""
        if stem not in stems and (match := TAGGED.fullmatch(stem)):
            stem, tag = match[1], match[2]
        tagged.setdefault(stem, {}).setdefault(tag, file)
    found = [
        _choose(tagged.get(recording.stem.casefold(), {}), language) for recording in recordings
    ]
    if not any(found):
        raise UserError(
            f"{given[0]} has no subtitles named after a recording, such as "
            f"{recordings[0].stem}.srt. Rename them, or name each file."
        )
    for recording in (x for x, file in zip(recordings, found, strict=True) if not file):
        notes.append(f"{given[0]} has no subtitles for {recording}, so Whisper transcribes it.")
    return found


def _choose(by_tag: dict[str, Path], language: str | None) -> Path | None:
    wanted = (file for tag, file in by_tag.items() if tag.partition("-")[0] == language)
    if found := next(wanted, by_tag.get("")):
        return found
    if len(by_tag) > 1:
        names = " and ".join(str(file) for file in by_tag.values())
        raise UserError(f"{names} are for one recording. Add --language, or name the file to use.")
    return next(iter(by_tag.values()), None)
