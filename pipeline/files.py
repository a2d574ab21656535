"""Writing files so that a kill or a full disk never leaves half of one in place."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[1]
WORK = Path("work")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a new name beside `path`, and rename the file or folder made there into place.

    The name is unique because jobs outlive a killed Snakemake, so two can write at once.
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


def read_json(path: str | Path) -> Any:
    return json.loads(Path(path).read_bytes())


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def digest(value: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def file_hash(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def content_hash(path: Path, of_file: Callable[[Path], str] = file_hash) -> str:
    """Of a file, or of all the files in a folder that are not hidden."""
    files = {f.relative_to(path).as_posix(): f for f in (path, *path.rglob("*")) if f.is_file()}
    shown = (name for name in files if name == "." or "/." not in f"/{name}")
    return digest({name: of_file(files[name]) for name in shown})


def description_path(key: str) -> Path:
    return WORK / "jobs" / f"{key}.json"


@cache
def described(key: str) -> Any:
    """What the planner stored under a key: a job's description, or rows that jobs read."""
    return read_json(description_path(key))
