"""What the trainer needs of a model: its batches, its loss on them, and its score on dev."""

import math
from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from affectflow.models.base import Batch, Labels, Model
from affectflow.pipeline.compute.runtime import Runtime
from affectflow.pipeline.features.dataset import Dataset
from affectflow.pipeline.training.augment import Augmenter
from affectflow.pipeline.training.calibration import fit_temperature
from affectflow.pipeline.training.history import Evaluation
from affectflow.pipeline.training.metrics import TRACKED
from affectflow.pipeline.training.model import TrainedModel
from affectflow.pipeline.training.trainer import Objective

# A batch with more than this is computed in several passes, whose gradients are added up.
PASS_UTTERANCES, PASS_STEPS = 2048, 65_536
PASS_PAIRS = 2**22  # of steps, for a model that keeps them: the steps times the longest sequence

# How much an utterance's log loss typically differs between two epochs that are equally good.
LOSS_DEVIATION = 0.3

Units = list[list[int]]  # the positions in each dialogue, or of single utterances
Pass = tuple[float, tuple[Batch, Labels]]


class Labelled(NamedTuple):
    data: Dataset
    labels: dict[str, np.ndarray]  # by task, then by position
    targets: dict[str, np.ndarray]  # the same, as a loss takes them
    usable: np.ndarray  # True where an utterance has both a label and features
    train: list[int]
    dev: list[int]


class ModelObjective(Objective[Units]):
    network: Model
    loss_deviation = 0.0

    def __init__(self, model: TrainedModel, labelled: Labelled, runtime: Runtime) -> None:
        self.model, self.labelled, self.runtime = model, labelled, runtime
        self.network, self.settings = model.network.to(runtime.device), model.card.training
        self.data = data = labelled.data
        for rows in data.modalities.values():
            rows.move(runtime.device)
        self.labels = {name: torch.tensor(labels) for name, labels in labelled.targets.items()}
        for name, task in self.network.tasks.items():
            self.labels[name][torch.from_numpy(~data.has_input)] = task.unlabelled
        units = data.units(labelled.train, self.network.context)
        self.units = [unit for unit in units if labelled.usable[unit].any()]

    def passes(self, batch: Units) -> Iterable[Pass]:
        """Memory thus follows the size of a pass, however long the batch's dialogues are."""
        device = self.runtime.device
        parts = list(within_size(batch, self.data.steps, self.network.pairs_steps))
        counts = np.array([self.labelled.usable[np.concatenate(part)].sum() for part in parts])
        for units, share in zip(parts, (counts / counts.sum()).tolist(), strict=True):
            inputs, index = self.data.batch(units, device, torch.float32)
            labels = {n: x[index].to(device, non_blocking=True) for n, x in self.labels.items()}
            yield share, (self.as_trained_on(inputs, index), labels)

    def as_trained_on(self, batch: Batch, index: Tensor) -> Batch:
        return batch

    def loss(self, part: tuple[Batch, Labels]) -> dict[str, Tensor]:
        return self.network.loss(*part)

    def parameter_groups(self) -> list[dict[str, Any]]:
        paces = {id(w): pace for module, pace in self.network.paces() for w in module.parameters()}
        groups: dict[float, list[nn.Parameter]] = {}
        for weight in self.network.parameters():
            groups.setdefault(paces.get(id(weight), 1.0), []).append(weight)
        return [{"params": group, "lr": self.settings.lr * pace} for pace, group in groups.items()]

    def clip_groups(self) -> Iterable[Iterable[nn.Parameter]]:
        return self.network.clip_groups()

    def evaluate(self) -> Evaluation:
        positions, settings = self.labelled.dev, self.settings
        found, watched = self.model.infer(self.data, positions)
        dev, merits, loss = {}, [], 0.0
        for name, task in self.model.card.tasks.items():
            kind, labels, logits = task.kind, self.labelled.labels[name][positions], found[name]
            total = kind.total(labels, kind.probabilities(logits))
            dev[name] = {metric: float(score(total)) for metric, score in kind.tracked.items()}
            loss += kind.log_loss(labels, logits)
            if settings.select == "likelihood":  # the geometric mean of the labels' probabilities
                calibrated = logits / fit_temperature(kind, labels, logits)
                merits.append(100 * math.exp(-kind.log_loss(labels, calibrated)))
            else:
                merits.append(kind.merit(total, TRACKED[settings.select]))
        score = math.prod(merits) if settings.combine == "product" else sum(merits) / len(merits)
        error = self.loss_deviation / math.sqrt(self.labelled.usable[positions].sum())
        slack = score * error if settings.select == "likelihood" else 0.0
        return Evaluation(score=score, slack=slack, dev_loss=loss, dev=dev, watched=watched)


class InSteps(ModelObjective):
    """Shuffled and augmented batches."""

    loss_deviation = LOSS_DEVIATION

    def __init__(self, model: TrainedModel, labelled: Labelled, runtime: Runtime) -> None:
        super().__init__(model, labelled, runtime)
        card, settings = model.card, self.settings
        turns = fmean(map(len, self.units)) if self.network.batch_in_turns else 1
        self.units_per_batch = max(1, round(settings.batch_size / turns))
        self.steps_per_epoch = math.ceil(len(self.units) / self.units_per_batch)
        train = [i for i in labelled.train if labelled.usable[i]]
        members = [
            task.kind.indicators(labelled.labels[n][train]) for n, task in card.tasks.items()
        ]
        fitted = [made.modality for made in card.extractors.values() if made.fitted]
        noisy = fitted if settings.noisy is None else settings.noisy
        self.augment = Augmenter(
            self.data, torch.tensor(train), torch.from_numpy(np.hstack(members)), settings, noisy
        )

    def batches(self, epoch: int) -> Iterator[Units]:
        for chosen in torch.randperm(len(self.units)).split(self.units_per_batch):
            yield [self.units[i] for i in chosen.tolist()]

    def as_trained_on(self, batch: Batch, index: Tensor) -> Batch:
        batch = self.augment(batch, index)
        batch.features = {m: rows.to(self.runtime.dtype) for m, rows in batch.features.items()}
        return batch


class Whole(ModelObjective):
    """All of train as one batch. Its passes are kept, unless the features stream from disk."""

    steps_per_epoch = 1
    kept: list[Pass] | None = None

    def batches(self, epoch: int) -> Iterable[Units]:
        return [self.units]

    def passes(self, batch: Units) -> Iterable[Pass]:
        if any(rows.file for rows in self.data.modalities.values()):
            return super().passes(batch)
        self.kept = self.kept or list(super().passes(batch))
        return self.kept


def within_size(units: Units, steps: np.ndarray, pairs: bool = False) -> Iterator[Units]:
    """Runs of units that fit a pass. `steps` has the longest sequence at each position."""
    part: Units = []
    utterances = rows = longest = 0
    for unit in units:
        size = int(steps[unit].sum())
        most_rows = min(PASS_STEPS, PASS_PAIRS / max(1, longest, size) if pairs else math.inf)
        if part and (utterances + len(unit) > PASS_UTTERANCES or rows + size > most_rows):
            yield part
            part, utterances, rows, longest = [], 0, 0, 0
        part.append(unit)
        utterances, rows, longest = utterances + len(unit), rows + size, max(longest, size)
    yield part
