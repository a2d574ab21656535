"""The one training loop. It sees train and dev, and keeps the epoch that is best on dev."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from affectflow.models.base import Model
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.runtime import Runtime
from affectflow.pipeline.settings.models import Training
from affectflow.pipeline.training import metrics
from affectflow.pipeline.training.checkpoint import Checkpoint, seed_epoch, snapshot
from affectflow.pipeline.training.data import Dataset
from affectflow.pipeline.training.inference import infer, log_loss, probabilities

History = list[dict[str, Any]]
Turn = Callable[[int, int], AbstractContextManager[None]]  # entered with each epoch and the last


@dataclass
class Problem:
    data: Dataset
    rows: dict[str, list[int]]  # by split
    labels: dict[str, np.ndarray]  # by task, for every row; -1 throughout the test split
    priors: dict[str, list[float]]  # by task: the class frequencies of train


class Trainer:
    def __init__(
        self, model: Model, problem: Problem, settings: Training, runtime: Runtime
    ) -> None:
        self.model, self.problem, self.settings, self.runtime = model, problem, settings, runtime
        model.to(runtime.device)
        for column in problem.data.columns.values():
            column.move(runtime.device)
        self.optimiser = torch.optim.Adam(
            model.parameters(), settings.lr, settings.betas, 1e-8, settings.weight_decay, fused=True
        )
        self.clip_groups = [list(group) for group in model.clip_groups()]
        self.labels = {name: torch.tensor(values) for name, values in problem.labels.items()}
        for values in self.labels.values():
            values[torch.from_numpy(~problem.data.has_input)] = -1
        labelled = np.any([metrics.known(v.numpy()) for v in self.labels.values()], axis=0)
        units = problem.data.units(problem.rows["train"], model.context)
        self.units = [unit for unit in units if labelled[unit].any()]
        for split in ("train", "dev"):
            if not labelled[problem.rows[split]].any():
                raise UserError(
                    f"No {split} utterance has both a label and features. The files under "
                    "features/ give the reasons; add another modality or mend the media."
                )

    def fit(self, seed: int, checkpoint: Checkpoint, turn: Turn) -> History:
        """Train, leave the model at its best epoch, and return what each epoch measured."""
        history: History = []
        best: dict[str, torch.Tensor] = {}
        if state := checkpoint.load():
            self.model.load_state_dict(state["model"])
            self.optimiser.load_state_dict(state["optimiser"])
            history, best = state["history"], state["best"]
        while len(history) < self.horizon(history):
            epoch = len(history) + 1
            with turn(epoch, self.horizon(history)):
                seed_epoch(seed, epoch)
                rate = self.settings.lr * rate_factor(self.settings.schedule, history)
                losses = self.train_epoch(rate)
                history.append({"epoch": epoch, "lr": rate, "train": losses, **self.evaluate()})
                if best_epoch(history) == epoch:
                    best = snapshot(self.model)
                live = {"model": self.model.state_dict(), "optimiser": self.optimiser.state_dict()}
                checkpoint.save({**live, "history": history, "best": best})
        self.model.load_state_dict(best)
        return history

    def horizon(self, history: History) -> int:
        """The last epoch, unless a later one turns out better on dev."""
        settings = self.settings
        if not settings.patience:
            return settings.epochs
        least = math.ceil(settings.min_steps / math.ceil(len(self.units) / settings.batch_size))
        best = best_epoch(history) if history else 1
        return min(settings.epochs, max(least, best + settings.patience))

    def train_epoch(self, rate: float) -> dict[str, float]:
        device, logged = self.runtime.device, defaultdict(list)
        self.optimiser.param_groups[0]["lr"] = rate
        self.model.train()
        for chosen in torch.randperm(len(self.units)).split(self.settings.batch_size):
            units = [self.units[i] for i in chosen.tolist()]
            batch, index = self.problem.data.batch(units, device, self.runtime.dtype)
            labels = {n: v[index].to(device, non_blocking=True) for n, v in self.labels.items()}
            with self.runtime.autocast():
                terms = self.model.loss(batch, labels)
            terms["loss"].backward()
            if self.settings.clip:
                for group in self.clip_groups:
                    nn.utils.clip_grad_norm_(group, self.settings.clip, foreach=True)
            self.optimiser.step()
            self.optimiser.zero_grad()
            for name, value in terms.items():
                logged[name].append(value.detach())  # read once an epoch, so a GPU never waits
        means = {name: torch.stack(values).mean().item() for name, values in logged.items()}
        if not math.isfinite(means["loss"]):
            raise UserError("The loss is no longer finite. Lower the model's `lr` or loss weights.")
        return means

    def evaluate(self) -> dict[str, Any]:
        problem, settings = self.problem, self.settings
        rows = problem.rows["dev"]
        logits, watched = infer(self.model, problem.data, rows, problem.priors)
        dev, parts, loss = {}, [], 0.0
        for name, task in self.model.tasks.items():
            truth = problem.labels[name][rows]
            dev[name] = metrics.score(truth, probabilities(logits[name], task.multilabel))
            del dev[name]["per_class_f1"]
            parts.append(metrics.selection_score(dev[name], settings.select, task.multilabel))
            loss += log_loss(logits[name], truth)
        score = math.prod(parts) if settings.combine == "product" else sum(parts) / len(parts)
        return {"score": score, "dev_loss": loss, "dev": dev, "watched": watched}


def best_epoch(history: History) -> int:
    """A tie keeps the earlier epoch."""
    return max(history, key=lambda epoch: epoch["score"])["epoch"]


def rate_factor(schedule: str, history: History) -> float:
    """The next epoch's share of the learning rate. It follows from the history, so it resumes."""
    if schedule == "decay":
        return max(0.0, 1 - max(0, len(history) + 1 - 50) / 101)
    factor, lowest, flat = 1.0, math.inf, 0
    for epoch in history if schedule == "plateau" else []:
        flat = 0 if epoch["dev_loss"] < lowest else flat + 1
        lowest = min(lowest, epoch["dev_loss"])
        if flat > 10:
            factor, flat = factor * 0.95, 0
    return factor
