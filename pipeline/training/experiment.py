"""One model on one split of a corpus: what all its seeds share, and the run of each."""

import copy
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from affectflow.models.base import Model
from affectflow.pipeline.classes import load_class
from affectflow.pipeline.errors import CorpusError
from affectflow.pipeline.files import WORK, write_json
from affectflow.pipeline.provenance import versions
from affectflow.pipeline.runtime import Runtime
from affectflow.pipeline.settings.models import Training
from affectflow.pipeline.store import Store
from affectflow.pipeline.training.checkpoint import Checkpoint, seed_epoch
from affectflow.pipeline.training.data import Column, Dataset, as_rows
from affectflow.pipeline.training.inference import fit_temperature, infer
from affectflow.pipeline.training.labels import encode
from affectflow.pipeline.training.metrics import known
from affectflow.pipeline.training.scaler import Scaler
from affectflow.pipeline.training.trained import Trained, build_network
from affectflow.pipeline.training.trainer import Problem, Trainer, Turn, best_epoch


class Experiment:
    def __init__(self, recipe: dict[str, Any], table: list[Any], stores: dict[str, Store]) -> None:
        """Each row of `table` has an id, a split, a dialogue, a speaker and a label per task."""
        self.ids, splits, dialogues, speakers, labels = zip(*table, strict=True)
        rows = {s: [i for i, x in enumerate(splits) if x == s] for s in ("train", "dev", "test")}
        self.settings = Training(**recipe["training"])
        self.sequences = load_class(recipe["code"], Model).sequences
        self.scalers: dict[str, Scaler] = {}
        columns = {}
        for modality, store in stores.items():
            if scaler := Scaler.fit(self.read(store, (self.ids[i] for i in rows["train"]))):
                self.scalers[modality] = scaler
                columns[modality] = self.column(store, scaler)
        if not columns:
            raise CorpusError(
                f"No train utterance has {' or '.join(stores)} features. The files under "
                "features/ give the reasons; add another modality or mend the media."
            )
        encoded = {
            name: encode([row[i] for row in labels], **task)
            for i, (name, task) in enumerate(recipe["tasks"].items())
        }
        tasks = {
            name: task | class_balance(encoded[name][rows["train"]], task, self.settings)
            for name, task in recipe["tasks"].items()
        }
        priors = {name: task["prior"] for name, task in tasks.items()}
        self.problem = Problem(Dataset(columns, dialogues, speakers), rows, encoded, priors)
        self.card = {
            **recipe,
            "tasks": tasks,
            "widths": {modality: column.width for modality, column in columns.items()},
            "extractors": {modality: stores[modality].shards[0].settings for modality in columns},
            "versions": versions(),
        }

    def read(self, store: Store, ids: Iterable[str]) -> Iterator[np.ndarray]:
        return (as_rows(store[name], self.sequences) for name in ids if name in store)

    def column(self, store: Store, scaler: Scaler) -> Column:
        lengths = [store.rows(name) if self.sequences else int(name in store) for name in self.ids]
        scaled = (scaler(rows) for rows in self.read(store, self.ids))
        return Column(scaled, lengths, len(scaler.mean), WORK)

    def run(
        self, seed: int, runtime: Runtime, checkpoint: Checkpoint, turn: Turn, folder: Path
    ) -> None:
        """Train one seed, calibrate it on dev, and save it with its dev and test probabilities."""
        problem, card = self.problem, copy.deepcopy(self.card)
        seed_epoch(seed, 0)
        network = build_network(card)
        history = Trainer(network, problem, self.settings, runtime).fit(seed, checkpoint, turn)
        card |= {"seed": seed, "epoch": best_epoch(history), "device": runtime.describe()}
        with turn(len(history), len(history)):
            held_out = {part: problem.rows[part] for part in ("dev", "test")}
            logits = {
                part: infer(network, problem.data, rows, problem.priors)[0]
                for part, rows in held_out.items()
            }
        answered = {part: problem.data.has_input[rows] for part, rows in held_out.items()}
        for name, task in card["tasks"].items():
            truth = problem.labels[name][held_out["dev"]][answered["dev"]]
            task["temperature"] = fit_temperature(logits["dev"][name][answered["dev"]], truth)
        trained = Trained(card, network, self.scalers)
        answers = {
            f"{part}/{name}": values
            for part in held_out
            for name, values in trained.calibrated(logits[part], answered[part]).items()
        }
        trained.save(folder)
        save_file(answers, folder / "probabilities.safetensors")
        write_json(folder / "ids.json", {p: [self.ids[i] for i in r] for p, r in held_out.items()})
        write_json(folder / "history.json", history)


def class_balance(labels: np.ndarray, task: dict[str, Any], settings: Training) -> dict[str, Any]:
    """The class frequencies of train, and the class weights that the settings ask for."""
    labels = labels[known(labels)]
    total, classes = max(1, len(labels)), len(task["names"])
    counts = labels.sum(0) if task["multilabel"] else np.bincount(labels, minlength=classes)
    balanced = (total - counts if task["multilabel"] else total / classes) / np.maximum(counts, 1)
    weights = balanced.tolist() if settings.class_weights == "balanced" else None
    return {"prior": (counts / total).tolist(), "weights": weights}
