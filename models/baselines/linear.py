"""Logistic regression on each utterance's concatenated vectors."""

from pydantic import NonNegativeFloat, PositiveFloat
from torch import nn

from affectflow.models.base import Batch, Model, Output, Task
from affectflow.models.settings import ModelSettings


class LinearSettings(ModelSettings):
    lr: PositiveFloat = 1e-4
    weight_decay: NonNegativeFloat = 1e-3


class Linear(Model):
    Settings = LinearSettings

    def __init__(
        self, widths: dict[str, int], tasks: dict[str, Task], settings: LinearSettings | None = None
    ) -> None:
        super().__init__(widths, tasks)
        self.settings = settings or LinearSettings()
        dim = sum(widths.values())
        self.heads = nn.ModuleList(nn.Linear(dim, task.classes) for task in tasks.values())
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, batch: Batch) -> Output:
        x = batch.joined(self.widths)
        return Output({name: head(x) for name, head in zip(self.tasks, self.heads, strict=True)})
