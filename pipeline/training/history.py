"""What training records after each epoch. A model's history.json is a list of `Epoch`."""

from pathlib import Path

from pydantic import TypeAdapter

from affectflow.pipeline.files import Record, write_json


class Evaluation(Record):
    score: float  # what chooses the epoch; higher is better
    slack: float = 0.0  # a score this far below an earlier one may be so by chance
    dev_loss: float
    dev: dict[str, dict[str, float]] = {}  # by task, then by metric
    watched: dict[str, float] = {}  # the dev means of the model's `Output.watched`


class Epoch(Evaluation):
    epoch: int  # from 1
    lr: float  # at its last step
    train: dict[str, float]  # the mean of each loss term

    def brief(self) -> str:
        """With the first task's first metric, which says more than the score of `likelihood`."""
        found = next(iter(self.dev.values()), {"score": self.score})
        metric, value = next(iter(found.items()))
        return f"epoch {self.epoch}: loss {self.train['loss']:.3f}, dev {metric} {value:.3g}"


def best_epoch(history: list[Epoch]) -> int:
    """Where the dev score last rose. Patience counts from here."""
    return max(history, key=lambda epoch: epoch.score).epoch


def kept_epoch(history: list[Epoch]) -> int:
    """The latest epoch that dev cannot tell from the best. On a small dev split, the one with the
    very best score is mostly a matter of luck, and scores less on new data."""
    best = max(epoch.score for epoch in history)
    return max(epoch.epoch for epoch in history if epoch.score + epoch.slack >= best)


def write_history(path: Path, history: list[Epoch]) -> None:
    write_json(path, [epoch.model_dump() for epoch in history])


def read_history(path: Path) -> list[Epoch]:
    return TypeAdapter(list[Epoch]).validate_json(path.read_bytes())
