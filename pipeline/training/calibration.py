"""The two numbers that are fitted on dev once a model is trained."""

from bisect import bisect_left

import numpy as np

from affectflow.pipeline.training.card import TaskCard
from affectflow.pipeline.training.metrics import Metric
from affectflow.pipeline.training.tasks import TaskKind

TEMPERATURES = np.geomspace(0.25, 16, 121)
SHIFTS = np.linspace(0, 0.9, 19).round(2)
SHIFT_BLUR = 0.1


def fit_temperature(kind: TaskKind, labels: np.ndarray, logits: np.ndarray) -> float:
    """The divisor of the logits with the lowest log loss, which has one valley."""
    if not kind.known(labels).any():
        return 1.0

    def rises(i: int) -> bool:
        here, then = (kind.log_loss(labels, logits / t) for t in TEMPERATURES[i : i + 2])
        return then >= here

    return float(TEMPERATURES[bisect_left(range(len(TEMPERATURES) - 1), True, key=rises)])


def fit_shift(task: TaskCard, labels: np.ndarray, logits: np.ndarray, metric: Metric) -> float:
    """How far to move away from what is common in train before deciding.

    The likeliest class is the best guess for accuracy, but F1 rewards naming rare classes more
    often, as the CCC rewards values far from the mean. Each score is averaged with its neighbours',
    so that one lucky utterance decides nothing.
    """
    kind, found = task.kind, task.calibrated(logits)
    decided = (task.replace(shift=shift).decide(found).labels for shift in SHIFTS)
    totals = (kind.tally(labels, predicted).sum(0) for predicted in decided)
    scores = np.array([kind.merit(total, metric) for total in totals])
    near = np.exp(-(((SHIFTS[:, None] - SHIFTS) / SHIFT_BLUR) ** 2) / 2)
    return float(SHIFTS[(near @ scores / near.sum(1)).round(6).argmax()])
