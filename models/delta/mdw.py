"""Modality-level dynamic weighting: each task weighs each utterance's modalities."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from affectflow.models.delta.settings import MdwSettings
from affectflow.models.layers import at_least_fp32


class MDW(nn.Module):
    def __init__(self, count: int, dim: int, tasks: int, settings: MdwSettings) -> None:
        super().__init__()
        self.settings, self.tasks = settings, tasks
        inputs = count * dim
        self.scorers = nn.ModuleList(
            nn.Sequential(nn.Linear(inputs, inputs), nn.ReLU(), nn.Linear(inputs, count))
            for _ in range(tasks if settings.enabled else 0)
        )

    def forward(self, h: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """From `h` (N, M, d) and `present` (N, M): tokens (T, N, M, d) and weights (T, N, M)."""
        softmax = self.settings.gate == "softmax"
        if self.settings.enabled:
            joined = h.flatten(1)
            scores = at_least_fp32(torch.stack([scorer(joined) for scorer in self.scorers]))
            # Not -inf, which would give NaN for an utterance with no modality.
            scores = scores.masked_fill(~present, torch.finfo(scores.dtype).min)
            weights = (scores.softmax(-1) if softmax else scores.sigmoid()) * present
        else:
            weights = present.to(h.dtype).expand(self.tasks, -1, -1)
            if softmax:
                weights = weights / weights.sum(-1, keepdim=True).clamp_min(1)
        tokens = weights[..., None] * h
        return tokens if softmax else F.layer_norm(tokens, h.shape[-1:]), weights
