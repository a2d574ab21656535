"""Scores as percentages, from counts, so that training and the bootstrap can afford many."""

from typing import Any

import numpy as np

METRICS = ("weighted_f1", "accuracy", "macro_f1", "mean_recall", "micro_f1", "samples_f1")


def known(labels: np.ndarray) -> np.ndarray:
    """Which rows have a label: (N,) class indices or (N, C) zeros and ones, -1 where none."""
    return labels.reshape(len(labels), -1 if len(labels) else 1)[:, 0] >= 0


def decide(probabilities: np.ndarray, multilabel: bool) -> np.ndarray:
    return (probabilities > 0.5).astype(int) if multilabel else probabilities.argmax(1)


def decide_names(probabilities: np.ndarray, names: list[str], multilabel: bool) -> list[list[str]]:
    chosen = decide(probabilities, multilabel)
    return [[names[i] for i in (row.nonzero()[0] if multilabel else [row])] for row in chosen]


def tally(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """(N, 3C + 3) counts that add up over utterances; `from_tally` scores any sum of rows."""
    if truth.ndim == 1:
        truth, predicted = np.eye(classes)[truth], np.eye(classes)[predicted]
    hits = truth * predicted
    own_f1 = _ratio(2 * hits.sum(1), truth.sum(1) + predicted.sum(1))
    exact = (truth == predicted).all(1)
    return np.column_stack([hits, truth, predicted, exact, own_f1, np.ones(len(truth))])


def from_tally(total: np.ndarray) -> dict[str, np.ndarray]:
    """Every metric from (..., 3C + 3) counts. An undefined F1 is 0, as in scikit-learn."""
    hits, support, guesses = np.split(total[..., :-3], 3, axis=-1)
    exact, own_f1, count = np.moveaxis(total[..., -3:], -1, 0)
    f1 = _ratio(2 * hits, support + guesses)
    scores = {
        "weighted_f1": _ratio((f1 * support).sum(-1), support.sum(-1)),
        "accuracy": _ratio(exact, count),
        "macro_f1": _ratio(f1.sum(-1), (support + guesses > 0).sum(-1)),
        "mean_recall": _ratio(_ratio(hits, support).sum(-1), (support > 0).sum(-1)),
        "micro_f1": _ratio(2 * hits.sum(-1), (support + guesses).sum(-1)),
        "samples_f1": _ratio(own_f1, count),
        "per_class_f1": f1,
    }
    return {name: 100 * value for name, value in scores.items()}


def score(truth: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
    """The metrics of (N, C) probabilities over the labelled rows."""
    rows = known(truth)
    predicted = decide(probabilities[rows], multilabel=truth.ndim == 2)
    total = tally(truth[rows], predicted, probabilities.shape[1]).sum(0)
    return {name: value.tolist() for name, value in from_tally(total).items()}


def selection_score(scores: dict[str, Any], metric: str, multilabel: bool) -> float:
    """One task's part in choosing an epoch. Micro F1 stands in for a multi-label task."""
    return scores["micro_f1" if multilabel else metric]


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 0)
