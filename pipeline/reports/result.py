"""A result's files, as scoring writes them and the reports read them."""

import csv
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import ConfigDict, TypeAdapter

from affectflow.pipeline.corpora.check import Audit
from affectflow.pipeline.corpora.corpus import Protocol
from affectflow.pipeline.errors import DamagedError, UserError
from affectflow.pipeline.extractors.card import FeatureCard
from affectflow.pipeline.features.coverage import Cause, Masked
from affectflow.pipeline.files import (
    Card,
    Record,
    as_text,
    as_typed,
    file_hash,
    write_csv,
    write_json,
)
from affectflow.pipeline.reports.document import Score
from affectflow.pipeline.training.card import Decisions, TaskCard
from affectflow.pipeline.training.metrics import OF_VALUES, per_class_f1
from affectflow.pipeline.training.tasks import Label, TaskKind, reported

FORMAT = 1
METRIC_NAMES = {  # of those that the tables show
    "accuracy": "Acc",
    "weighted_f1": "w-F1",
    "macro_f1": "Macro F1",
    "micro_f1": "Micro F1",
    "samples_f1": "Samples F1",
    "micro_f1_without_neutral": "Micro F1 w/o neutral",
    "macro_f1_without_neutral": "Macro F1 w/o neutral",
    "ccc": "CCC",
    "pearson": "Pearson",
    "mae": "MAE",
}
LOWER_IS_BETTER = {"mae"}


def digits(metric: str) -> int:
    """How many are shown after the point."""
    return 3 if metric in OF_VALUES else 2


class OverSeeds(Record):
    mean: float
    std: float  # the sample deviation, which is 0 for one seed
    seeds: list[float]

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        std = values.std(ddof=1) if len(values) > 1 else 0.0
        return cls(mean=values.mean(), std=std, seeds=values.tolist())

    def shown(self, metric: str) -> Score:
        std = self.std if len(self.seeds) > 1 else None
        return Score(mean=self.mean, std=std, digits=digits(metric))


class TaskScores(Record):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, OverSeeds]  # each metric of the task's kind

    per_class_f1: dict[str, OverSeeds]
    support: dict[str, int]

    @classmethod
    def of(cls, kind: TaskKind, labels: Sequence[Label], by_seed: Sequence[Decisions]) -> Self:
        truth = kind.encode(labels)
        totals = np.array([kind.tally(truth, found.labels).sum(0) for found in by_seed])
        overall: dict[str, Any] = {
            name: OverSeeds.of(metric(totals)) for name, metric in reported(kind).items()
        }
        if not kind.names:
            return cls(**overall, per_class_f1={}, support={"all": int(kind.known(truth).sum())})
        f1 = dict(zip(kind.names, map(OverSeeds.of, per_class_f1(totals).T), strict=True))
        support = dict(zip(kind.names, map(int, kind.indicators(truth).sum(0)), strict=True))
        return cls(**overall, per_class_f1=f1, support=support)

    @classmethod
    def by_task(
        cls,
        tasks: Mapping[str, TaskCard],
        rows: "Sequence[ScoredUtterance]",
        by_seed: Mapping[int, Mapping[str, Decisions]],
    ) -> dict[str, Self]:
        return {
            name: cls.of(
                task.kind,
                [row.labels.get(name) for row in rows],
                [x[name] for x in by_seed.values()],
            )
            for name, task in tasks.items()
        }

    @property
    def overall(self) -> dict[str, OverSeeds]:
        return self.__pydantic_extra__


class HeadScore(Record):
    """Of the head under which an encoder was fine-tuned, at the epoch that was kept."""

    task: str
    metric: str
    dev: float


class DataHashes(Record):
    """Of the data that a result was made from."""

    split: str
    labels: dict[str, str]  # by task
    inputs: dict[str, str]  # by modality


class ResultProtocol(Protocol):
    folds: int
    selection: str = ""
    seeds: str = ""


class Provenance(Card):
    model_config = ConfigDict(extra="allow")

    key: str
    settings: dict[str, Any]  # as a settings file spells them, with the model's under `model`
    code: str
    source: str
    tasks: dict[str, TaskCard]
    extractors: dict[str, FeatureCard]  # by role, as in a model's card
    versions: dict[str, str]
    device: str
    precision: str
    epochs_chosen: list[int]
    data: DataHashes | None = None
    protocol: ResultProtocol


class Transfer(Record):
    """What `affectflow evaluate` scored."""

    result: str  # the path of the trained models' own
    hash: str
    without: list[str]  # the hidden modalities
    classes: dict[str, dict[str, str]]  # by task: the class that each of the corpus's counts as
    unshared: dict[str, dict[str, int]]  # by task: the rows of each class that the model lacks
    seen: list[str]  # the ids of the test rows that the model met in training


class ResultCard(Card):
    """results/{corpus}_{model}.json. docs/outputs.md explains its fields."""

    format: int = FORMAT
    corpus: str
    model: str
    counts: dict[str, int]
    missing: dict[str, int]
    without_any_modality: int
    caveats: list[str]
    train: dict[str, TaskScores] | None = None
    dev: dict[str, TaskScores]
    test: dict[str, TaskScores] | None = None
    encoder_heads: dict[str, HeadScore] | None = None  # by extractor
    unreadable: dict[str, list[Masked]]
    causes: dict[str, list[Cause]] | None = None  # of all that is missing, by modality
    audit: Audit | None = None
    files: list[str] = []  # what scoring wrote in the folder beside it
    evaluation: Transfer | None = None
    provenance: Provenance

    def about_heads(self) -> list[str]:
        return [
            f"The head that fine-tuned {name} scored {head.dev:.{digits(head.metric)}f} in dev "
            f"{METRIC_NAMES[head.metric]} on {head.task} by itself."
            for name, head in (self.encoder_heads or {}).items()
        ]


@dataclass(slots=True)
class ScoredUtterance:
    id: str
    dialogue: str
    speaker: str
    text: str
    labels: dict[str, tuple[str, ...]]
    group: str = ""  # what a drawn split keeps together; an earlier version's results lack it
    missing: tuple[str, ...] | None = None  # of the model's modalities; they lack this too

    def lacking(self, absent: Mapping[str, Container[str]]) -> Self:
        return replace(self, missing=tuple(m for m, ids in absent.items() if self.id in ids))


def write_utterances(path: Path, rows: list[ScoredUtterance]) -> None:
    write_json(path, list(map(asdict, rows)))


def write_predictions(
    path: Path,
    tasks: Mapping[str, TaskCard],
    rows: list[ScoredUtterance],
    decisions: Mapping[str, Decisions],
) -> None:
    columns: dict[str, list[Any]] = {"id": [row.id for row in rows]}
    for name, task in tasks.items():
        columns[name] = ["|".join(row.labels.get(name, ())) for row in rows]
        decided = task.kind.decode(decisions[name].labels)
        columns[f"{name}_predicted"] = ["|".join(labels) for labels in decided]
    for name, task in tasks.items():
        for i, label in enumerate(task.names):
            columns[f"{name}_p_{label}"] = decisions[name].probabilities[:, i].round(6).tolist()
    write_csv(path, list(columns), zip(*columns.values(), strict=True))


class Answers(NamedTuple):
    """One task's N labelled test rows, and what each of S seeds said about them."""

    rows: list[ScoredUtterance]
    truth: np.ndarray  # as the task's kind encodes it
    predicted: np.ndarray  # the same for each seed
    probabilities: np.ndarray  # (S, N, classes)


class Result:
    def __init__(self, path: str | Path) -> None:
        self.path, self.folder = Path(path), Path(path).with_suffix("")
        try:
            self.card = card = ResultCard.read(path)
        except ValueError as error:
            raise UserError(f"{path} is not a result of this version of affectflow.") from error
        self.hash = file_hash(path)
        self.corpus, self.model, self.caveats = card.corpus, card.model, card.caveats
        self.provenance, self.protocol = card.provenance, card.provenance.protocol
        self.tasks = card.provenance.tasks
        self.seeds: list[int] = sorted(card.provenance.settings["seeds"])

    @property
    def extractors(self) -> dict[str, list[FeatureCard]]:
        """By modality."""
        found: dict[str, list[FeatureCard]] = {}
        for card in self.provenance.extractors.values():
            found.setdefault(card.modality, []).append(card)
        return found

    def metrics(self, task: str) -> list[str]:
        scores = self.card.dev.get(task) or (self.card.test or {})[task]
        return [metric for metric in METRIC_NAMES if metric in scores.overall]

    def main_metric(self, task: str) -> str:
        return self.tasks[task].kind.deciding()

    def ranking(self, task: str, metric: str) -> str:
        """The metric by which a sweep or a search that names `metric` judges one task."""
        kind = self.tasks[task].kind
        return kind.deciding(metric) if kind.neutral or not kind.names else metric

    def score(self, split: str, task: str, metric: str, label: str | None = None) -> Score | None:
        """With `label`, that class's F1."""
        scores = (getattr(self.card, split) or {}).get(task)
        found = scores and (
            scores.overall.get(metric) if label is None else scores.per_class_f1.get(label)
        )
        return found and found.shown(metric)

    def caveats_beyond(self, shared: list[str]) -> str:
        return " ".join(caveat for caveat in self.caveats if caveat not in shared)

    def conflict(self, other: "Result") -> str:
        """In what the data behind two results differ, or else nothing. They then share no table."""
        ours, theirs = self.provenance.data, other.provenance.data
        if ours and theirs:
            found = ["rows or splits"] if ours.split != theirs.split else []
            found += [f"{t} labels" for t, x in ours.labels.items() if theirs.labels.get(t, x) != x]
            found += [m for m, x in ours.inputs.items() if theirs.inputs.get(m, x) != x]
            return found[0] if found else ""
        a, b = self.protocol, other.protocol  # all that a result without those hashes can tell
        if (a.tables, a.folds, a.split_seed) != (b.tables, b.folds, b.split_seed):
            return "tables or splits"
        tested = self.card.test and other.card.test
        tasks = self.tasks.keys() & other.tasks.keys() if tested else ()
        return "test rows" if any(self.labelled(t) != other.labelled(t) for t in tasks) else ""

    @cached_property
    def utterances(self) -> list[ScoredUtterance]:
        data = self.file("utterances.json").read_bytes()
        return TypeAdapter(list[ScoredUtterance]).validate_json(data)

    def labelled(self, task: str) -> set[tuple[str, ...]]:
        """Each test row of a task: its id, its dialogue and its labels."""
        rows = (row for row in self.utterances if task in row.labels)
        return {(row.id, row.dialogue, *sorted(row.labels[task])) for row in rows}

    def file(self, name: str) -> Path:
        if not (path := self.folder / name).is_file():
            raise UserError(f"{path} is missing. Build {self.path} again.")
        return path

    def answers(self, task: str) -> Answers:
        kind, rows = self.tasks[task].kind, [row for row in self.utterances if task in row.labels]
        columns = [as_text(f"{task}_p_{name}") for name in kind.names]
        predicted, probabilities = [], []
        for seed in self.seeds:
            path = self.file(f"seed{seed}/predictions.csv")
            with path.open(newline="", encoding="utf-8") as file:
                lines = {line.get("id"): line for line in csv.DictReader(file)}
            try:
                said = [lines[as_text(row.id)] for row in rows]
                cells = [as_typed(line[as_text(f"{task}_predicted")]) for line in said]
                labels = [cell.split("|") if cell else None for cell in cells]
                encoded = kind.encode(labels)  # which reads no class as unknown, not as an answer
                predicted.append(encoded.clip(min=0) if kind.names else encoded)
                probabilities.append([[float(line[column]) for column in columns] for line in said])
            except (KeyError, ValueError, TypeError) as error:
                raise DamagedError(self.path) from error
        truth = kind.encode([row.labels[task] for row in rows])
        return Answers(rows, truth, np.array(predicted), np.array(probabilities))


def results_on_disk() -> list[Result]:
    """A user's own files are passed over, as are evaluations and renamed copies of results."""
    found = []
    for path in sorted([*Path("results").glob("*_*.json"), *Path("results/dev").glob("*_*.json")]):
        with suppress(UserError, OSError):
            result = Result(path)
            if path.stem == f"{result.corpus}_{result.model}" and not result.card.evaluation:
                found.append(result)
    return found


def find(name: str) -> Result:
    """A result by its path, its folder or its name."""
    stem = name.rstrip("/")
    for path in (Path(stem), Path(f"{stem}.json"), Path("results", f"{stem}.json")):
        if path.is_file():
            return Result(path)
    raise UserError(f"There is no result {name}. Name one such as results/meld_odpfa.json.")


def shared_caveats(results: list[Result]) -> list[str]:
    return [c for c in results[0].caveats if all(c in other.caveats for other in results)]


def over_seeds(results: list[Result]) -> str:
    counts = sorted({len(result.seeds) for result in results})
    of_classes = {bool(task.names) for result in results for task in result.tasks.values()}
    what = "Percentages" if all(of_classes) else "Scores"
    what += " (those of classes as percentages)" * (len(of_classes) > 1)
    if counts == [1]:
        return f"{what}, from one seed."
    return f"{what}: mean ± standard deviation over {' or '.join(map(str, counts))} seeds."
