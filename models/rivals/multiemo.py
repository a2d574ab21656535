"""MultiEMO (Shi and Huang, ACL 2023): each modality attends to the others in turn.

1. u_m = Linear(x_m), and for audio and video a DialogueRNN follows
2. From f_m = u_m, in each layer: f = LN(f + Attention(f, u_k)) for each other modality k, then
   f = LN(f + FFN(f))
3. z = Linear([every f_m]), and logits = Linear(ReLU(Linear(z)))
4. hgr = −Σ over pairs of (Σ_i f_mi · f_ki − ½ Σ_ij K_m[i, j] K_k[i, j]) / N², where K_m holds the
   covariances between utterances
5. swfc = −Σ_i w_(y_i) mean_j((1 − p_ij)^γ ln p_ij) / N over the other j with i's label, where
   p_ij = softmax_j(cos(z_i, z_j) / τ) and w_c ∝ count_c^(−α)
"""

from dataclasses import replace
from itertools import combinations
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from affectflow.models.base import Batch, Labels, Model, Output, Task
from affectflow.models.dialoguernn import DialogueRNN
from affectflow.models.layers import StackedNorm, masked_mean, without_autocast
from affectflow.models.rivals.attention import LinkedAttention, Links, feed_forward
from affectflow.models.rivals.parts import Heads, cosines, dense, projected, side_by_side, total
from affectflow.models.rivals.settings import DialogueRival
from affectflow.models.settings import Schedule, Share, WithHeads
from affectflow.models.slots import Slots


class MultiEmoSettings(WithHeads, DialogueRival):
    epochs: PositiveInt = 100
    batch_size: PositiveInt = 100
    lr: PositiveFloat = 1e-4
    weight_decay: NonNegativeFloat = 1e-5
    schedule: Schedule = "plateau"
    class_weights: Literal["none", "balanced"] = "balanced"  # they weigh swfc, not the task loss

    width: PositiveInt = 256  # the dimension d
    heads: PositiveInt = 4
    feedforward: PositiveInt = 1024
    layers: PositiveInt = 2
    hidden: PositiveInt = 512  # of the classifier
    reduction: PositiveInt = 512  # the dimension of the audio's first layer
    dropout: Share = 0.0
    bidirectional: bool = False  # DialogueRNN in both directions
    text_rnn: bool = False  # a DialogueRNN for text too
    ce: PositiveFloat = 0.4  # the first of three loss weights
    swfc: NonNegativeFloat = 0.3
    hgr: NonNegativeFloat = 0.3
    temperature: PositiveFloat = 1.4  # this and the next two are swfc's τ, γ and α
    gamma: NonNegativeFloat = 2.0
    alpha: NonNegativeFloat = 1.2


class MultiEMO(Model):
    """swfc reads the labels of the first task."""

    Settings = MultiEmoSettings
    context = True

    def __init__(
        self,
        widths: dict[str, int],
        tasks: dict[str, Task],
        settings: MultiEmoSettings | None = None,
    ) -> None:
        super().__init__(widths, {n: replace(task, weights=None) for n, task in tasks.items()})
        self.settings = settings = settings or MultiEmoSettings()
        self.first_task, d, count = next(iter(tasks.items())), settings.width, len(widths)
        self.inputs = nn.ModuleDict({m: _input(m, n, settings) for m, n in widths.items()})
        self.plain = int("text" in widths and not settings.text_rnn)  # text comes first
        if count > self.plain:
            self.rnn = DialogueRNN(count - self.plain, d, settings.bidirectional)
        self.layers = nn.ModuleList(Layer(count, settings) for _ in range(settings.layers))
        self.fuse = nn.Linear(count * d, d)
        self.classifier = dense(d, settings.hidden, dropout=settings.dropout)
        self.heads = Heads(settings.hidden, tasks)

    def forward(self, batch: Batch) -> Output:
        f = self.encode(batch, batch.presence(self.widths))
        return Output(self.heads(self.classifier(self.fuse(side_by_side(f)))))  # (3)

    def loss(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        settings, (name, task) = self.settings, self.first_task
        f = self.encode(batch, present := batch.presence(self.widths))
        z = self.fuse(side_by_side(f))
        ce = self.task_loss(self.heads(self.classifier(z)), labels)
        contrast = torch.zeros_like(ce)
        if not task.multilabel:
            rarity = task.weights_for(ce)
            w = ce.new_ones(task.discrete.classes) if rarity is None else rarity**settings.alpha
            y = task.discretise(labels[name])
            contrast = swfc(z, y, w / w.sum(), settings.temperature, settings.gamma)
        terms = {"swfc": (settings.swfc, contrast), "hgr": (settings.hgr, hgr(f, present))}
        return total(settings.ce * ce, **terms)

    def encode(self, batch: Batch, present: Tensor) -> Tensor:
        """f: (M, N, d), with zeros where absent."""
        u, count = projected(batch, self.inputs), len(present)
        if count > self.plain:
            states = self.rnn(u[self.plain :], batch.dialogues, batch.speakers)
            u = torch.cat([u[: self.plain], states])  # (1)
        slots = Slots(batch.dialogues, batch.device)
        f, readable = slots.cells(u), slots.together() & slots.grid(present)[:, :, None]
        memories = []
        for turn in range(count - 1):
            others = [turn + (turn >= m) for m in range(count)]  # what each m reads in this turn
            memory, mask = (torch.stack([x[k] for k in others]) for x in (f, readable))
            memories.append((memory, Links(mask)))
        for layer in self.layers:
            f = layer(f, memories)  # (2)
        return slots.rows(f) * present[..., None]


class Layer(nn.Module):
    """One layer of (2), for all M modalities."""

    def __init__(self, count: int, settings: MultiEmoSettings) -> None:
        super().__init__()
        d, dropout = settings.width, settings.dropout
        self.attentions = nn.ModuleList(
            LinkedAttention(count, d, settings.heads, dropout) for _ in range(count - 1)
        )
        self.norms = nn.ModuleList(StackedNorm(count, d) for _ in range(count - 1))
        self.feed = feed_forward(count, d, settings.feedforward, nn.ReLU(), dropout)
        self.last_norm = StackedNorm(count, d)

    def forward(self, f: Tensor, memories: list[tuple[Tensor, Links]]) -> Tensor:
        for attention, norm, memory in zip(self.attentions, self.norms, memories, strict=True):
            f = norm(f + attention(f, *memory))
        return self.last_norm(f + self.feed(f))


def hgr(f: Tensor, present: Tensor) -> Tensor:
    """(4), for (M, N, d) with zeros where absent. A pair counts the utterances that have both."""
    centred, loss = f - f.mean(-1, keepdim=True), f.new_zeros(())
    for m, k in combinations(range(len(f)), 2):
        with without_autocast(f.device):  # Σ_ij K_m K_k, from d² products in place of N²
            shared = (centred[m].T @ centred[k] / max(1, f.shape[-1] - 1)).square().sum()
        count = (present[m] & present[k]).sum().clamp_min(1)
        loss = loss - ((f[m] * f[k]).sum() - shared / 2) / count**2
    return loss


def swfc(z: Tensor, labels: Tensor, weights: Tensor, temperature: float, gamma: float) -> Tensor:
    """(5), among the labelled utterances."""
    known = labels >= 0
    others = known & ~torch.eye(len(z), dtype=torch.bool, device=z.device)
    log_p = (cosines(z, z) / temperature).masked_fill(~others, -1e4).log_softmax(1)
    focus = (1 - log_p.exp()).clamp_min(1e-12) ** gamma
    terms = masked_mean(focus * log_p, others & (labels[:, None] == labels))
    return -masked_mean(weights[labels] * terms, known)


def _input(modality: str, dim: int, settings: MultiEmoSettings) -> nn.Module:
    if modality != "audio":
        return nn.Linear(dim, settings.width)
    reduce = dense(dim, settings.reduction, dropout=settings.dropout)
    return nn.Sequential(reduce, nn.Linear(settings.reduction, settings.width))
