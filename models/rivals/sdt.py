"""SDT (Ma et al., IEEE Transactions on Multimedia 2024): Transformers within and across
modalities, gated fusion, and self-distillation.

1. u_m = W_m x_m + the sinusoid of the turn's place + its speaker's embedding
2. For each ordered pair (m, k): q = drop(u_m), y = q + drop(Attention(q, drop(u_k))); u_k is q
   itself if k = m
3. o = y + drop(FFN(LN(y)))
4. o_mk = o ⊙ sigmoid(G_mk o)
5. h_m = Linear([o_mk for each k])
6. f = Σ_m softmax_m(W h_m) ⊙ h_m
7. logits = Linear(f), and logits_m = Linear(drop(ReLU(h_m)))
8. The loss is CE + Σ_m (CE_m + KL(softmax(logits / τ) ‖ softmax(logits_m / τ)))
"""

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from affectflow.models.base import Batch, Labels, Model, Output, Task
from affectflow.models.layers import (
    Dropout,
    StackedLinear,
    StackedNorm,
    at_least_fp32,
    masked_mean,
)
from affectflow.models.rivals.attention import LinkedAttention, Links, feed_forward
from affectflow.models.rivals.parts import Heads, capped_speakers, projected, total
from affectflow.models.rivals.settings import DialogueRival
from affectflow.models.settings import Share, WithHeads
from affectflow.models.slots import Slots
from affectflow.models.transformer import sinusoids


class SdtSettings(WithHeads, DialogueRival):
    batch_size: PositiveInt = 8
    lr: PositiveFloat = 5e-6
    weight_decay: NonNegativeFloat = 1e-5

    width: PositiveInt = 1024  # the dimension d
    heads: PositiveInt = 8
    speakers: PositiveInt = 9  # a dialogue's further speakers count as the last of these
    dropout: Share = 0.5
    learn_gates: bool = False  # false keeps each gate's matrix at the identity
    temperature: PositiveFloat = 8.0  # of the distillation


class SDT(Model):
    Settings = SdtSettings
    context = True

    def __init__(
        self, widths: dict[str, int], tasks: dict[str, Task], settings: SdtSettings | None = None
    ) -> None:
        super().__init__(widths, tasks)
        self.settings = settings = settings or SdtSettings()
        d, count, pairs = settings.width, len(widths), len(widths) ** 2
        self.inputs = nn.ModuleDict({m: nn.Linear(n, d, bias=False) for m, n in widths.items()})
        self.speaker = nn.Embedding(settings.speakers, d)
        self.attention = LinkedAttention(pairs, d, settings.heads, settings.dropout)
        self.norm = StackedNorm(pairs, d, eps=1e-6)
        self.feed = feed_forward(pairs, d, d, nn.GELU("tanh"), settings.dropout)
        self.gates = StackedLinear(pairs, d, d).weight if settings.learn_gates else None
        self.merge = StackedLinear(count, count * d, d)
        self.score = nn.Linear(d, d, bias=False) if count > 1 else nn.Identity()
        self.dropout = Dropout(settings.dropout)
        self.heads = Heads(d, tasks)
        self.students = nn.ModuleList(Heads(d, tasks) for _ in widths)

    def forward(self, batch: Batch) -> Output:
        present = batch.presence(self.widths)
        return Output(self.classify(self.encode(batch, present), present))

    def loss(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        h = self.encode(batch, present := batch.presence(self.widths))
        logits, ce, kl = self.classify(h, present), [], [h.new_zeros((), dtype=torch.float32)]
        for student, own, has in zip(self.students, self.dropout(h.relu()), present, strict=True):
            guesses = student(own)  # (7)
            known = {n: labels[n].t().where(has, t.unlabelled).t() for n, t in self.tasks.items()}
            ce.append(self.task_loss(guesses, known))
            for name in (name for name, task in self.tasks.items() if not task.multilabel):
                found = divergence(logits[name], guesses[name], self.settings.temperature)
                kl.append(masked_mean(found, has))
        students, distil = torch.stack(ce).sum(), torch.stack(kl).sum()
        return total(self.task_loss(logits, labels), students=(1, students), kl=(1, distil))  # (8)

    def encode(self, batch: Batch, present: Tensor) -> Tensor:
        """h: (M, N, d)."""
        slots, count, d = Slots(batch.dialogues, batch.device), len(present), self.settings.width
        speakers = self.speaker(capped_speakers(batch, self.settings.speakers))
        u = projected(batch, self.inputs) + speakers + sinusoids(batch.dialogues, speakers)  # (1)
        u = slots.cells(u).expand(count, -1, -1, -1)  # (M, M, cells, d), which holds u_k at [m, k]
        q = self.dropout(u.transpose(0, 1).flatten(0, 1))
        same = torch.eye(count, dtype=torch.bool, device=q.device).view(-1, 1, 1)
        keys = torch.where(same, q, self.dropout(u.flatten(0, 1)))
        links = Links(slots.together() & slots.grid(present).repeat(count, 1, 1)[:, :, None])
        y = slots.rows(q + self.dropout(self.attention(q, keys, links)))  # (2)
        o = y + self.dropout(self.feed(self.norm(y)))  # (3)
        o = o * (o if self.gates is None else o @ self.gates).sigmoid()  # (4)
        return self.merge(o.view(count, count, -1, d).transpose(1, 2).flatten(2))  # (5)

    def classify(self, h: Tensor, present: Tensor) -> dict[str, Tensor]:
        present, scores = present[..., None], self.score(h)
        weights = scores.masked_fill(~present, torch.finfo(scores.dtype).min).softmax(0)
        return self.heads((weights * present * h).sum(0))  # (6, 7)


def divergence(teacher: Tensor, student: Tensor, temperature: float) -> Tensor:
    """(N,) KL terms of (8). The teacher gets a gradient too."""
    p, q = ((at_least_fp32(x) / temperature).log_softmax(-1) for x in (teacher, student))
    return (p.exp() * (p - q)).sum(-1)
