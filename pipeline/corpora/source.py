"""Where a corpus's files are, as a reader sees them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from affectflow.pipeline.corpora.settings import CorpusSettings


class File(NamedTuple):
    folder: str
    name: str

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.name}"


def is_hidden(name: str) -> bool:
    """Hidden files, macOS's `._` stubs and Excel's lock files are never part of a corpus."""
    return name.startswith((".", "~$")) or name == "__MACOSX"


def walk(root: Path) -> Iterator[File]:
    """Every file under `root` in a fixed order, through links, visiting each folder once."""
    seen = set()
    for folder, folders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        yield from (File(folder, name) for name in sorted(names) if not is_hidden(name))


def in_project(path: Path) -> Path:
    """A path inside the current folder becomes relative, so that the project can be moved."""
    path, project = path.expanduser(), Path.cwd()
    return path.relative_to(project) if path.is_relative_to(project) else path


@dataclass
class Source:
    name: str
    settings: CorpusSettings
    prepared: Path | None = None  # what `prepare` made

    @cached_property
    def location(self) -> Path:
        return in_project(Path(self.settings.path or f"raw/{self.name}"))

    @cached_property
    def root(self) -> Path:
        return self.location.parent if self.location.is_file() else self.location

    @cached_property
    def files(self) -> list[File]:
        """The user's own files come before unpacked ones, so a corrected copy is found first."""
        if self.location.is_file():
            files = [File(str(self.root), self.location.name)]
        else:
            files = list(walk(self.root))
        return files + (list(walk(self.prepared)) if self.prepared else [])

    def find(self, *names: str) -> Path | None:
        """The first file at any depth that has one of these lower-case names."""
        return next((Path(file.path) for file in self.files if file.name.lower() in names), None)

    def setting(self, key: str) -> str:
        return f"`corpora.{self.name}.{key}`"
