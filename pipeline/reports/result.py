"""A result as the reports read it: its scores, and on demand its predictions."""

import csv
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from affectflow.pipeline.errors import DamagedError, UserError
from affectflow.pipeline.files import read_json
from affectflow.pipeline.reports.document import Score
from affectflow.pipeline.tables import as_text
from affectflow.pipeline.training.labels import encode

METRIC_NAMES = {
    "accuracy": "Acc",
    "weighted_f1": "w-F1",
    "macro_f1": "Macro F1",
    "micro_f1": "Micro F1",
    "samples_f1": "Samples F1",
}


class Answers(NamedTuple):
    """One task's N labelled test rows, and what each of S seeds said about them."""

    rows: list[dict[str, Any]]
    truth: np.ndarray  # (N,) class indices, or (N, C) zeros and ones
    predicted: np.ndarray  # (S, N) or (S, N, C)
    probabilities: np.ndarray  # (S, N, C)


class Result:
    def __init__(self, path: str | Path) -> None:
        self.path, self.folder = Path(path), Path(path).with_suffix("")
        try:
            self.record = read_json(path)
            self.corpus: str = self.record["corpus"]
            self.model: str = self.record["model"]
            self.provenance: dict[str, Any] = self.record["provenance"]
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is not a result of affectflow.") from error
        self.tasks: dict[str, Any] = self.provenance["tasks"]
        self.protocol: dict[str, Any] = self.provenance["protocol"]
        self.seeds: list[int] = sorted(self.provenance["settings"]["seeds"])
        self.caveats: list[str] = self.record["caveats"]

    def metrics(self, task: str) -> list[str]:
        return list(METRIC_NAMES)[: None if self.tasks[task]["multilabel"] else 3]

    def score(self, part: str, task: str, metric: str, label: str | None = None) -> Score | None:
        found = self.record[part].get(task, {}).get(metric)
        found = found and (found if label is None else found.get(label))
        if not found:
            return None
        return Score(mean=found["mean"], std=found["std"] if len(self.seeds) > 1 else None)

    @cached_property
    def utterances(self) -> list[dict[str, Any]]:
        return read_json(self.file("utterances.json"))

    def labelled(self, task: str) -> set[tuple[str, ...]]:
        """Each test row of a task: its id, its dialogue and its labels."""
        rows = (row for row in self.utterances if row["labels"].get(task))
        return {(row["id"], row["dialogue"], *sorted(row["labels"][task])) for row in rows}

    def file(self, name: str) -> Path:
        if not (path := self.folder / name).is_file():
            raise UserError(f"{path} is missing. Delete {self.path} and build it again.")
        return path

    def answers(self, task: str) -> Answers:
        names, multilabel = self.tasks[task]["names"], self.tasks[task]["multilabel"]
        kept = [i for i, row in enumerate(self.utterances) if row["labels"].get(task)]
        predicted, probabilities = [], []
        for seed in self.seeds:
            path = self.file(f"seed{seed}/predictions.csv")
            with path.open(newline="", encoding="utf-8") as file:
                lines = list(csv.DictReader(file))
            try:
                if [line["id"] for line in lines] != [as_text(u["id"]) for u in self.utterances]:
                    raise DamagedError(self.path)
                cells = [as_typed(lines[i][as_text(f"{task}_predicted")]) for i in kept]
                chosen = [cell.split("|") if multilabel and cell else [cell] for cell in cells]
                # `encode` reads no label as unknown, but here it is an answer.
                codes = encode([c if any(c) else None for c in chosen], names, multilabel)
                columns = [as_text(f"{task}_p_{name}") for name in names]
                probabilities.append([[float(lines[i][c]) for c in columns] for i in kept])
            except (KeyError, ValueError, TypeError) as error:
                raise DamagedError(self.path) from error
            predicted.append(codes.clip(min=0))
        rows = [self.utterances[i] for i in kept]
        truth = encode([row["labels"][task] for row in rows], names, multilabel)
        return Answers(rows, truth, np.array(predicted), np.array(probabilities))


def as_typed(cell: str) -> str:
    """Undo the apostrophe that guards a spreadsheet."""
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell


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
    if counts == [1]:
        return "Percentages, from one seed."
    return f"Percentages: mean ± standard deviation over {' or '.join(map(str, counts))} seeds."
