"""DELTA's stages in order: encoders, DFD, IGA, MDW, HTBI, and a head per task."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from affectflow.models.base import Batch, Labels, Model, Output, Task
from affectflow.models.delta.dfd import DFD
from affectflow.models.delta.encoders import PooledLSTM, TextCNN
from affectflow.models.delta.htbi import HTBI
from affectflow.models.delta.iga import IGA
from affectflow.models.delta.mdw import MDW
from affectflow.models.delta.settings import DeltaSettings
from affectflow.models.layers import Dropout, StackedLinear, at_least_fp32, select
from affectflow.models.transformer import Attention, Update, start_silent


class DELTA(Model):
    """The probes and the triplets read the labels of the first task."""

    Settings = DeltaSettings
    sequences = True

    def __init__(
        self, widths: dict[str, int], tasks: dict[str, Task], settings: DeltaSettings | None = None
    ) -> None:
        super().__init__(widths, tasks)
        self.settings = settings = settings or DeltaSettings.model_validate({})
        d, count, first = settings.width, len(widths), next(iter(tasks.values()))
        self.encoders = nn.ModuleDict({m: _encoder(m, widths[m], settings) for m in widths})
        self.norms = nn.ModuleDict({m: nn.LayerNorm(d) for m in widths})
        self.dfd = DFD(count, d, settings.dfd) if settings.dfd.enabled else None
        self.iga = IGA(count, d, first.discrete, settings.iga) if settings.iga.enabled else None
        self.mdw = MDW(count, d, len(tasks), settings.mdw)
        htbi = settings.htbi
        self.htbi = HTBI(len(tasks), d, settings.dropout, htbi) if htbi.enabled else None
        self.heads = nn.ModuleList(_head(count * d, task, settings) for task in tasks.values())
        if settings.init == "kaiming":
            self.apply(start_kaiming)
        else:
            # Kaiming weights saturate the softmax gate, which then keeps one random modality.
            for scorer in self.mdw.scorers:
                for parameter in [*scorer.parameters()][-2:]:
                    nn.init.zeros_(parameter)
        if settings.init == "transparent":
            self.apply(start_silent)
            for encoder in self.encoders.values():
                assert isinstance(encoder, TextCNN | PooledLSTM)
                encoder.start_transparent()

    def forward(self, batch: Batch) -> Output:
        h = self.encode(batch)
        if self.dfd:
            h = torch.add(*self.dfd(h))
        logits, weights = self.classify(h, batch.presence(self.widths))
        watched = {
            f"weight/{task}/{m}": select(weights[t, :, i].detach(), batch.lengths[m] > 0)
            for t, task in enumerate(self.tasks)
            for i, m in enumerate(self.widths)
        }
        return Output(logits, watched)

    def loss(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        h = e = self.encode(batch)
        present = batch.presence(self.widths)
        name, task = next(iter(self.tasks.items()))
        members, labelled = _members(task.discretise(labels[name]), task.discrete, e.dtype)
        terms: dict[str, Tensor] = {}
        extras = []
        if self.dfd:
            c, s = self.dfd(e)
            h = c + s
            terms |= self.dfd.losses(e, c, s, present, members)
            extras.append(terms["dfd"])
        if self.iga:
            h, logged = self.iga(h, present, members, labelled)
            terms |= logged
            extras.append(self.settings.iga.probe * terms["probe"])
        task_loss = self.task_loss(self.classify(h, present)[0], labels)
        return {"loss": sum(extras, task_loss), "task": task_loss, **terms}

    def encode(self, batch: Batch) -> Tensor:
        """e: (M, N, d), with zeros where a modality is absent."""
        e = []
        for m, encoder in self.encoders.items():
            rows, lengths = batch.features[m], batch.lengths[m]
            if len(rows):
                pooled = encoder(rows, lengths[lengths > 0])
            else:
                pooled = rows.new_zeros(0, self.settings.width)
            e.append(batch.spread(m, self.norms[m](at_least_fp32(pooled))))
        return torch.stack(e)

    def classify(self, h: Tensor, present: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """From `h` (M, N, d) and `present` (M, N): the logits, and MDW's weights (T, N, M)."""
        present = present.T.contiguous()
        mask = present[..., None]
        tokens, weights = self.mdw(h.transpose(0, 1) * mask, present)
        if self.htbi:
            mixed = self.htbi(tokens, present) * mask
            tokens = mixed + tokens if self.settings.htbi.skip else mixed
        streams = zip(self.tasks, self.heads, tokens.flatten(2), strict=True)
        return {name: head(stream) for name, head, stream in streams}, weights

    def paces(self) -> Iterable[tuple[nn.Module, float]]:
        return [(module, self.settings.fusion_pace) for module in (self.mdw, self.htbi) if module]

    def clip_groups(self) -> Iterable[Iterable[nn.Parameter]]:
        modules = [*self.encoders.values(), *self.norms.values(), *self.mdw.scorers, *self.heads]
        if self.dfd:
            modules += [self.dfd.common, *self.dfd.specific, *self.dfd.rebuild]
        if self.iga:
            modules += self.iga.probes
        if self.htbi:
            modules.append(self.htbi)
        return [list(module.parameters()) for module in modules]


def _members(labels: Tensor, task: Task, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """(N, C) ones at each utterance's labels, and (N,) True where it is labelled at all."""
    if task.multilabel:
        return (labels > 0).to(dtype), labels[:, 0] >= 0
    classes = torch.arange(task.classes, device=labels.device)
    return (labels[:, None] == classes).to(dtype), labels >= 0


def _encoder(modality: str, inputs: int, settings: DeltaSettings) -> nn.Module:
    if modality == "text":
        return TextCNN(inputs, settings.filters, settings.width, settings.text_dropout)
    return PooledLSTM(inputs, settings.width)


def _head(inputs: int, task: Task, settings: DeltaSettings) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, settings.hidden),
        nn.ReLU(),
        Dropout(settings.dropout),
        nn.Linear(settings.hidden, settings.hidden),
        nn.ReLU(),
        Dropout(settings.dropout),
        nn.Linear(settings.hidden, task.classes),
    )


def start_kaiming(module: nn.Module) -> None:
    """Kaiming normal weights and zero biases, except in LSTMs and attention's input layers."""
    stacked: list[StackedLinear] = []
    if isinstance(module, nn.Linear):
        nn.init.kaiming_normal_(module.weight)
        nn.init.zeros_(module.bias)
    elif isinstance(module, Attention):
        stacked = [module.out]
    elif isinstance(module, Update):
        stacked = [module.up, module.down]
    for layer in stacked:
        nn.init.normal_(layer.weight, std=(2 / layer.weight.shape[1]) ** 0.5)
        nn.init.zeros_(layer.bias)
