"""A network with its scalers and its card: what training saves, and prediction loads."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from affectflow.models.base import Model, Stage
from affectflow.models.settings import Training
from affectflow.pipeline.errors import DamagedError, SettingsError
from affectflow.pipeline.extractors.batching import GPU_FACTOR, groups
from affectflow.pipeline.features.dataset import Dataset, Scaler
from affectflow.pipeline.settings.checks import validate
from affectflow.pipeline.training.card import ModelCard

ByTask = dict[str, np.ndarray]  # each (utterances, classes)

WHOLE_MODEL = {"class_weights", "smoothing", "prior_shift"}  # these belong to the tasks


class Inference(NamedTuple):
    logits: ByTask
    watched: dict[str, float]  # the means of `Output.watched`


class TrainedModel:
    def __init__(self, card: ModelCard, cls: Any, scalers: dict[str, Scaler]) -> None:
        """A class with `Settings` gets those, and any other gets the architecture as keywords."""
        self.card, self.scalers = card, scalers
        tasks = {
            n: t.kind.for_model(t.weights, card.training.smoothing) for n, t in card.tasks.items()
        }
        arguments = card.widths, tasks
        if hasattr(getattr(cls, "Settings", None), "model_validate"):
            self.network: Model = cls(*arguments, cls.Settings.model_validate(card.architecture))
        else:
            self.network = cls(*arguments, **card.architecture)

    def at(self, stage: Stage) -> Self:
        """One of the network's earlier stages, with its own training settings."""
        if key := min(WHOLE_MODEL & stage.changes.keys(), default=None):
            raise SettingsError(
                f"A stage of {self.card.code} changes `{key}`, which holds for the whole model. "
                "Give it in the model's settings."
            )
        training = validate(Training, self.card.training.model_dump() | stage.changes, "Stage")
        model = copy(self)
        model.card, model.network = self.card.replace(training=training), stage.model
        return model

    def infer(self, data: Dataset, positions: Sequence[int]) -> Inference:
        """Always in fp32. An utterance with no modality gets what is usual in train."""
        network = self.network.eval()
        device = next(network.parameters()).device
        units = data.units(positions, network.context)
        sizes = [int(data.steps[unit].clip(min=1).sum()) for unit in units]
        budget = (4096 if network.sequences else 512) * (GPU_FACTOR if device.type == "cuda" else 1)
        found = {
            name: torch.zeros(len(data.steps), task.kind.width, device=device)
            for name, task in self.card.tasks.items()
        }
        watched = defaultdict(list)
        with torch.no_grad():
            for group in groups(sizes, budget):
                batch, index = data.batch([units[i] for i in group], device, torch.float32)
                output = network(batch)
                for name in found:
                    found[name][index.to(device, non_blocking=True)] = output.logits[name]
                for name, values in output.watched.items():
                    watched[name].append(values)
        logits = {name: values.cpu().double().numpy()[positions] for name, values in found.items()}
        for name, task in self.card.tasks.items():
            logits[name][~data.has_input[positions]] = task.kind.prior_logits(np.array(task.prior))
        joined = {name: torch.cat(values) for name, values in watched.items()}
        return Inference(logits, {name: x.mean().item() for name, x in joined.items() if len(x)})

    def probabilities(self, data: Dataset, positions: Sequence[int]) -> ByTask:
        """Calibrated by each task's temperature."""
        logits, has_input = self.infer(data, positions).logits, data.has_input[positions, None]
        return {
            name: task.kind.probabilities(
                logits[name] / np.where(has_input, task.temperature or 1, 1)
            )
            for name, task in self.card.tasks.items()
        }

    def save(self, folder: Path) -> None:
        tensors = {f"network.{name}": value for name, value in self.network.state_dict().items()}
        for modality, scaler in self.scalers.items():
            tensors |= {f"scaler.{modality}.{k}": value for k, value in scaler._asdict().items()}
        # Cloned, because safetensors refuses tensors that share memory, as an LSTM's do on a GPU.
        copies = {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
        save_file(copies, folder / "model.safetensors")
        self.card.write(folder / "model.json")

    @classmethod
    def load(cls, folder: Path, card: ModelCard, model_class: type[Model]) -> Self:
        try:
            tensors = load_file(folder / "model.safetensors")
        except SafetensorError as error:
            raise DamagedError(folder / "model.safetensors") from error
        scalers = {
            modality: Scaler(*(tensors[f"scaler.{modality}.{name}"] for name in Scaler._fields))
            for modality in card.widths
        }
        model = cls(card, model_class, scalers)
        model.network.load_state_dict(
            {k.removeprefix("network."): v for k, v in tensors.items() if k.startswith("network.")}
        )
        return model
