"""Sequence encoders. Each takes rows laid end to end and their lengths, none of them 0."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from affectflow.models.layers import (
    Dropout,
    positions,
    precise,
    recurrent_dtype,
    send,
    without_autocast,
)

WINDOWS = (2, 3, 4)

# Padded rows allowed in one LSTM call. A CPU pays for padding, and a GPU for calls.
CPU_PADDING, GPU_PADDING = 256, 65_536


class TextCNN(nn.Module):
    """Convolutions of widths 2, 3 and 4, ReLU, a maximum over windows, and a dense layer."""

    def __init__(self, inputs: int, filters: int, width: int, dropout: float) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(nn.Linear(w * inputs, filters) for w in WINDOWS)
        self.dropout = Dropout(dropout)
        self.out = nn.Linear(len(WINDOWS) * filters, width)

    def forward(self, rows: Tensor, lengths: Tensor) -> Tensor:
        count, inputs = rows.shape
        owner, place = torch.repeat_interleave(lengths), positions(lengths)
        left = (lengths[owner] - place)[:, None]  # rows from here to the end of the text
        offsets = torch.arange(max(WINDOWS))
        index = torch.where(offsets < left, torch.arange(count)[:, None] + offsets, count)
        # A text shorter than a window still has its first one, filled up with zeros.
        valid = (left >= torch.tensor(WINDOWS)) | (place == 0)[:, None]

        padded = F.pad(rows, (0, 0, 0, 1))
        windows = padded.index_select(0, send(index.flatten(), rows.device)).view(count, -1)
        pairs = zip(WINDOWS, self.convolutions, strict=True)
        maps = precise(torch.stack([layer(windows[:, : w * inputs]) for w, layer in pairs], 1))
        maps = (maps * send(valid, rows.device)[..., None]).flatten(1)
        # A maximum that starts from zero is also the ReLU.
        target = send(owner, rows.device)[:, None].expand_as(maps)
        peaks = maps.new_zeros(len(lengths), maps.shape[1]).scatter_reduce(0, target, maps, "amax")
        return self.out(self.dropout(peaks)).relu()


class PooledLSTM(nn.Module):
    """The maximum of an LSTM's states over each sequence's own steps."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, width)

    def forward(self, rows: Tensor, lengths: Tensor) -> Tensor:
        starts = lengths.cumsum(0) - lengths
        order = lengths.argsort(descending=True, stable=True)
        sizes = _group_sizes(lengths[order].tolist(), CPU_PADDING if rows.is_cpu else GPU_PADDING)
        dtype = recurrent_dtype(self.lstm.weight_ih_l0)
        weights = [weight.to(dtype) for weight in self.lstm.parameters()]
        peaks = []
        for group in order.split(sizes):
            steps = torch.arange(int(lengths[group[0]]))[:, None]
            # Padding repeats the last row. It comes after the real steps, so it changes none.
            index = starts[group] + torch.minimum(steps, lengths[group] - 1)  # (steps, group)
            x = rows.index_select(0, send(index.flatten(), rows.device)).to(dtype)
            states = self._states(x.view(*index.shape, -1), weights)
            padding = send(steps >= lengths[group], rows.device)[..., None]
            peaks.append(precise(states).masked_fill(padding, -torch.inf).max(0).values)
        return torch.cat(peaks).index_select(0, send(order.argsort(), rows.device))

    def _states(self, x: Tensor, weights: list[Tensor]) -> Tensor:
        """What `self.lstm(x)` gives, from weights that were cast once for all the groups."""
        zeros = x.new_zeros(1, x.shape[1], self.lstm.hidden_size)
        with without_autocast(x.device):
            return torch.lstm(
                x,
                (zeros, zeros),
                weights,
                has_biases=True,
                num_layers=1,
                dropout=0.0,
                train=torch.is_grad_enabled(),
                bidirectional=False,
                batch_first=False,
            )[0]


def _group_sizes(lengths: list[int], allowed: int) -> list[int]:
    """Cut falling lengths into groups that each need at most `allowed` rows of padding."""
    sizes, longest, padding = [0], lengths[0], 0
    for length in lengths:
        padding += longest - length
        if padding > allowed:
            sizes.append(0)
            longest, padding = length, 0
        sizes[-1] += 1
    return sizes
