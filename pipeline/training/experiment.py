"""One model on one split of a corpus: what all its seeds share, and the training of each."""

from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path

from affectflow.models.base import Model
from affectflow.models.settings import Training
from affectflow.pipeline.compute.runtime import Runtime
from affectflow.pipeline.corpora.corpus import SPLITS, Example, LabelSet
from affectflow.pipeline.errors import CorpusError
from affectflow.pipeline.features.dataset import Dataset, Features, fit_scaler
from affectflow.pipeline.files import WORK
from affectflow.pipeline.training.calibration import fit_shift, fit_temperature
from affectflow.pipeline.training.card import ModelCard, TaskCard
from affectflow.pipeline.training.history import Epoch, kept_epoch
from affectflow.pipeline.training.metrics import TRACKED, mae, weighted_f1
from affectflow.pipeline.training.model import TrainedModel
from affectflow.pipeline.training.objective import InSteps, Labelled, Whole
from affectflow.pipeline.training.penalties import PenaltyPath
from affectflow.pipeline.training.tasks import Classes
from affectflow.pipeline.training.trainer import Trainer, seed_epoch


class Experiment:
    """Everything here is fitted on train. Test examples come without their labels."""

    solved: tuple[ModelCard, TrainedModel, list[Epoch]] | None = None  # it holds for every seed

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
        self.labels, self.targets, self.tasks = {}, {}, {}
        for name, label_set in tasks.items():
            given = [example.labels.get(name) for example in examples]
            balanced = settings.class_weights == "balanced"
            self.tasks[name] = TaskCard.fit(label_set, [given[i] for i in train], balanced)
            kind = self.tasks[name].kind
            self.labels[name] = kind.encode(given)
            self.targets[name] = kind.targets(self.labels[name])
            if isinstance(kind, Classes) and any(name in x.ratings for x in examples):
                self.targets[name] = kind.shares([x.ratings.get(name, []) for x in examples])
        labelled = [not {*x.labels, *x.ratings}.isdisjoint(tasks) for x in examples]
        self.usable = self.data.has_input & labelled
        for split in ("train", "dev"):
            if not self.usable[self.positions[split]].any():
                raise without_features(split)

    def train(
        self, card: ModelCard, runtime: Runtime, title: str, checkpoint: Path | None = None
    ) -> tuple[TrainedModel, list[Epoch]]:
        """Train the card's seed, and calibrate it on dev."""
        if self.solved and self.solved[0] == card.replace(seed=0):
            _, model, history = self.solved
            model = copy(model)
            model.card = model.card.replace(seed=card.seed)
            return model, history
        seed_epoch(card.seed, 0)
        model = TrainedModel(card, self.model_class, self.scalers)
        self.fit_earlier_stages(model, runtime, title, checkpoint)
        history = self.trainer(model, runtime).fit(card.seed, title, checkpoint)
        dev, tasks, settings = self.positions["dev"], {}, card.training
        answered = self.data.has_input[dev]
        for name, found in model.infer(self.data, dev).logits.items():
            task, labels, logits = (
                card.tasks[name],
                self.labels[name][dev][answered],
                found[answered],
            )
            task = task.replace(temperature=fit_temperature(task.kind, labels, logits))
            if settings.prior_shift:
                metric = TRACKED.get(settings.select, weighted_f1)
                task = task.replace(shift=fit_shift(task, labels, logits, metric))
            if task.scale:
                total = task.kind.tally(labels, task.decide(task.calibrated(logits)).labels).sum(0)
                task = task.replace(error=float(mae(total)))
            tasks[name] = task
        model.card = card.replace(tasks=tasks, epoch=kept_epoch(history), device=runtime.describe())
        if settings.optimizer == "lbfgs":
            self.solved = card.replace(seed=0), model, history
        return model, history

    def fit_earlier_stages(
        self, model: TrainedModel, runtime: Runtime, title: str, checkpoint: Path | None
    ) -> None:
        """Each has a checkpoint of its own, from which a finished one gives its weights at once."""
        seed = model.card.seed
        for number, stage in enumerate(model.network.earlier_stages(), 1):
            trainer, name = self.trainer(model.at(stage), runtime), f"{title}, stage {number}"
            own = checkpoint and checkpoint.with_suffix(f".stage{number}.pt")
            history = trainer.fit(seed, name, own)
            if own:
                trainer.save(own)
            print(f"{name}: kept epoch {kept_epoch(history)} of {len(history)}")
            seed_epoch(seed, -number)  # what the model builds next is the same after a resume

    def trainer(self, model: TrainedModel, runtime: Runtime) -> Trainer:
        settings, positions = model.card.training, self.positions
        labelled = Labelled(
            self.data, self.labels, self.targets, self.usable, positions["train"], positions["dev"]
        )
        if settings.optimizer == "lbfgs":
            return PenaltyPath(Whole(model, labelled, runtime), settings, runtime)
        return Trainer(InSteps(model, labelled, runtime), settings, runtime)


def without_features(split: str) -> CorpusError:
    return CorpusError(
        f"No {split} utterance has both a label and features. The files under features/ give the "
        "reasons; add another modality or mend the media."
    )
