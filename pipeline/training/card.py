"""A trained model's card, model.json: all that is needed to build it again and to feed it."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from affectflow.models.settings import Training
from affectflow.pipeline.corpora.corpus import LabelSet
from affectflow.pipeline.extractors.card import ClassCard, FeatureCard, Precision
from affectflow.pipeline.files import Card
from affectflow.pipeline.media.settings import AudioSettings, VideoSettings
from affectflow.pipeline.training.tasks import (
    Classes,
    Continuous,
    Label,
    Scale,
    TaskKind,
    task_kind,
)

FORMAT = 1

Scope = Literal["corpus", "dialogue"]  # how far a speaker's name holds


class Decisions(NamedTuple):
    """What a model says about N utterances in one task."""

    labels: np.ndarray  # as the task's kind encodes them
    probabilities: np.ndarray  # (N, C)

    @classmethod
    def pooled(cls, folds: Sequence[Self], order: list[int]) -> Self:
        """`order` picks among the folds' rows, laid end to end."""
        return cls(*(np.concatenate(part)[order] for part in zip(*folds, strict=True)))


class TaskCard(Card):
    names: tuple[str, ...]
    multilabel: bool
    neutral: str | None = None  # the class that the main score leaves out
    prior: list[float]  # the class frequencies of train
    scale: Scale | None = None  # only a continuous task has one, and it has no classes
    weights: list[float] | None = None  # of the classes in the loss
    temperature: float | None = None  # divides the logits; fitted on dev
    shift: float = 0.0  # how far `decide` moves away from what is common in train; fitted on dev
    error: float | None = None  # of a continuous task: the mean absolute one on dev

    @classmethod
    def fit(cls, label_set: LabelSet, train: Sequence[Label], balanced: bool = False) -> Self:
        kind = task_kind(*label_set)
        labels = kind.encode(train)
        kind, known = kind.fitted(labels), labels[kind.known(labels)]
        card = cls(
            names=kind.names, multilabel=label_set.multilabel, neutral=kind.neutral, prior=[]
        )
        if isinstance(kind, Continuous):
            return card.replace(scale=kind.scale)
        assert isinstance(kind, Classes)
        count = max(1, len(known))
        prior = kind.indicators(known).sum(0) / count
        weights = kind.balanced_weights(prior.clip(min=1 / count)).tolist()
        return card.replace(prior=prior.tolist(), weights=weights if balanced else None)

    @property
    def kind(self) -> TaskKind:
        if self.scale:
            return Continuous(scale=self.scale)
        return task_kind(self.names, self.multilabel, self.neutral)

    def calibrated(self, logits: np.ndarray) -> np.ndarray:
        return self.kind.probabilities(logits / (self.temperature or 1))

    def weighed(self, probabilities: np.ndarray) -> np.ndarray:
        if not self.shift:
            return probabilities
        return self.kind.shifted(probabilities, np.array(self.prior), self.shift)

    def decide(self, probabilities: np.ndarray) -> Decisions:
        """The shift leaves the probabilities calibrated, so a label need not be the likeliest."""
        return Decisions(self.kind.decide(self.weighed(probabilities)), probabilities)


class Decoding(Card):
    audio: AudioSettings | None = None
    video: VideoSettings | None = None


class ModelCard(ClassCard):
    format: int = FORMAT
    architecture: dict[str, Any]  # a built-in model's own settings, or a user's `options`
    training: Training
    tasks: dict[str, TaskCard]
    precision: Precision
    decoding: Decoding
    source: str  # a hash of the code that trained it
    widths: dict[str, int]  # the dimension of each modality in use
    extractors: dict[str, FeatureCard]  # by role: audio, then audio-2 and so on, as they are joined
    features: dict[str, str] = {}  # by modality: a hash of the very features that it saw
    centred_within: Scope | None = None  # if set, features are centred on their speaker
    versions: dict[str, str]
    seed: int = 0
    epoch: int = 0  # the one that was kept
    device: str = "cpu"
    caveats: list[str] | None = None  # on its data; scoring adds them, and prediction shows them
    language: str | None = None  # of its corpus's text, if that is clear; scoring adds it too
    exported: bool | None = None

    @property
    def options(self) -> dict[str, Any]:
        """What a user's class gets."""
        return self.architecture
