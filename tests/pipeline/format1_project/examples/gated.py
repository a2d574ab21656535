"""A model that weighs the modalities which each utterance has."""

import torch
from torch import nn

from affectflow import Batch, Model, Output, Task


class Gated(Model):
    def __init__(self, widths: dict[str, int], tasks: dict[str, Task], width: int = 128) -> None:
        super().__init__(widths, tasks)
        self.project = nn.ModuleDict({name: nn.Linear(n, width) for name, n in widths.items()})
        self.gate = nn.Linear(width, 1)
        self.heads = nn.ModuleList(nn.Linear(width, task.classes) for task in tasks.values())

    def forward(self, batch: Batch) -> Output:
        # A modality has rows only for the utterances that have it; `spread` lines them up.
        rows = [batch.spread(m, layer(batch.features[m])) for m, layer in self.project.items()]
        x = torch.stack(rows).tanh()  # (modalities, utterances, width)
        scores = self.gate(x).masked_fill(~batch.presence(self.widths)[..., None], -torch.inf)
        fused = (scores.softmax(0) * x).sum(0)
        return Output(
            {task: head(fused) for task, head in zip(self.tasks, self.heads, strict=True)}
        )
