"""GraphSmile (Li, Wang and Zeng, IEEE TPAMI 2025): graphs between pairs of modalities, with
sentiment and its shifts as further tasks.

1. u_m = drop(LeakyReLU(Linear(x_m))), and text first passes a batch norm
2. For each pair (m, k), Â links each turn of m to the turns of k in its window, and is normalised
3. From y_0 = the pair's u: y_l = Â y_(l-1) W_l + b_l, s = y_0 + Σ_l drop(LeakyReLU(Linear(y_l)))
4. z is the mean of LeakyReLU(Linear(s)) over the turn's nodes, and logits = Linear(z)
5. sen is the cross-entropy of Linear(z) against the turn's polarity
6. shift is that of Linear([z_i ; z_j]) against whether their polarities differ, within each block
"""

from itertools import combinations
from typing import Self

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from affectflow.models.base import Batch, Labels, Model, Output, Task
from affectflow.models.layers import Dropout, StackedLinear, at_least_fp32, to_device
from affectflow.models.rivals.parts import BatchNorm, Heads, normalised, projected, total
from affectflow.models.rivals.settings import DialogueRival
from affectflow.models.settings import Section, Share
from affectflow.models.slots import Slots


class Polarity(Section):
    negative: list[str] = [  # class names; one that is in none of the three lists has no polarity
        *("anger", "angry", "contempt", "disgust", "disgusted", "fear", "fearful", "frustrated"),
        *("frustration", "mad", "negative", "sad", "sadness", "scared"),
    ]
    neutral: list[str] = ["calm", "neutral"]
    positive: list[str] = [
        *("excited", "excitement", "happiness", "happy", "joy", "joyful", "love", "peaceful"),
        *("positive", "powerful"),
    ]

    @model_validator(mode="after")
    def _check_apart(self) -> Self:
        seen: set[str] = set()
        for names in self.groups():
            if twice := seen & names:
                raise ValueError(f"`{min(twice)}` has two polarities. Keep it in one list")
            seen |= names
        return self

    def groups(self) -> list[set[str]]:
        return [{name.lower() for name in names} for _, names in self]


class GraphSmileSettings(DialogueRival):
    batch_size: PositiveInt = 16
    lr: PositiveFloat = 7e-5

    width: PositiveInt = 384  # the dimension d
    layers: PositiveInt = 5
    window: PositiveInt = 3  # a node is linked to so many turns on each side
    block: PositiveInt = 3  # shifts are learnt within blocks of so many turns
    dropout: Share = 0.2
    polarity: Polarity = Polarity()
    sen: NonNegativeFloat = 0.5  # this and the next are loss weights
    shift: NonNegativeFloat = 0.2


class GraphSmile(Model):
    """Polarities come from the labels of the first task."""

    Settings = GraphSmileSettings
    context = True

    def __init__(
        self,
        widths: dict[str, int],
        tasks: dict[str, Task],
        settings: GraphSmileSettings | None = None,
    ) -> None:
        super().__init__(widths, tasks)
        self.settings = settings = settings or GraphSmileSettings()
        d, self.dropout = settings.width, Dropout(settings.dropout)
        self.pairs = list(combinations(range(len(widths)), 2))
        self.inputs = nn.ModuleDict({m: nn.Linear(n, d) for m, n in widths.items()})
        if "text" in widths:
            self.inputs["text"] = nn.Sequential(BatchNorm(widths["text"]), self.inputs["text"])
        count, layers = len(self.pairs), range(settings.layers if self.pairs else 0)
        self.convolutions = nn.ModuleList(StackedLinear(count, d, d) for _ in layers)
        self.outputs = nn.ModuleList(StackedLinear(count, d, d) for _ in layers)
        self.fuse, self.heads = nn.Linear(d, d), Heads(d, tasks)
        self.sentiment, self.change = nn.Linear(d, 3), nn.Linear(2 * d, 2)

    def forward(self, batch: Batch) -> Output:
        return Output(self.heads(self.encode(batch, Slots(batch.dialogues, batch.device))))

    def loss(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        z = self.encode(batch, slots := Slots(batch.dialogues, batch.device))
        name, task = next(iter(self.tasks.items()))
        polarity = polarities(task.discrete, task.discretise(labels[name]), self.settings.polarity)
        return total(
            self.task_loss(self.heads(z), labels),
            sen=(self.settings.sen, Task(3).loss(self.sentiment(z), polarity)),  # (5)
            shift=(self.settings.shift, self.shifts(z, polarity, slots)),
        )

    def encode(self, batch: Batch, slots: Slots) -> Tensor:
        """z: (N, d)."""
        present = batch.presence(self.widths)
        s = self.dropout(F.leaky_relu(projected(batch, self.inputs)))  # (1)
        if self.pairs:
            s, present = (torch.stack([x[m] for p in self.pairs for m in p]) for x in (s, present))
            s = self.propagate(s, present, slots)
        nodes = F.leaky_relu(self.fuse(s)) * present[..., None]
        return nodes.sum(0) / present.sum(0).clamp_min(1)[:, None]  # (4)

    def propagate(self, u: Tensor, present: Tensor, slots: Slots) -> Tensor:
        """(3), for (2P, N, d): the two modalities of each of the P pairs in turn."""
        count, grid = len(self.pairs), slots.grid(present)
        linked = slots.within(self.settings.window) & grid[::2, ..., None] & grid[1::2, :, None]
        band = normalised(linked.to(self.fuse.weight.dtype)).to(u.dtype)  # (2)
        graph = torch.stack([band, band.mT], 1)  # (P, 2, G, T, T)
        y = slots.cells(u).view(count, -1, u.shape[-1])
        s = at_least_fp32(y)
        for convolution, output in zip(self.convolutions, self.outputs, strict=True):
            y = convolution(slots.mix(graph, y.unflatten(1, (2, -1)).flip(1)).flatten(1, 2))
            s = s + self.dropout(F.leaky_relu(output(y)))
        return slots.rows(s.view(len(u), -1, u.shape[-1]))

    def shifts(self, z: Tensor, polarity: Tensor, slots: Slots) -> Tensor:
        """(6). A linear layer on a pair is the sum of one on each member."""
        first, second = (slots.grid(F.linear(z, w).T) for w in self.change.weight.chunk(2, 1))
        logits = (first[..., None] + second[:, :, None]).flatten(1).T + self.change.bias
        polarity, block = slots.grid(polarity), slots.place // self.settings.block
        counted = slots.together() & (block[..., None] == block[:, None])
        counted = counted & (polarity[..., None] >= 0) & (polarity[:, None] >= 0)
        differ = torch.where(counted, polarity[..., None] != polarity[:, None], -1)
        return Task(2).loss(logits, differ.flatten())


def polarities(task: Task, labels: Tensor, named: Polarity) -> Tensor:
    """(N,) from 0 to 2, or -1 unless an utterance's labels have exactly one polarity among them."""
    groups, names = named.groups(), task.names or [""] * task.classes
    table = torch.tensor([[name.lower() in group for group in groups] for name in names])
    classes = torch.arange(task.classes, device=labels.device)
    members = labels > 0 if task.multilabel else labels[:, None] == classes
    found = (members[..., None] & to_device(table, labels.device)).any(1).long()  # (N, 3)
    return torch.where(found.sum(1) == 1, found.argmax(1), -1)
