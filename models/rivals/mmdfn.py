"""MM-DFN (Hu et al., ICASSP 2022): MMGCN's graph, with a gated memory from layer to layer.

1. z_m = Linear(x_m), n_t = BiGRU(z_t) + w_t P(z_t), and n_m = z_m + w_m P(z_m) for the others,
   where P is one BiGRU over each speaker's own turns
2. From y = drop(h_0), in each layer: g = LSTMCell(y), then y = y + drop(ReLU(Conv_l(g)))
3. The loss is the mean of −w_y (1 − p_y)^γ ln p_y
"""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from affectflow.models.base import Batch, Labels, Task
from affectflow.models.layers import at_least_fp32, to_device, without_autocast
from affectflow.models.recurrent import BiGRU
from affectflow.models.rivals.mmgcn import DeepGraph
from affectflow.models.rivals.parts import projected
from affectflow.models.rivals.settings import DeepGraphRival
from affectflow.models.settings import Section, Share


class SpeakerWeights(Section):
    text: NonNegativeFloat = 1.5  # how much of its speaker's own context a node gets
    audio: NonNegativeFloat = 0.5
    video: NonNegativeFloat = 0.5


class MmdfnSettings(DeepGraphRival):
    lr: PositiveFloat = 5e-4
    weight_decay: NonNegativeFloat = 1e-4

    layers: PositiveInt = 16
    alpha: Share = 0.2
    speaker_weights: SpeakerWeights = SpeakerWeights()
    gamma: NonNegativeFloat = 0.5  # the focal loss's exponent; 0 gives cross-entropy


class MMDFN(DeepGraph):
    Settings = MmdfnSettings

    def __init__(
        self, widths: dict[str, int], tasks: dict[str, Task], settings: MmdfnSettings | None = None
    ) -> None:
        self.settings = settings = settings or MmdfnSettings()
        super().__init__(widths, tasks, settings)
        d = settings.width
        self.shares = {m: w for m, w in settings.speaker_weights if w and m in widths}
        if "text" in widths:
            self.rnn = BiGRU(2 * d, d, 2, settings.dropout)
        if self.shares:
            self.speaker_rnn = BiGRU(2 * d, d, 2, settings.dropout)
        self.cell = nn.LSTMCell(d, d)

    def nodes(self, batch: Batch) -> Tensor:
        z = dict(zip(self.widths, projected(batch, self.inputs), strict=True))  # (1)
        n = z | {"text": self.rnn(z["text"], batch.dialogues)} if "text" in z else dict(z)
        if self.shares:
            own = self.by_speaker(torch.stack([z[m] for m in self.shares]), batch)
            n |= {m: n[m] + w * p for (m, w), p in zip(self.shares.items(), own, strict=True)}
        return torch.stack(list(n.values()))

    def by_speaker(self, z: Tensor, batch: Batch) -> Tensor:
        """P, for all the modalities of (M, N, 2d) in one call."""
        person = torch.repeat_interleave(batch.dialogues) * len(batch) + batch.speakers
        person, order = person.sort(stable=True)
        turns = person.unique_consecutive(return_counts=True)[1]
        there, back = to_device(torch.stack([order, order.argsort()]), z.device)
        states = self.speaker_rnn(z.index_select(1, there).flatten(0, 1), turns.repeat(len(z)))
        return states.view(z.shape).index_select(1, back)

    def deepen(self, h0: Tensor, graph: Tensor) -> Tensor:
        y = at_least_fp32(self.dropout(h0)).flatten(0, 1)
        g = memory = torch.zeros_like(y)
        for convolution in self.convolutions:  # (2)
            with without_autocast(y.device):
                g, memory = self.cell(y, (g, memory))
            y = y + self.dropout(convolution(g.view_as(h0), h0, graph).relu()).flatten(0, 1)
        return y.view_as(h0)

    def task_loss(self, logits: dict[str, Tensor], labels: Labels) -> Tensor:
        gamma = self.settings.gamma
        terms = [focal(task, logits[n], labels[n], gamma) for n, task in self.tasks.items()]
        return torch.stack(terms).sum()


def focal(task: Task, logits: Tensor, labels: Tensor, gamma: float) -> Tensor:
    """(3), with no gradient through its first factors. Other labels than indices keep `loss`."""
    if task.continuous or labels.ndim == 2:
        return task.loss(logits, labels)
    logits = at_least_fp32(logits)
    p = logits.detach().softmax(1).gather(1, labels.clamp_min(0)[:, None])[:, 0]
    weights = task.weights_for(logits)
    terms = F.cross_entropy(
        logits, labels, weights, ignore_index=-1, reduction="none", label_smoothing=task.smoothing
    )
    return ((1 - p) ** gamma * terms).sum() / (labels >= 0).sum().clamp_min(1)
