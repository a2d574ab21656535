"""One model on one split of a corpus: what all its seeds share, and the training of each."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from affectflow.models.base import Batch, Labels, Model
from affectflow.models.settings import Training
from affectflow.pipeline.compute.runtime import Runtime
from affectflow.pipeline.corpora.corpus import SPLITS, Example, LabelSet
from affectflow.pipeline.errors import CorpusError
from affectflow.pipeline.features.dataset import Dataset, Features, fit_scaler
from affectflow.pipeline.files import WORK
from affectflow.pipeline.training.card import ModelCard, TaskCard
from affectflow.pipeline.training.history import Epoch, Evaluation, best_epoch
from affectflow.pipeline.training.metrics import TRACKED
from affectflow.pipeline.training.model import TrainedModel
from affectflow.pipeline.training.tasks import TaskKind, task_kind
from affectflow.pipeline.training.trainer import Objective, Trainer, seed_epoch

TEMPERATURES = np.geomspace(0.25, 16, 121)


class Experiment:
    """Everything here is fitted on train. Test examples come without their labels."""

    def __init__(
        self,
        model_class: type[Model],
        examples: Sequence[Example],
        tasks: Mapping[str, LabelSet],
        features: Mapping[str, Features],
        settings: Training,
    ) -> None:
        self.model_class, sequences = model_class, model_class.sequences
        self.positions = {s: [i for i, x in enumerate(examples) if x.split == s] for s in SPLITS}
        train = self.positions["train"]
        self.scalers = {
            modality: scaler
            for modality, arrays in features.items()
            if (scaler := fit_scaler(arrays, (examples[i].id for i in train), sequences))
        }
        if not self.scalers:
            raise without_features("train")
        self.widths = {modality: len(scaler.mean) for modality, scaler in self.scalers.items()}
        self.data = Dataset(examples, features, self.scalers, sequences, scratch=WORK)
        self.labels, self.tasks = {}, {}
        for name, label_set in tasks.items():
            kind = task_kind(*label_set)
            self.labels[name] = kind.encode([example.labels.get(name) for example in examples])
            known = self.labels[name][train][kind.known(self.labels[name][train])]
            count = max(1, len(known))
            prior = kind.indicators(known).sum(0) / count
            weights = kind.balanced_weights(prior.clip(min=1 / count)).tolist()
            self.tasks[name] = TaskCard(
                **label_set._asdict(),
                prior=prior.tolist(),
                weights=weights if settings.class_weights == "balanced" else None,
            )
        self.usable = self.data.has_input & [bool(x.labels.keys() & tasks) for x in examples]
        for split in ("train", "dev"):
            if not self.usable[self.positions[split]].any():
                raise without_features(split)

    def train(
        self, card: ModelCard, runtime: Runtime, title: str, checkpoint: Path | None = None
    ) -> tuple[TrainedModel, list[Epoch]]:
        """Train the card's seed, and calibrate it on dev."""
        seed_epoch(card.seed, 0)
        model = TrainedModel(card, self.model_class, self.scalers)
        trainer = Trainer(ModelTraining(model, self, runtime), card.training, runtime)
        history = trainer.fit(card.seed, title, checkpoint)
        dev = self.positions["dev"]
        logits, answered = model.infer(self.data, dev).logits, self.data.has_input[dev]
        tasks = {
            name: task.replace(
                temperature=fit_temperature(
                    task.kind, self.labels[name][dev][answered], logits[name][answered]
                )
            )
            for name, task in card.tasks.items()
        }
        model.card = card.replace(tasks=tasks, epoch=best_epoch(history), device=runtime.describe())
        return model, history


class ModelTraining(Objective[tuple[Batch, Labels]]):
    network: Model

    def __init__(self, model: TrainedModel, experiment: Experiment, runtime: Runtime) -> None:
        self.model, self.experiment, self.runtime = model, experiment, runtime
        self.network, self.settings = model.network.to(runtime.device), model.card.training
        self.data = data = experiment.data
        for rows in data.modalities.values():
            rows.move(runtime.device)
        self.labels = {name: torch.tensor(labels) for name, labels in experiment.labels.items()}
        for labels in self.labels.values():
            labels[torch.from_numpy(~data.has_input)] = -1
        units = data.units(experiment.positions["train"], self.network.context)
        self.units = [unit for unit in units if experiment.usable[unit].any()]
        self.steps_per_epoch = math.ceil(len(self.units) / self.settings.batch_size)

    def batches(self, epoch: int) -> Iterator[tuple[Batch, Labels]]:
        device = self.runtime.device
        for chosen in torch.randperm(len(self.units)).split(self.settings.batch_size):
            units = [self.units[i] for i in chosen.tolist()]
            batch, index = self.data.batch(units, device, self.runtime.dtype)
            yield batch, {n: x[index].to(device, non_blocking=True) for n, x in self.labels.items()}

    def loss(self, batch: tuple[Batch, Labels]) -> dict[str, Tensor]:
        return self.network.loss(*batch)

    def clip_groups(self) -> Iterable[Iterable[nn.Parameter]]:
        return self.network.clip_groups()

    def evaluate(self) -> Evaluation:
        positions = self.experiment.positions["dev"]
        logits, watched = self.model.infer(self.data, positions)
        dev, merits, loss = {}, [], 0.0
        for name, task in self.model.card.tasks.items():
            kind, labels = task.kind, self.experiment.labels[name][positions]
            total = kind.total(labels, kind.probabilities(logits[name]))
            dev[name] = {metric: float(score(total)) for metric, score in TRACKED.items()}
            merits.append(kind.merit(total, TRACKED[self.settings.select]))
            loss += kind.log_loss(labels, logits[name])
        score = (
            math.prod(merits) if self.settings.combine == "product" else sum(merits) / len(merits)
        )
        return Evaluation(score=score, dev_loss=loss, dev=dev, watched=watched)


def fit_temperature(kind: TaskKind, labels: np.ndarray, logits: np.ndarray) -> float:
    """The divisor of the logits with the lowest log loss. It changes no predicted label."""
    if not kind.known(labels).any():
        return 1.0
    return float(min(TEMPERATURES, key=lambda t: kind.log_loss(labels, logits / t)))


def without_features(split: str) -> CorpusError:
    return CorpusError(
        f"No {split} utterance has both a label and features. The files under features/ give the "
        "reasons; add another modality or mend the media."
    )
