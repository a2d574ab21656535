"""Files that a kill or a full disk never leaves half written, typed records, and hashes."""

import csv
import hashlib
import io
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_serializer
from xxhash import xxh3_128

PACKAGE = Path(__file__).parents[1]
WORK = Path("work")
ANY_HASH = "[0-9a-f]" * 20  # a glob and a regular expression, for a key or a `digest`
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?(e[+-]\d+)?")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a new name beside `path`, and rename the file or folder made there into place.

    The name is unique because a cluster's jobs outlive a killed run, so two can write at once.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_name(path)
    try:
        yield draft
        if draft.is_dir():
            remove(path)
        draft.replace(path)
    finally:
        remove(draft)


def _draft_name(path: Path) -> Path:
    return path.with_name(f".{path.name.lstrip('.')[:100]}.{uuid.uuid4().hex[:8]}.part")


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path.rename(_draft_name(path)))  # half a folder must never keep its name
    else:
        path.unlink(missing_ok=True)


def link(source: str | Path, target: str | Path) -> None:
    """Hard-link a file, or copy it on a file system that cannot."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([as_text(cell) for cell in row] for row in (header, *rows))
    write_text(path, text.getvalue())


def as_text(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    risky = isinstance(cell, str) and FORMULA.match(cell) and not NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def as_typed(cell: str) -> str:
    """Undo the apostrophe that guards a spreadsheet."""
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell


class Record(BaseModel):
    """A typed value that is stored as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def read(cls, path: str | Path) -> Self:
        return cls.model_validate_json(Path(path).read_bytes())

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump(mode="json"))

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Card(Record):
    """A record that users read. An optional field that is None is left out of its JSON."""

    @model_serializer(mode="wrap")
    def _without_none(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        required = {name for name, field in type(self).model_fields.items() if field.is_required()}
        return {k: value for k, value in dump(self).items() if value is not None or k in required}


def digest(value: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def file_hash(file: str | Path, algorithm: Any = xxh3_128) -> str:
    with open(file, "rb") as stream:  # noqa: PTH123 - called once per clip, and Path is slower
        return hashlib.file_digest(stream, algorithm).hexdigest()


def content_hash(path: Path, of_file: Callable[[Path], str] = file_hash) -> str:
    """Of a file, or of all the files in a folder that are not hidden."""
    files = {f.relative_to(path).as_posix(): f for f in (path, *path.rglob("*")) if f.is_file()}
    shown = (name for name in files if name == "." or "/." not in f"/{name}")
    return digest({name: of_file(files[name]) for name in shown})


def card_hash(path: Path) -> str:
    """The content hash that cards record. It is built on SHA-256, as format 1 defines it."""
    return content_hash(path, lambda file: file_hash(file, "sha256"))
