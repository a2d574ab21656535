"""Descriptions and their keys. A key holds what its job reads, and nothing else."""

import os
from functools import cache
from typing import Any

from affectflow.pipeline.files import WORK, compact, description_path, digest, write_text
from affectflow.pipeline.plan.sources import source_hash

JOBS = "affectflow.pipeline.jobs"


def stored(value: Any) -> str:
    """The key of a value that several jobs read, such as a corpus's rows."""
    key = digest(value)
    if not description_path(key).exists():
        write_text(description_path(key), compact(value))
    return key


def job(
    module: str, title: str, inputs: list[str], spec: dict[str, Any], *code: str, **hints: Any
) -> str:
    """Describe a job and return its key. `code` names classes that it loads by name.

    The title and the hints stay out of the key, so two names can share one job. The hints are
    the job's slow `imports`, its size as a `count` of clips, and its stage's number of `shards`.
    """
    sources = source_hash(f"{JOBS}.{module}", *code)
    description = {"module": module, "inputs": sorted(set(inputs)), "source": sources, **spec}
    key = digest(description)
    if not description_path(key).exists():
        whole = {**description, "title": title, "classes": code, "hints": hints}
        write_text(description_path(key), compact(whole))
    return key


def pointer(view: str, key: str) -> str:
    """A file that changes when a public path should lead to another key, and only then.

    Without it, a project that has lost .snakemake/ would keep an old result.
    """
    path = WORK / "pointers" / f"{view}.key"
    if not path.exists() or path.read_text() != key:
        write_text(path, key)
    return str(path)


@cache
def stamp(path: str) -> list[int] | None:
    """A file's size and modification time in whole seconds, as a copy keeps it, or None."""
    try:
        found = os.stat(path)  # noqa: PTH116 - called once per clip, and Path is slower
    except (FileNotFoundError, NotADirectoryError):
        return None
    return [found.st_size, int(found.st_mtime)]
