"""Disentangled feature denoising: common and specific features, and the four losses on them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from affectflow.models.delta.settings import DfdSettings
from affectflow.models.layers import at_least_fp32, each, masked_mean, without_autocast


class DFD(nn.Module):
    def __init__(self, count: int, dim: int, settings: DfdSettings) -> None:
        super().__init__()
        self.settings = settings
        self.common = nn.Linear(dim, dim)
        self.specific = nn.ModuleList(nn.Linear(dim, dim) for _ in range(count))
        self.rebuild = nn.ModuleList(nn.Linear(2 * dim, dim) for _ in range(count))

    def forward(self, e: Tensor) -> tuple[Tensor, Tensor]:
        """The common and the specific part of `e`. All three are (M, N, d)."""
        return at_least_fp32(self.common(e)), at_least_fp32(each(self.specific, e))

    def losses(
        self, e: Tensor, c: Tensor, s: Tensor, present: Tensor, members: Tensor
    ) -> dict[str, Tensor]:
        """The four terms, and "dfd", their weighted sum.

        Args:
            present: (M, N) bool.
            members: (N, C) ones at each utterance's labels; all zeros without any.
        """
        settings = self.settings
        r = each(self.rebuild, torch.cat([c, s], -1))
        unit = F.normalize(c, dim=-1)
        errors = [
            (unit * F.normalize(s, dim=-1)).sum(-1).square(),
            (r - e).square().mean(-1),
            (each(self.specific, r) - s).square().mean(-1),
        ]
        orth, rec, cyc = masked_mean(torch.stack(errors), present).sum(1)
        with without_autocast(e.device):
            tri = self.triplet(unit, present & members.any(1), members @ members.T > 0)
        total = settings.orth * orth + settings.rec * rec + settings.cyc * cyc + settings.tri * tri
        return {"dfd": settings.weight * total, "orth": orth, "rec": rec, "cyc": cyc, "tri": tri}

    def triplet(self, unit: Tensor, usable: Tensor, alike: Tensor) -> Tensor:
        """`unit` is (M, N, d), `usable` (M, N), and `alike` (N, N), True for a shared label."""
        pooled = self.settings.triplet == "all"
        if pooled:
            alike = alike.repeat(len(unit), len(unit))
            unit, usable = unit.flatten(0, 1), usable.flatten()
        itself = torch.eye(len(alike), dtype=torch.bool, device=alike.device)
        pairs = usable[..., None] & usable[..., None, :] & ~itself
        cosines, positive, negative = unit @ unit.mT, pairs & alike, pairs & ~alike
        if pooled:
            return self.every_triplet(cosines, positive, negative)
        gaps = masked_mean(cosines, negative) - masked_mean(cosines, positive)
        return masked_mean((self.settings.margin + gaps).relu(), usable).sum()

    def every_triplet(self, cosines: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        """The mean of max(0, margin + cos(x, n) − cos(x, p)), without listing the triplets.

        In an anchor's sorted row, a negative is added once for each positive below it, and a
        positive is subtracted once for each negative above it.
        """
        values, order = torch.where(negative, cosines + self.settings.margin, cosines).sort(1)
        positive, negative = positive.gather(1, order), negative.gather(1, order)
        positives, negatives = positive.cumsum(1), negative.cumsum(1)
        times = negative * positives - positive * (negatives[:, -1:] - negatives)
        return (values * times).sum() / (positives[:, -1] * negatives[:, -1]).sum().clamp_min(1)
