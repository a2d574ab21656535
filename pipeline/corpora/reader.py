"""What every reader of a corpus has: its settings, and the files under its folder."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from pydantic import ConfigDict, Field, field_validator

from affectflow.models.settings import Section
from affectflow.pipeline.corpora.corpus import (
    SPLITS,
    Corpus,
    LabelSet,
    Utterance,
    by_dialogue,
    spelt_value,
)
from affectflow.pipeline.errors import CorpusError, SettingsError
from affectflow.pipeline.settings.checks import nearest


class CorpusSettings(Section):
    """The keys under `corpora.{name}` that every reader takes."""

    model_config = ConfigDict(coerce_numbers_to_str=True)  # labels and headers can be numbers

    path: str | None = None  # a folder, an archive or a table; raw/{name} by default
    reader: str | None = None  # by default the reader of the corpus's name, or else `table`
    tasks: list[str] | None = Field(default=None, min_length=1)  # the main one first
    split_seed: int = Field(default=0, ge=0)
    max_archive_gb: float = Field(default=500, gt=0)  # unpacked
    max_text_chars: int = Field(default=20_000, gt=0)
    max_dialogue_turns: int = Field(default=5_000, gt=0)
    labels: dict[str, list[str]] = {}  # each task's classes
    continuous: list[str] = []  # the tasks whose labels are points on a scale, though whole numbers
    neutral: dict[str, str | None] = {}  # by task: the class that its main score leaves out

    @field_validator("labels", mode="before")
    @classmethod
    def _by_task(cls, labels: object) -> object:
        if isinstance(labels, list):
            raise ValueError("put the classes under their task, as in `{emotion: [sad, glad]}`")
        return labels

    @field_validator("neutral", mode="before")
    @classmethod
    def _under_a_task(cls, neutral: object) -> object:
        if not isinstance(neutral, dict):
            raise ValueError("put the class under its task, as in `{emotion: calm}`")
        return neutral

    @field_validator("labels")
    @classmethod
    def _distinct_names(cls, labels: dict[str, list[str]]) -> dict[str, list[str]]:
        for task, names in labels.items():
            if len({name.casefold() for name in names}) < max(len(names), 2):
                raise ValueError(f"{task} needs two or more names, each given once")
        return labels


class ColumnSettings(CorpusSettings):
    """Of a corpus that is read from tables."""

    columns: dict[str, str] = {}  # from the usual header to this table's


class UserReaderSettings(CorpusSettings):
    code: str = Field(alias="class")  # "file.py:Class" or "module:Class"
    options: dict[str, Any] = {}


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


def _names(label: object) -> tuple[str, ...]:
    given = label if isinstance(label, tuple | list) else [label]
    return tuple(str(name) for name in given if name not in (None, ""))


def _value(row: Utterance, task: str) -> tuple[str, ...]:
    """NaN means no label, as in pandas."""
    try:
        [value] = map(float, _names(row.labels[task]) or ["nan"])
    except ValueError:
        value = math.inf
    if math.isinf(value):
        raise CorpusError(f"The `{task}` of {row.id} is {row.labels[task]!r}. Give one number.")
    return () if math.isnan(value) else (spelt_value(value),)


class Reader:
    """Reads one corpus. A subclass writes `read`."""

    Settings: ClassVar[type[CorpusSettings]] = CorpusSettings
    how_to_get: ClassVar[str] = ""  # for the error when the corpus is not there
    published_classes: bool = False  # False: the classes are those that the labels show
    members: ClassVar[str] = ""  # a pattern for the paths that it needs from its `archives`
    options: dict[str, Any] = {}  # if a user's class lists defaults here, no other is accepted

    def __init__(self, name: str, settings: Any, prepared: Path | None = None) -> None:
        """`prepared` is the folder into which the corpus was unpacked or generated."""
        self.name, self.settings, self.prepared = name, settings, prepared
        given = getattr(settings, "options", {})
        if self.options and (unknown := given.keys() - self.options.keys()):
            raise SettingsError(
                f"{self.setting(f'options.{min(unknown)}')} is not an option of {settings.code}. "
                + nearest(min(unknown), self.options)
            )
        self.options = self.options | given

    def read(self) -> Corpus | None:
        """None if the corpus is not there. A row whose `split` is empty gets a drawn one."""
        raise NotImplementedError

    def archives(self) -> list[Path]:
        """The files that must be unpacked before the corpus can be read."""
        return []

    def corpus(
        self, utterances: Iterable[Utterance], classes: Mapping[str, Sequence[str]] | None = None
    ) -> Corpus:
        """A corpus with the tasks and classes that its labels show, or with the given `classes`.

        An empty `dialogue` or `group` is filled in, and a single label needs no tuple. A task
        with decimal numbers as its labels is continuous.
        """
        rows = list(utterances)
        decimals = (
            t for u in rows for t, x in u.labels.items() if isinstance(x, Real) and x % 1 > 0
        )
        scales = {*self.settings.continuous, *decimals} - {*(classes or ()), *self.settings.labels}
        for row in rows:
            row.dialogue = row.dialogue or row.id
            row.labels |= {task: _value(row, task) for task in scales & row.labels.keys()}
            row.labels = {task: names for task, x in row.labels.items() if (names := _names(x))}
            if row.split not in ("", *SPLITS):
                raise CorpusError(
                    f"The split of {row.id} is {row.split!r}. Give train, dev, test or ''."
                )
        tasks, listed = {}, {**(classes or {}), **self.settings.labels}
        shown = dict.fromkeys(task for row in rows for task in row.labels)
        for task in [*classes, *filter(scales.__contains__, shown)] if classes else shown:
            if task in scales:
                tasks[task] = LabelSet(continuous=True)
                continue
            labels = [row.labels.get(task, ()) for row in rows]
            found = sorted({name for label in labels for name in label})
            if strays := set(found) - set(names := listed.get(task, found)):
                raise CorpusError(
                    f"{self.setting('labels')} lacks the `{task}` label {min(strays)!r}. Add it."
                )
            tasks[task] = LabelSet(tuple(names), multilabel=max(map(len, labels)) > 1)
        if not tasks:
            raise CorpusError(f"No utterance of {self.name} has a label. Fill in their `labels`.")
        return Corpus(self.name, self.root, by_dialogue(rows), tasks)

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
