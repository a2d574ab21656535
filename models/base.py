"""What the trainer gives a model and asks of it. N is utterances, B dialogues and C classes."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from affectflow.models.layers import at_least_fp32, masked_mean, select, to_device

# By task: (N,) class indices, or (N, C) zeros and ones when multi-label; -1 where unlabelled.
# Soft labels are (N, C) shares of the raters. A continuous task has (N,) standardised values,
# with NaN where unlabelled.
Labels = dict[str, Tensor]

THIRDS = 0.43  # a third of a standard normal distribution lies above this


@dataclass(frozen=True)
class Task:
    classes: int  # the columns of its logits; 1 if it is continuous
    multilabel: bool = False
    weights: tuple[float, ...] | None = None  # one per class, from the training split
    smoothing: float = 0.0  # the share of each label that is spread over all classes
    names: tuple[str, ...] = ()  # of the classes, in the order of the logits
    continuous: bool = False

    @property
    def unlabelled(self) -> float:
        return torch.nan if self.continuous else -1

    @property
    def discrete(self) -> "Task":
        """The task for a part that needs classes. A continuous one becomes low, middle and high."""
        return Task(3) if self.continuous else self

    def discretise(self, labels: Tensor) -> Tensor:
        """The labels of `discrete`. Of soft labels, these are what most raters chose."""
        if not labels.is_floating_point():
            return labels
        if self.continuous:
            return torch.where(labels.isnan(), -1, (labels > -THIRDS).long() + (labels > THIRDS))
        if self.multilabel:
            return torch.where(labels < 0, -1, labels > 0.5)
        return torch.where(labels[:, 0] < 0, -1, labels.argmax(1))

    def weights_for(self, logits: Tensor) -> Tensor | None:
        """The class weights, with the dtype and the device of `logits`."""
        if not self.weights:
            return None
        return to_device(torch.tensor(self.weights, dtype=logits.dtype), logits.device)

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Cross-entropy, or the squared error of a continuous task, in fp32 or better.

        It is the mean over the labelled utterances, and 0 without any.
        """
        logits = at_least_fp32(logits)
        if self.continuous:
            return masked_mean((logits[:, 0] - labels.nan_to_num()).square(), ~labels.isnan())
        weights, smoothing = self.weights_for(logits), self.smoothing
        if self.multilabel:
            known = labels[:, 0] >= 0
            targets = labels.clamp_min(0).to(logits.dtype) * (1 - smoothing) + smoothing / 2
            terms = F.binary_cross_entropy_with_logits(
                logits, targets, pos_weight=weights, reduction="none"
            )
            return (terms.sum(1) * known).sum() / known.sum().clamp_min(1)
        if labels.ndim == 2:  # soft
            known, shares = labels[:, 0] >= 0, labels.clamp_min(0).to(logits.dtype)
            terms = F.cross_entropy(
                logits, shares, weights, reduction="none", label_smoothing=smoothing
            )
            count = known if weights is None else (shares * weights).sum(1)
            return (terms * known).sum() / count.sum().to(terms.dtype).clamp_min(1e-8)
        known = labels >= 0
        total = F.cross_entropy(
            logits, labels, weights, ignore_index=-1, reduction="sum", label_smoothing=smoothing
        )
        count = known if weights is None else weights[labels] * known
        return total / count.sum().to(total.dtype).clamp_min(1e-8)


@dataclass
class Batch:
    """N utterances, dialogue after dialogue, without padding.

    Only `features` lives on the model's device. The rest stays on the CPU, so that a model can
    work out its indices without waiting for a GPU.
    """

    features: dict[str, Tensor]  # by modality: (sum of lengths, dimension), one after another
    lengths: dict[str, Tensor]  # by modality: (N,) rows of each utterance; 0 marks it absent
    dialogues: Tensor  # (B,) utterances in each dialogue
    speakers: Tensor  # (N,) numbered from 0 within each dialogue

    def __len__(self) -> int:
        return len(self.speakers)

    @property
    def device(self) -> torch.device:
        return next(iter(self.features.values())).device

    def present(self, modality: str) -> Tensor:
        """(N,) bool on the model's device, True where the utterance has the modality."""
        return (self.lengths[modality] > 0).to(self.device, non_blocking=True)

    def presence(self, modalities: Iterable[str]) -> Tensor:
        """(M, N) bool on the model's device: `present` for several modalities."""
        lengths = torch.stack([self.lengths[modality] for modality in modalities])
        return (lengths > 0).to(self.device, non_blocking=True)

    def joined(self, modalities: Iterable[str]) -> Tensor:
        """(N, sum of dimensions): each utterance's vectors side by side, zeros where absent."""
        return torch.cat([self.spread(name, self.features[name]) for name in modalities], 1)

    def spread(self, modality: str, rows: Tensor) -> Tensor:
        """One row per utterance that has the modality, to (N, dimension) with zeros elsewhere."""
        if len(rows) == len(self):
            return rows
        index = self.lengths[modality].nonzero()[:, 0].to(rows.device, non_blocking=True)
        return rows.new_zeros(len(self), rows.shape[1]).index_copy(0, index, rows)

    def only(self, shown: Tensor) -> Self:
        """The batch with each modality absent where (M, N) `shown`, on the CPU, is False."""
        features, lengths = {}, {}
        for (modality, rows), kept in zip(self.features.items(), shown, strict=True):
            features[modality] = select(rows, kept.repeat_interleave(self.lengths[modality]))
            lengths[modality] = self.lengths[modality] * kept
        return replace(self, features=features, lengths=lengths)

    def padded(self, rows: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Rows that lie end to end, as (sequences, longest, ...) with zeros after each sequence.

        Args:
            rows: one per utterance, which gives a sequence per dialogue; or as `lengths` says.
            lengths: on the CPU, such as `self.lengths[m]` for the rows of `self.features[m]`.

        Returns:
            The padded rows, and a (sequences, longest) mask with `padded[mask]` equal to `rows`.
        """
        lengths = self.dialogues if lengths is None else lengths
        mask = torch.arange(max(1, int(lengths.max()))) < lengths[:, None]
        index = to_device(mask.flatten().nonzero()[:, 0], rows.device)
        flat = rows.new_zeros(mask.numel(), *rows.shape[1:]).index_copy(0, index, rows)
        return flat.unflatten(0, mask.shape), to_device(mask, rows.device)


@dataclass
class Output:
    logits: dict[str, Tensor]  # by task: (N, C)
    watched: dict[str, Tensor] = field(default_factory=dict)  # 1-D; history keeps each dev mean


@dataclass
class Stage:
    """A model that is trained ahead of another, to which it hands on the modules they share."""

    model: "Model"
    changes: dict[str, Any] = field(default_factory=dict)  # to the training settings


class Model(nn.Module):
    """Every model's base. A subclass writes `__init__`, `forward` and, if need be, `loss`."""

    sequences: ClassVar[bool] = False  # False: each modality arrives as one row, a sequence's mean
    context: ClassVar[bool] = False  # True: a batch holds whole dialogues
    batch_in_turns: ClassVar[bool] = False  # True: with `context`, `batch_size` counts utterances
    causal: ClassVar[bool] = False  # True: it has `context`, but reads no later turn
    pairs_steps: ClassVar[bool] = False  # True: it keeps a value for each pair of a sequence's rows

    def __init__(self, widths: dict[str, int], tasks: dict[str, Task]) -> None:
        """`widths` has the dimension of each modality in use, in the order text, audio, video."""
        super().__init__()
        self.widths, self.tasks = widths, tasks

    def forward(self, batch: Batch) -> Output:
        raise NotImplementedError

    def loss(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        """Scalars for one training step: "loss" is minimised, and the others are logged."""
        return {"loss": self.task_loss(self(batch).logits, labels)}

    def task_loss(self, logits: dict[str, Tensor], labels: Labels) -> Tensor:
        terms = [task.loss(logits[name], labels[name]) for name, task in self.tasks.items()]
        return torch.stack(terms).sum()

    def earlier_stages(self) -> Iterable[Stage]:
        """What to train first. When a generator goes on, the stage has its best weights on dev."""
        return []

    def paces(self) -> Iterable[tuple[nn.Module, float]]:
        """Modules that learn at another rate than `lr`, each with its factor."""
        return []

    def clip_groups(self) -> Iterable[Iterable[nn.Parameter]]:
        """Sets of parameters whose gradient norms are clipped apart."""
        return [self.parameters()]
