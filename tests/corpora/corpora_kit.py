"""Helpers for the readers' tests, which each run in an empty project folder."""

import io
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from affectflow.pipeline import corpora
from affectflow.pipeline.corpora.corpus import Corpus
from affectflow.pipeline.corpora.reader import Reader
from affectflow.pipeline.settings.checks import validate
from affectflow.pipeline.stages import prepare

REAL = Path(__file__).resolve().parents[3] / "shared/data"


def real(name: str) -> Path:
    if not (REAL / name).is_dir():
        pytest.skip(f"needs real data in ../shared/data/{name}")
    return REAL / name


def reader(name: str, prepared: Path | None = None, **options: object) -> Reader:
    settings = validate(corpora.reader_settings(name, options), options, f"corpora.{name}")
    return corpora.open_reader(name, settings, prepared)


def load(name: str, **options: object) -> Corpus:
    """Prepare and read a corpus, as a run does."""
    if spec := prepare.plan(reader(name, **options), str):
        spec.run(SimpleNamespace(output=Path("work", name)))
    return corpora.read(reader(name, Path("work", name) if spec else None, **options))


def save(text: str, name: str = "utterances.csv", encoding: str = "utf-8") -> Path:
    path = Path("raw/own", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def contents(folder: Path) -> dict[str, bytes]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def tar(members: dict[str, bytes], mode: str = "w:gz") -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()
