"""Reads any corpus into one table of utterances.

A reader is a module named in READERS. It has `read(source)`, which returns None when the corpus
is not there, and `HOW_TO_GET`. One whose corpus comes packed adds `archives(source)`, the files
still to unpack, and `MEMBERS`, a pattern for the paths that it needs from them. One that
generates its corpus adds `generate(out)` and `SOURCES`, the files that hold the generator.
"""

import hashlib
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from affectflow.pipeline.corpora import splits, validate
from affectflow.pipeline.corpora.corpus import Corpus
from affectflow.pipeline.corpora.settings import CorpusSettings
from affectflow.pipeline.corpora.source import Source, in_project, is_hidden, walk
from affectflow.pipeline.errors import CorpusError, SettingsError

READERS = {
    "table": "own",
    "meld": "meld",
    "iemocap": "iemocap",
    "mceiu-en": "mceiu",
    "mceiu-zh": "mceiu_zh",
    "mine": "mine",
    "demo": "demo",
}


def preparation(name: str, settings: CorpusSettings) -> dict[str, Any] | None:
    """Describe, as JSON, what `prepare` must make before the corpus can be read, if anything."""
    source = Source(name, settings)
    kind = _kind(source)
    reader = _reader(kind)
    if hasattr(reader, "generate"):
        code = b"".join(Path(__file__).with_name(file).read_bytes() for file in reader.SOURCES)
        return {"reader": kind, "generator": hashlib.sha256(code).hexdigest()}
    archives = reader.archives(source) if hasattr(reader, "archives") else []
    if not archives:
        return None
    return {
        "reader": kind,
        "archives": [
            {"path": str(path), "size": path.stat().st_size, "mtime": int(path.stat().st_mtime)}
            for path in archives
        ],
        "members": reader.MEMBERS,
        "max_archive_gb": settings.max_archive_gb,
    }


def prepare(description: dict[str, Any], out: Path) -> None:
    """Make in the folder `out` what `preparation` described."""
    if "generator" in description:
        _reader(description["reader"]).generate(out)
        return
    from affectflow.pipeline.corpora.archive import unpack

    paths = [Path(archive["path"]) for archive in description["archives"]]
    unpack(paths, out, description["members"], description["max_archive_gb"])


def read(name: str, settings: CorpusSettings, prepared: Path | None = None) -> Corpus:
    """Read and validate a corpus. `prepared` is the folder that `prepare` filled."""
    source = Source(name, settings, in_project(prepared) if prepared else None)
    kind = _kind(source)
    reader = _reader(kind)
    corpus: Corpus | None = reader.read(source)
    if corpus is None:
        if prepared is None and preparation(name, settings):
            raise CorpusError(f"{name} is not unpacked or generated yet. Any run on it does that.")
        state = "does not hold" if source.location.exists() else "does not exist, so it lacks"
        raise CorpusError(
            f"{source.location} {state} the corpus `{name}`. {reader.HOW_TO_GET} "
            f"If it is elsewhere, set {source.setting('path')}."
        )
    corpus.protocol = {"reader": kind, "comparable": False} | corpus.protocol
    validate.select_tasks(source, corpus)
    validate.check_rows(source, corpus)
    splits.complete(corpus, settings.split_seed)
    validate.check_labels(source, corpus)
    return corpus


def present(root: Path = Path("raw")) -> list[str]:
    """The folders under `root` that hold a table, or any file if a reader has their name."""
    from affectflow.pipeline.corpora.own import tables_in

    return [
        folder.name
        for folder in sorted(root.glob("*"))
        if not is_hidden(folder.name)
        and (any(walk(folder)) if folder.name in READERS else tables_in(folder))
    ]


def _kind(source: Source) -> str:
    kind = source.settings.reader or (source.name if source.name in READERS else "table")
    if kind not in READERS:
        raise SettingsError(
            f"{source.setting('reader')} is `{kind}`. Choose one of {', '.join(READERS)}."
        )
    return kind


def _reader(kind: str) -> ModuleType:
    return import_module(f"{__name__}.{READERS[kind]}")
