"""Instance-level gradient adjustment: probes set a gradient weight per utterance and modality."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from affectflow.models.base import Task
from affectflow.models.delta.settings import IgaSettings
from affectflow.models.layers import each, masked_mean, without_autocast


class IGA(nn.Module):
    def __init__(self, count: int, dim: int, task: Task, settings: IgaSettings) -> None:
        super().__init__()
        self.settings, self.multilabel = settings, task.multilabel
        self.probes = nn.ModuleList(nn.Linear(dim, task.classes) for _ in range(count))

    def forward(
        self, h: Tensor, present: Tensor, members: Tensor, labelled: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """`h` with its gradient scaled; then the probes' loss and the share of clipped weights.

        Args:
            h: (M, N, d).
            present: (M, N) bool.
            members: (N, C) ones at each utterance's labels; all zeros without any.
            labelled: (N,) bool. A multi-label utterance can be labelled with the empty set.
        """
        with without_autocast(h.device):
            logits = each(self.probes, h.detach())  # (M, N, C)
        if self.multilabel:
            targets = members.expand_as(logits)
            losses = F.binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(-1)
            confidence = masked_mean(logits.detach().sigmoid(), members)
        else:
            losses = -(logits.log_softmax(-1) * members).sum(-1)
            confidence = (-losses.detach()).exp()
        usable = present & members.any(1)
        raw = gradient_weights(confidence, usable)
        weights = raw.clamp(self.settings.low, self.settings.high)
        return scale_gradient(h, weights[..., None]), {
            "probe": masked_mean(losses, present & labelled).sum(),
            "clipped": masked_mean((weights != raw).flatten(), usable.flatten()),
        }


def gradient_weights(confidence: Tensor, usable: Tensor) -> Tensor:
    """W before clipping, from each probe's probability of the true label. All are (M, N)."""
    others = ~torch.eye(len(usable), dtype=torch.bool, device=usable.device)
    pairs = usable[:, None] & usable & others[..., None]  # (M, M, N)
    gaps = (confidence - confidence[:, None]) * pairs  # δ[m, k] = (1 − q_m) − (1 − q_k)
    totals = gaps.sum(-1, keepdim=True)  # Δ
    sound = (totals.abs() >= 1e-6) & (pairs.sum(-1, keepdim=True) >= 2)
    shares = torch.where(sound, gaps / totals, 0)
    return 1 - shares.sum(1) / pairs.sum(1).clamp_min(1)


def scale_gradient(x: Tensor, weights: Tensor) -> Tensor:
    """Exactly `x`, but the gradient that flows back through it is multiplied by `weights`."""
    fixed = x.detach()
    return torch.addcmul(fixed, x - fixed, weights)
