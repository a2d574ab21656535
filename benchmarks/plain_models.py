"""OD-PFA and DELTA as the field usually writes them: padded, with PyTorch's stock layers.

Each has the parameters, inputs and mathematics of the model that it subclasses, so it serves as
the baseline for speed and as the reference in tests.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from affectflow.models.base import Batch, Labels, Output
from affectflow.models.delta import DELTA
from affectflow.models.delta.dfd import DFD
from affectflow.models.delta.encoders import WINDOWS, PooledLSTM, TextCNN
from affectflow.models.delta.htbi import Layer
from affectflow.models.dialoguernn import DialogueRNN
from affectflow.models.layers import Dropout, StackedLinear, StackedNorm
from affectflow.models.odpfa import ODPFA, Parts
from affectflow.models.transformer import Attention, DialogueTransformer, Update, add_positions


def pad(rows: Tensor, lengths: Tensor) -> Tensor:
    return pad_sequence(list(rows.split(lengths.tolist())), batch_first=True)


def unstack(layer: StackedLinear) -> list[tuple[Tensor, Tensor]]:
    """The weight and bias of each stacked layer, in nn.Linear's layout."""
    return [(w.T, b) for w, b in zip(layer.weight, layer.bias.squeeze(1), strict=True)]


def attend(
    attention: Attention, xs: list[Tensor], memories: list[Tensor], ignored: Tensor | list | None
) -> list[Tensor]:
    """nn.MultiheadAttention on each (B, length, d) stream in turn."""
    results = []
    layers = (unstack(layer) for layer in (attention.query, attention.key_value, attention.out))
    for s, (q, kv, out) in enumerate(zip(*layers, strict=True)):
        x, memory = xs[s].transpose(0, 1), memories[s].transpose(0, 1)
        mixed, _ = F.multi_head_attention_forward(
            x, memory, memory, x.shape[-1], attention.heads,
            torch.cat([q[0], kv[0]]), torch.cat([q[1], kv[1]]), None, None, False,
            attention.dropout, *out, attention.training,
            key_padding_mask=None if ignored is None else ignored[s], need_weights=False,
        )  # fmt: skip
        results.append(mixed.transpose(0, 1))
    return results


def update(block: Update, xs: list[Tensor], attended: list[Tensor]) -> list[Tensor]:
    def norm(layer: StackedNorm, s: int, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], layer.weight[s, 0], layer.bias[s, 0])

    results = []
    for s, (up, down) in enumerate(zip(unstack(block.up), unstack(block.down), strict=True)):
        y = norm(block.first_norm, s, xs[s] + block.residual_dropout(attended[s]))
        fed = F.linear(block.dropout(F.linear(y, *up).relu()), *down)
        results.append(norm(block.second_norm, s, y + block.residual_dropout(fed)))
    return results


def literal_dialoguernn(rnn: DialogueRNN, xs: list[Tensor], speakers: Tensor, real: Tensor) -> list:
    """Each of `xs` is (B, U, d); `speakers` and `real` are (B, U). One stream after another."""
    turn, hidden = unstack(rnn.from_turn), unstack(rnn.hidden)
    cells = [
        (torch.cat([w_u, w_state.T], 1), w_h, b_u, b_h)
        for (w_u, b_u), w_state, (w_h, b_h) in zip(turn, rnn.from_state, hidden, strict=True)
    ]
    emotion = zip(unstack(rnn.emotion_input), unstack(rnn.emotion_hidden), strict=True)
    cells += [(w_i, w_h, b_i, b_h) for (w_i, b_i), (w_h, b_h) in emotion]
    streams, each = len(rnn.score), torch.arange(len(real), device=real.device)
    places = torch.arange(real.shape[1], device=real.device).expand_as(real)
    reverse = torch.where(real, real.sum(1, keepdim=True) - 1 - places, places)
    slots = F.one_hot(speakers).bool()

    outputs = []
    for s, w in enumerate(rnn.score):
        order = each[:, None], (reverse if s % rnn.directions else places)
        u, who, speaking = xs[s // rnn.directions][order], speakers[order], slots[order]
        cell_g, cell_p, cell_e = cells[s::streams]
        g = c = e = torch.zeros_like(u[:, 0])
        q = g[:, None].repeat(1, slots.shape[2], 1)  # (B, speakers, d)
        history, emotions = [], []
        for i in range(u.shape[1]):
            if history:
                past = torch.stack(history, 1)
                c = (F.linear(past, w).softmax(1).mT @ past)[:, 0]
            g = torch.gru_cell(torch.cat([u[:, i], q[each, who[:, i]]], 1), g, *cell_g)
            history.append(g)
            inputs = torch.cat([u[:, i], c], 1).repeat_interleave(q.shape[1], 0)
            updated = torch.gru_cell(inputs, q.flatten(0, 1), *cell_p).view_as(q)
            q = torch.where(speaking[:, i, :, None], updated, q)
            e = torch.gru_cell(q[each, who[:, i]], e, *cell_e)
            emotions.append(e)
        outputs.append(torch.stack(emotions, 1)[order])
    if rnn.directions == 2:
        pairs = zip(outputs[::2], outputs[1::2], unstack(rnn.merge), strict=True)
        outputs = [F.linear(torch.cat([ahead, back], -1), *merge) for ahead, back, merge in pairs]
    return [e.relu() for e in outputs]


def padded_transformer(transformer: DialogueTransformer, xs: list[Tensor], present: Tensor) -> list:
    ignored = ~present & present.any(-1, keepdim=True)
    for attention, block in zip(transformer.attentions, transformer.updates, strict=True):
        xs = update(block, xs, attend(attention, xs, xs, ignored))
    return xs


def use_stock_dropout(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, Dropout):
            module.__class__ = nn.Dropout


class PlainODPFA(ODPFA):
    """Everything is computed on the grid of B dialogues by the longest dialogue's U turns."""

    def __init__(self, *args, **kwargs) -> None:
        super().__init__(*args, **kwargs)
        use_stock_dropout(self)

    def forward(self, batch: Batch) -> Output:
        return Output(self._on_grid(batch)[0])

    def loss(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        logits, parts = self._on_grid(batch)
        task = self.task_loss(logits, labels)
        terms = {name: values.sum() / len(batch) for name, values in self.penalties(parts).items()}
        weighted = (getattr(self.settings, name) * term for name, term in terms.items())
        return {"loss": sum(weighted, task), "task": task, **terms}

    def _on_grid(self, batch: Batch) -> tuple[dict[str, Tensor], Parts]:
        turns, device = batch.dialogues, batch.device
        real = (torch.arange(int(turns.max())) < turns[:, None]).to(device)
        present = torch.stack([pad(batch.lengths[m] > 0, turns) for m in self.widths]).to(device)
        x = {
            m: layer(pad(batch.spread(m, batch.features[m]), turns)) * has[..., None]
            for (m, layer), has in zip(self.inputs.items(), present, strict=True)
        }
        if self.recurrent:
            speakers = pad(batch.speakers, turns).to(device)
            states = literal_dialoguernn(self.rnn, [x[m] for m in self.recurrent], speakers, real)
            x.update(zip(self.recurrent, states, strict=True))
        parts = self.disentangle(torch.stack(list(x.values())).flatten(1, 2), present.flatten(1))
        z = parts.h if self.settings.projection else parts.s
        if self.settings.positions:
            z = add_positions(z, torch.full_like(turns, real.shape[1]))
        z = padded_transformer(self.transformer, list(z.unflatten(1, real.shape)), present)
        z = [(rows * has[..., None]).flatten(0, 1) for rows, has in zip(z, present, strict=True)]
        fused = torch.cat([*parts.p, *z], 1)
        heads = zip(self.tasks, self.heads, strict=True)
        return {name: head(fused)[real.flatten()] for name, head in heads}, parts


class PaddedTextCNN(TextCNN):
    def forward(self, rows: Tensor, lengths: Tensor) -> Tensor:
        x = pad(rows, lengths).mT
        x = F.pad(x, (0, max(max(WINDOWS) - x.shape[2], 0)))
        peaks = []
        for w, layer in zip(WINDOWS, self.convolutions, strict=True):
            maps = F.conv1d(x, layer.weight.unflatten(1, (w, -1)).mT, layer.bias).relu()
            valid = torch.arange(maps.shape[2]) <= (lengths[:, None] - w).clamp_min(0)
            peaks.append((maps * valid[:, None].to(x.device)).max(2).values)
        return self.out(self.dropout(torch.cat(peaks, 1))).relu()


class PaddedLSTM(PooledLSTM):
    def forward(self, rows: Tensor, lengths: Tensor) -> Tensor:
        states, _ = self.lstm(pad_sequence(list(rows.split(lengths.tolist()))))
        padding = (torch.arange(len(states))[:, None] >= lengths).to(rows.device)
        return states.masked_fill(padding[..., None], -torch.inf).max(0).values


class ListedTriplets(DFD):
    def every_triplet(self, cosines: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        hinges = (self.settings.margin + cosines[:, None] - cosines[:, :, None]).relu()
        triplets = positive[:, :, None] & negative[:, None]
        return (hinges * triplets).sum() / triplets.sum().clamp_min(1)


class TaskByTaskLayer(Layer):
    def forward(self, z: Tensor, u: Tensor, count: int, mask: Tensor) -> tuple[Tensor, Tensor]:
        zs, us = list(z.unflatten(1, (count, -1))), list(u.unflatten(1, (count, -1)))
        (z,) = update(self.encoded, zs, attend(self.encode, zs, zs, None))
        z = z[:, : max(z.shape[1] // 2, 1)]
        read = attend(self.gather, [z] * len(us), us, ~mask.view(len(us), count, -1))
        (z,) = update(self.gathered, [z], [sum(read)])
        us = update(self.shared, us, attend(self.share, us, [z] * len(us), None))
        return z.flatten(0, 1)[None], torch.stack(us).flatten(1, 2)


class PlainDELTA(DELTA):
    """Sequences are padded to the batch's longest, and HTBI takes one task at a time."""

    def __init__(self, *args, **kwargs) -> None:
        super().__init__(*args, **kwargs)
        use_stock_dropout(self)
        plain = {
            TextCNN: PaddedTextCNN,
            PooledLSTM: PaddedLSTM,
            DFD: ListedTriplets,
            Layer: TaskByTaskLayer,
        }
        for module in self.modules():
            module.__class__ = plain.get(type(module), type(module))
