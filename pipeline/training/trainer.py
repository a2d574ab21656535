"""The one training loop, for models and for fine-tuned encoders alike.

It keeps the epoch that dev chooses, and resumes from its checkpoint to the very same weights.
"""

import math
import pickle
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from affectflow.models.settings import Optimization
from affectflow.pipeline.compute.progress import progress
from affectflow.pipeline.compute.runtime import Runtime
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.files import replacing
from affectflow.pipeline.training.averaging import WeightAverage
from affectflow.pipeline.training.history import Epoch, Evaluation, best_epoch, kept_epoch
from affectflow.pipeline.training.tensorboard import curves

SAVE_AFTER_SECONDS = 20.0  # shorter work is cheaper to redo than to save
LARGE_BYTES = 10**8  # a network with more weights than this waits longer, in proportion
LOWER = "Lower `lr` or the loss weights."


class Objective[BatchT](ABC):
    """A network on its device, with the train and dev data that it learns from."""

    network: nn.Module
    steps_per_epoch: int

    @abstractmethod
    def batches(self, epoch: int) -> Iterable[BatchT]: ...

    @abstractmethod
    def loss(self, part: Any) -> dict[str, Tensor]:
        """Scalars: "loss" is minimised, and the others are logged."""

    @abstractmethod
    def evaluate(self) -> Evaluation: ...

    def passes(self, batch: BatchT) -> Iterable[tuple[float, Any]]:
        """A batch as the parts that `loss` takes one at a time, each with its share of the loss."""
        return [(1.0, batch)]

    def parameter_groups(self) -> list[dict[str, Any]]:
        """As PyTorch's optimisers take them."""
        return [{"params": list(self.network.parameters())}]

    def clip_groups(self) -> Iterable[Iterable[nn.Parameter]]:
        return [self.network.parameters()]


class Trainer:
    def __init__(self, objective: Objective, settings: Optimization, runtime: Runtime) -> None:
        self.objective, self.settings, self.runtime = objective, settings, runtime
        self.network = objective.network
        self.optimizer = make_optimizer(objective.parameter_groups(), settings)
        self.peak_lrs = [group["lr"] for group in self.optimizer.param_groups]
        self.clip_groups = [list(group) for group in objective.clip_groups()]
        self.average = WeightAverage(self.network, settings.average)
        self.history: list[Epoch] = []
        self.best: dict[str, Tensor] = {}
        self.saved_at = time.monotonic()

    def fit(self, seed: int, title: str, checkpoint: Path | None = None) -> list[Epoch]:
        """Train, leave the network at the epoch to keep, and return what each epoch measured."""
        if checkpoint:
            self.resume(checkpoint)
        steps, history = self.objective.steps_per_epoch, self.history
        with (
            progress(title, self.last_epoch() * steps, "steps", len(history) * steps) as bar,
            curves(self.runtime.tensorboard, title, history) as plot,
        ):
            while len(history) < self.last_epoch():
                epoch, logged = len(history) + 1, defaultdict(list)
                seed_epoch(seed, epoch)
                self.network.train()
                for step, batch in enumerate(self.objective.batches(epoch), len(history) * steps):
                    factor = lr_factor(self.settings, history, step + 1, steps)
                    for name, value in self.step(batch, factor).items():
                        logged[name].append(value)  # read later, so a GPU never waits
                    self.average.update(step + 1)
                    bar.update()
                self.finish_epoch(self.settings.lr * factor, logged)
                bar.total = self.last_epoch() * steps
                bar.set_postfix_str(history[-1].brief(), refresh=False)
                plot(history[-1])
                if checkpoint and epoch < self.last_epoch():
                    self.save(checkpoint)
        self.network.load_state_dict(self.best)
        return history

    def last_epoch(self) -> int:
        """Where training stops, unless a later epoch turns out better on dev."""
        return self.last_epoch_from(
            math.ceil(self.settings.min_steps / self.objective.steps_per_epoch)
        )

    def last_epoch_from(self, least: int) -> int:
        settings = self.settings
        if not settings.patience:
            return settings.epochs
        best = best_epoch(self.history) if self.history else 1
        return min(settings.epochs, max(least, best + settings.patience))

    def step(self, batch: Any, factor: float) -> dict[str, Tensor]:
        for group, peak in zip(self.optimizer.param_groups, self.peak_lrs, strict=True):
            group["lr"] = peak * factor
        terms = self.backward(self.objective.passes(batch))
        for parameters in self.clip_groups if self.settings.clip else []:
            nn.utils.clip_grad_norm_(parameters, self.settings.clip, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return terms

    def backward(self, passes: Iterable[tuple[float, Any]]) -> dict[str, Tensor]:
        """Add up the gradients of a batch's passes, and return its loss terms."""
        total: dict[str, Tensor] = {}
        for share, part in passes:
            with self.autocast():
                terms = self.objective.loss(part)
            (share * terms["loss"]).backward()
            total |= {name: total.get(name, 0) + share * x.detach() for name, x in terms.items()}
        return total

    def autocast(self) -> AbstractContextManager[Any]:
        return self.runtime.autocast()

    def finish_epoch(self, lr: float, logged: dict[str, list[Tensor]]) -> None:
        epoch, terms = len(self.history) + 1, {k: torch.stack(x).cpu() for k, x in logged.items()}
        check_finite(terms, epoch)
        losses = {name: values.mean().item() for name, values in terms.items()}
        self.network.eval()
        with self.average.in_place():
            found = self.objective.evaluate()
            if not math.isfinite(found.dev_loss):
                raise UserError(f"The dev loss is no longer finite after epoch {epoch}. {LOWER}")
            self.history.append(Epoch(epoch=epoch, lr=lr, train=losses, **dict(found)))
            if kept_epoch(self.history) == epoch:
                self.best = {}  # first, so that two copies never take memory together
                self.best = snapshot(self.network)

    def save(self, checkpoint: Path) -> None:
        weights = self.network.state_dict()
        size = sum(weight.nbytes for weight in weights.values())
        if time.monotonic() - self.saved_at < SAVE_AFTER_SECONDS * max(1, size / LARGE_BYTES):
            return
        history = [epoch.model_dump() for epoch in self.history]
        with replacing(checkpoint) as draft, draft.open("wb") as file:
            optimizer, means = self.optimizer.state_dict(), self.average.means
            torch.save((weights, optimizer, means, self.best, history), file)
        self.saved_at = time.monotonic()

    def resume(self, checkpoint: Path) -> None:
        """Without a readable checkpoint, training starts over to the same end."""
        state = None
        with suppress(OSError, RuntimeError, EOFError, pickle.UnpicklingError):
            state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        if state:
            weights, optimizer, means, self.best, history = state
            self.average.means = [mean.to(self.runtime.device) for mean in means]
            self.network.load_state_dict(weights)
            self.optimizer.load_state_dict(optimizer)
            self.history = [Epoch(**epoch) for epoch in history]


def check_finite(terms: dict[str, Tensor], epoch: int) -> None:
    """`terms` has each term's value at each step of an epoch."""
    if len(broken := (~terms["loss"].isfinite()).nonzero()):
        step, steps = int(broken[0]), len(terms["loss"])
        always = (name for name in terms if name != "loss" and len(terms[name]) == steps)
        named = ", ".join(f"`{name}`" for name in always if not terms[name][step].isfinite())
        remedy = LOWER if step or epoch > 1 else "Nothing was learnt yet: check the model's code."
        raise UserError(
            f"The loss is no longer finite at step {step + 1} of epoch {epoch}"
            + (f", where these terms are not: {named}" if named else "")
            + f". {remedy}"
        )


def make_optimizer(groups: list[dict[str, Any]], settings: Optimization) -> torch.optim.Optimizer:
    lr, betas, decay = settings.lr, settings.betas, settings.weight_decay
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, lr, momentum=betas[0], weight_decay=decay)
    if settings.optimizer == "lbfgs":
        weights = [weight for group in groups for weight in group["params"]]
        return torch.optim.LBFGS(
            weights,
            max_iter=100,
            tolerance_change=1e-6,
            history_size=20,
            line_search_fn="strong_wolfe",
        )
    adam = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    return adam(groups, lr, betas, weight_decay=decay, fused=True)


def lr_factor(settings: Optimization, history: list[Epoch], step: int, per_epoch: int) -> float:
    """The share of the learning rate at a step, counted from 1. Having no state, it resumes."""
    steps = settings.epochs * per_epoch
    rise = max(1.0, settings.warmup * steps)
    left = min(1.0, (steps + 1 - step) / (steps + 1 - max(rise, settings.hold * steps)))
    match settings.schedule:
        case "constant":
            factor = 1.0
        case "linear":
            factor = left
        case "cosine":
            factor = math.sin(left * math.pi / 2) ** 2
        case "decay":
            factor = max(0.0, 1 - max(0, len(history) + 1 - 50) / 101)
        case "plateau":
            factor, lowest, flat = 1.0, math.inf, 0
            for epoch in history:
                flat = 0 if epoch.dev_loss < lowest else flat + 1
                lowest = min(lowest, epoch.dev_loss)
                if flat > 10:
                    factor, flat = factor * 0.95, 0
    return min(step / rise, factor)


def seed_epoch(seed: int, epoch: int) -> None:
    """Each epoch has its own random stream, so a resumed run draws what an unbroken one does."""
    torch.manual_seed((seed * 100_003 + epoch) % 2**63)


def snapshot(network: nn.Module) -> dict[str, Tensor]:
    """A copy of all that training can change. Frozen weights are shared."""
    frozen = {name for name, weight in network.named_parameters() if not weight.requires_grad}
    return {k: value if k in frozen else value.clone() for k, value in network.state_dict().items()}
