"""Hierarchical task-bottleneck interaction: the tasks meet through ever fewer shared tokens."""

import torch
from torch import Tensor, nn

from affectflow.models.delta.settings import HtbiSettings
from affectflow.models.transformer import Attention, Update


class HTBI(nn.Module):
    def __init__(self, tasks: int, dim: int, dropout: float, settings: HtbiSettings) -> None:
        super().__init__()
        self.bottleneck = nn.Parameter(torch.randn(settings.tokens, dim))
        self.layers = nn.ModuleList(
            Layer(tasks, dim, settings.heads, dropout) for _ in range(settings.layers)
        )

    def forward(self, tokens: Tensor, present: Tensor) -> Tensor:
        """`tokens` is (T, N, M, d), as is the result. `present` is (N, M)."""
        tasks, count = tokens.shape[:2]
        # An utterance with no modality reads its empty tokens, so that no softmax is empty.
        mask = (present | ~present.any(1, keepdim=True)).repeat(tasks, 1)[:, None, None]
        z, u = self.bottleneck.repeat(1, count, 1), tokens.flatten(1, 2)
        for layer in self.layers:
            z, u = layer(z, u, count, mask)
        return u.view(tokens.shape)


class Layer(nn.Module):
    def __init__(self, tasks: int, dim: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.encode = Attention(1, dim, heads, dropout)
        self.encoded = Update(1, dim, 4 * dim, dropout, residual_dropout=dropout)
        self.gather = Attention(tasks, dim, heads, dropout)
        self.gathered = Update(1, dim, 4 * dim, dropout, residual_dropout=0)
        self.share = Attention(tasks, dim, heads, dropout)
        self.shared = Update(tasks, dim, 4 * dim, dropout, residual_dropout=0)

    def forward(self, z: Tensor, u: Tensor, count: int, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The bottleneck `z` is (1, N·K, d) and comes back halved. `u` is (T, N·M, d)."""
        tasks, _, dim = u.shape
        # Only the first half of the encoder's output is kept, so only that half is computed.
        kept = max(z.shape[1] // count // 2, 1)
        half = z.view(count, -1, dim)[:, :kept].reshape(1, -1, dim)
        z = self.encoded(half, self.encode(half, z, count))
        read = self.gather(z.expand(tasks, -1, -1), u, count, mask)
        z = self.gathered(z, read.sum(0, keepdim=True))
        return z, self.shared(u, self.share(u, z.expand(tasks, -1, -1), count))
