"""The kinds of task. A kind encodes labels, gives the loss, decides and scores, so that nothing
else asks which kind it has. N is utterances and C classes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np

from affectflow.pipeline.corpora.corpus import spelt_value
from affectflow.pipeline.training import metrics
from affectflow.pipeline.training.metrics import Metric

if TYPE_CHECKING:
    from affectflow.models.base import Task

Label = Sequence[str] | None  # one utterance's, as text; None or empty where it has none


@dataclass(frozen=True)
class TaskKind(ABC):
    """`labels` below are encoded ones, and `probabilities` and `logits` are (N, `width`)."""

    names: tuple[str, ...] = ()
    neutral: str | None = None  # the class that its main score leaves out

    tracked: ClassVar[dict[str, Metric]] = metrics.TRACKED  # what training records
    points: ClassVar[int] = 1  # its main score times this is a percentage
    limits: ClassVar[tuple[float, float]] = 0, 100  # of that score

    @property
    def width(self) -> int:
        return len(self.names) or 1

    @abstractmethod
    def encode(self, labels: Sequence[Label]) -> np.ndarray: ...

    @abstractmethod
    def decode(self, labels: np.ndarray) -> list[tuple[str, ...]]: ...

    @abstractmethod
    def known(self, labels: np.ndarray) -> np.ndarray:
        """(N,) True where an utterance has a label."""

    @abstractmethod
    def indicators(self, labels: np.ndarray) -> np.ndarray:
        """(N, `width`) ones at each utterance's classes, or its standardised value."""

    def fitted(self, labels: np.ndarray) -> Self:
        """The kind with what it must know of train's labels."""
        return self

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """What a model's loss takes."""
        return labels

    @abstractmethod
    def for_model(self, weights: Sequence[float] | None = None, smoothing: float = 0) -> "Task":
        """What sizes a model's head and gives its loss."""

    @abstractmethod
    def probabilities(self, logits: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def prior_logits(self, prior: np.ndarray) -> np.ndarray:
        """The logits of an utterance of which nothing is known."""

    @abstractmethod
    def log_loss(self, labels: np.ndarray, logits: np.ndarray) -> float: ...

    @abstractmethod
    def shifted(self, probabilities: np.ndarray, prior: np.ndarray, shift: float) -> np.ndarray:
        """Moved away from what is common in train, by a share from 0 to below 1."""

    @abstractmethod
    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The predicted labels."""

    @abstractmethod
    def tally(self, labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """A row of counts for each labelled utterance. A metric takes any sum of them."""

    def total(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return self.tally(labels, self.decide(probabilities)).sum(0)

    def without_neutral(self) -> dict[str, Metric]:
        return metrics.without_neutral(self.names.index(self.neutral)) if self.neutral else {}

    @abstractmethod
    def deciding(self, asked: str = "weighted_f1") -> str:
        """The name of the metric that chooses on dev. By default it is the task's main score."""

    def merit(self, total: np.ndarray, metric: Metric) -> float:
        """What chooses an epoch, given the metric that the settings name. Higher is better."""
        known = self.tracked | self.without_neutral()
        return self.points * float(known[self.deciding(metric.__name__)](total))


class Classes(TaskKind):
    """Its encoded labels are what a model's loss takes, with -1 where an utterance has none."""

    @abstractmethod
    def balanced_weights(self, prior: np.ndarray) -> np.ndarray:
        """Class weights that undo the frequencies in `prior`, none of which is 0."""

    @abstractmethod
    def logits(self, probabilities: np.ndarray) -> np.ndarray:
        """The inverse of `probabilities`, for values strictly between 0 and 1."""

    @abstractmethod
    def losses(self, labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """(N,) log losses of labelled utterances."""

    @abstractmethod
    def confidence(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """(N,) how sure each decision is."""

    def known(self, labels: np.ndarray) -> np.ndarray:
        return (labels if labels.ndim == 1 else labels[:, 0]) >= 0

    def decode(self, labels: np.ndarray) -> list[tuple[str, ...]]:
        return [tuple(self.names[i] for i in row.nonzero()[0]) for row in self.indicators(labels)]

    def shares(self, ratings: Sequence[Sequence[Label]]) -> np.ndarray:
        """Soft labels: (N, C) shares of each utterance's raters, and -1 where it has none."""
        counts = np.array(list(map(len, ratings)))
        chosen = self.indicators(self.encode([label for given in ratings for label in given]))
        found = np.zeros((len(ratings), self.width), np.float32)
        np.add.at(found, np.repeat(np.arange(len(ratings)), counts), chosen)
        return np.where(counts[:, None], found / counts.clip(min=1)[:, None], -1).astype(np.float32)

    def prior_logits(self, prior: np.ndarray) -> np.ndarray:
        return self.logits(prior.clip(1e-9, 1 - 1e-9))

    def shifted(self, probabilities: np.ndarray, prior: np.ndarray, shift: float) -> np.ndarray:
        """That favours rare classes, but not one that train lacks."""
        offsets = self.logits(np.where((prior > 0) & (prior < 1), prior, 0.5))
        logits = self.logits(probabilities.clip(1e-12, 1 - 1e-12))
        return self.probabilities(logits - shift * offsets)

    def tally(self, labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        rows = self.known(labels)
        return metrics.tally(self.indicators(labels[rows]), self.indicators(predicted[rows]))

    def log_loss(self, labels: np.ndarray, logits: np.ndarray) -> float:
        rows = self.known(labels)
        return float(self.losses(labels[rows], logits[rows]).mean()) if rows.any() else 0.0

    def deciding(self, asked: str = "weighted_f1") -> str:
        return "micro_f1_without_neutral" if self.neutral and asked == "weighted_f1" else asked


class SingleLabel(Classes):
    """One class per utterance, encoded as (N,) class indices."""

    def encode(self, labels: Sequence[Label]) -> np.ndarray:
        index = {name: i for i, name in enumerate(self.names)}
        return np.array([index[label[0]] if label else -1 for label in labels], np.int64)

    def indicators(self, labels: np.ndarray) -> np.ndarray:
        return (labels[:, None] == np.arange(len(self.names))).astype(float)

    def for_model(self, weights: Sequence[float] | None = None, smoothing: float = 0) -> "Task":
        from affectflow.models.base import Task

        return Task(
            len(self.names), False, tuple(weights) if weights else None, smoothing, self.names
        )

    def balanced_weights(self, prior: np.ndarray) -> np.ndarray:
        return 1 / (len(prior) * prior)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))

    def logits(self, probabilities: np.ndarray) -> np.ndarray:
        return np.log(probabilities)

    def losses(self, labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(labels)), labels]

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities.argmax(1)

    def confidence(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return probabilities[np.arange(len(labels)), labels]


class MultiLabel(Classes):
    """Any number of classes per utterance, encoded as (N, C) zeros and ones."""

    def encode(self, labels: Sequence[Label]) -> np.ndarray:
        rows = [[name in label if label else -1 for name in self.names] for label in labels]
        return np.array(rows, np.int64).reshape(len(labels), len(self.names))

    def indicators(self, labels: np.ndarray) -> np.ndarray:
        return (labels > 0).astype(float)

    def for_model(self, weights: Sequence[float] | None = None, smoothing: float = 0) -> "Task":
        from affectflow.models.base import Task

        return Task(
            len(self.names), True, tuple(weights) if weights else None, smoothing, self.names
        )

    def balanced_weights(self, prior: np.ndarray) -> np.ndarray:
        return (1 - prior) / prior

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -logits))

    def logits(self, probabilities: np.ndarray) -> np.ndarray:
        return np.log(probabilities / (1 - probabilities))

    def losses(self, labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, np.where(labels == 1, -logits, logits)).sum(1)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities > 0.5).astype(np.int64)

    def confidence(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """That of the least certain yes or no."""
        return np.where(labels == 1, probabilities, 1 - probabilities).min(1)

    def deciding(self, asked: str = "weighted_f1") -> str:
        return super().deciding() if self.neutral else "micro_f1"


class Scale(NamedTuple):
    """Of a continuous task's labels in train."""

    mean: float = 0.0
    deviation: float = 1.0
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class Continuous(TaskKind):
    """A number per utterance, encoded as (N,) values with NaN where there is none.

    Its one logit is a standardised estimate, and `probabilities` gives that on the labels' scale.
    """

    scale: Scale = Scale()  # noqa: RUF009

    tracked = metrics.OF_VALUES
    points, limits = 100, (-1, 1)

    def encode(self, labels: Sequence[Label]) -> np.ndarray:
        return np.array([float(label[0]) if label else np.nan for label in labels])

    def decode(self, labels: np.ndarray) -> list[tuple[str, ...]]:
        return [() if math.isnan(value) else (spelt_value(value),) for value in labels.tolist()]

    def known(self, labels: np.ndarray) -> np.ndarray:
        return ~np.isnan(labels)

    def indicators(self, labels: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self.targets(labels))[:, None].astype(float)

    def fitted(self, labels: np.ndarray) -> Self:
        if not len(values := labels[self.known(labels)]):
            return self
        found = values.mean(), values.std() or 1, values.min(), values.max()
        return replace(self, scale=Scale(*map(float, found)))

    def targets(self, labels: np.ndarray) -> np.ndarray:
        return ((labels - self.scale.mean) / self.scale.deviation).astype(np.float32)

    def for_model(self, weights: Sequence[float] | None = None, smoothing: float = 0) -> "Task":
        from affectflow.models.base import Task

        return Task(1, continuous=True)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return self.scale.mean + self.scale.deviation * logits

    def prior_logits(self, prior: np.ndarray) -> np.ndarray:
        return np.zeros(1)

    def log_loss(self, labels: np.ndarray, logits: np.ndarray) -> float:
        """Of normal errors with their own variance, to which a little is added to bound it."""
        if not (rows := self.known(labels)).any():
            return 0.0
        variance = np.square(logits[rows, 0] - self.targets(labels[rows])).mean() + 0.01
        return math.log(2 * math.pi * math.e * variance) / 2

    def shifted(self, probabilities: np.ndarray, prior: np.ndarray, shift: float) -> np.ndarray:
        """The estimates with the least error vary less than the labels, which lowers the CCC."""
        return self.scale.mean + (probabilities - self.scale.mean) / (1 - shift)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities[:, 0].clip(self.scale.low, self.scale.high)

    def tally(self, labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        rows, centre = self.known(labels), self.scale.mean  # large values would lose digits
        return metrics.tally_values(labels[rows] - centre, predicted[rows] - centre)

    def deciding(self, asked: str = "weighted_f1") -> str:
        return "ccc"


def task_kind(
    names: Sequence[str], multilabel: bool, neutral: str | None = None, continuous: bool = False
) -> TaskKind:
    if continuous:
        return Continuous()
    return (MultiLabel if multilabel else SingleLabel)(tuple(names), neutral)


# What a result gives for each kind. Adding a metric here scores again, and trains nothing.
_COMMON = metrics.weighted_f1, metrics.accuracy, metrics.macro_f1, metrics.mean_recall
REPORTED: dict[type[TaskKind], dict[str, Metric]] = {
    SingleLabel: metrics.by_name(*_COMMON),
    MultiLabel: metrics.by_name(*_COMMON, metrics.micro_f1, metrics.samples_f1),
    Continuous: metrics.OF_VALUES,
}


def reported(kind: TaskKind) -> dict[str, Metric]:
    return REPORTED[type(kind)] | kind.without_neutral()
