"""A trained model's folder: model.json says how to rebuild it, model.safetensors holds the rest."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from affectflow.models.base import Model, Task
from affectflow.pipeline.classes import load_class
from affectflow.pipeline.errors import DamagedError, UserError
from affectflow.pipeline.files import read_json, write_json
from affectflow.pipeline.training.data import Dataset
from affectflow.pipeline.training.inference import infer, probabilities
from affectflow.pipeline.training.scaler import Scaler

FORMAT = 1


def build_network(card: dict[str, Any]) -> Model:
    """A built-in model gets its typed settings, and a user's own gets `options` as keywords."""
    kind = load_class(card["code"], Model)
    tasks = {
        name: Task(len(task["names"]), task["multilabel"], task["weights"] and (*task["weights"],))
        for name, task in card["tasks"].items()
    }
    if hasattr(kind, "Settings"):
        return kind(card["widths"], tasks, kind.Settings.model_validate(card["architecture"]))
    return kind(card["widths"], tasks, **card["architecture"])


@dataclass
class Trained:
    card: dict[str, Any]
    network: Model
    scalers: dict[str, Scaler]

    def predict(self, data: Dataset, rows: list[int]) -> dict[str, np.ndarray]:
        """Calibrated (rows, C) probabilities by task."""
        priors = {name: task["prior"] for name, task in self.card["tasks"].items()}
        return self.calibrated(infer(self.network, data, rows, priors)[0], data.has_input[rows])

    def calibrated(
        self, logits: dict[str, np.ndarray], has_input: np.ndarray
    ) -> dict[str, np.ndarray]:
        result = {}
        for name, task in self.card["tasks"].items():
            temperature = np.where(has_input, task["temperature"], 1)[:, None]
            result[name] = probabilities(logits[name] / temperature, task["multilabel"])
        return result

    def save(self, folder: Path) -> None:
        tensors = {f"network.{name}": value for name, value in self.network.state_dict().items()}
        for modality, scaler in self.scalers.items():
            tensors |= {f"scaler.{modality}.{k}": value for k, value in scaler._asdict().items()}
        # Cloned, because safetensors refuses tensors that share memory, as an LSTM's do on a GPU.
        copies = {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
        save_file(copies, folder / "model.safetensors")
        write_json(folder / "model.json", {"format": FORMAT, **self.card})

    @classmethod
    def load(cls, folder: Path, card: dict[str, Any] | None = None) -> Self:
        card = card or read_card(folder)
        try:
            tensors = load_file(folder / "model.safetensors")
        except SafetensorError as error:
            raise DamagedError(folder / "model.safetensors") from error
        network = build_network(card)
        network.load_state_dict(
            {k.removeprefix("network."): v for k, v in tensors.items() if k.startswith("network.")}
        )
        scalers = {
            modality: Scaler(*(tensors[f"scaler.{modality}.{name}"] for name in Scaler._fields))
            for modality in card["widths"]
        }
        return cls(card, network.eval(), scalers)


def read_card(folder: Path) -> dict[str, Any]:
    if not (folder / "model.json").is_file():
        raise UserError(
            f"{folder} is not a trained model: it has no model.json. Name a folder such as "
            "results/meld_odpfa/seed0."
        )
    card = read_json(folder / "model.json")
    if card["format"] > FORMAT:
        raise UserError(f"{folder} has format {card['format']}. Upgrade affectflow to load it.")
    return card
