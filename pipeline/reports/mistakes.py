"""Where a model goes wrong on test: its confusion matrix and its most confident errors."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from affectflow.pipeline.reports.result import Answers, Result
from affectflow.pipeline.training.metrics import decide, decide_names

BEFORE, AFTER = 3, 1  # turns shown around an error


class Mistake(NamedTuple):
    row: dict[str, Any]
    predicted: list[str]
    confidence: float
    turns: list[dict[str, Any]]


def confusion(answers: Answers, classes: int) -> np.ndarray:
    """(true, predicted) counts, as a mean over the seeds."""
    pairs = answers.truth * classes + answers.predicted
    counts = np.bincount(pairs.ravel(), minlength=classes**2).reshape(classes, classes)
    return counts / len(answers.predicted)


def confident_errors(result: Result, task: str, answers: Answers, count: int) -> list[Mistake]:
    """By the seeds' mean probabilities. Of several labels, the most wrongly judged one counts."""
    names, multilabel = result.tasks[task]["names"], result.tasks[task]["multilabel"]
    mean = answers.probabilities.mean(0)
    wrong = decide(mean, multilabel) != answers.truth
    sure = np.abs(mean - answers.truth).max(1) if multilabel else mean.max(1)
    errors = np.flatnonzero(wrong.any(1) if multilabel else wrong)
    dialogues = defaultdict(list)
    for row in result.utterances:
        dialogues[row["dialogue"]].append(row)
    found = []
    for i in errors[np.argsort(-sure[errors], kind="stable")][:count]:
        row = answers.rows[i]
        turns = dialogues[row["dialogue"]]
        at = turns.index(row)
        predicted = decide_names(mean[[i]], names, multilabel)[0]
        found.append(Mistake(row, predicted, sure[i], turns[max(0, at - BEFORE) : at + AFTER + 1]))
    return found
