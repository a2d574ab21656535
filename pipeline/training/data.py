"""Standardised features, and the batches that a model reads from them."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from affectflow.models.base import Batch

MEMORY_BYTES = 2**30  # a modality larger than this streams from disk


def as_rows(features: np.ndarray, sequences: bool) -> np.ndarray:
    """(steps, width) for a model that reads sequences, and their (1, width) mean otherwise."""
    rows = np.atleast_2d(features)
    return rows if sequences or len(rows) == 1 else rows.mean(0, np.float32, keepdims=True)


class Column:
    """One modality's fp16 rows for every utterance, end to end."""

    def __init__(
        self, arrays: Iterable[Tensor], lengths: Sequence[int], width: int, scratch: Path | None
    ) -> None:
        """`arrays` has an item for each length above 0. Without `scratch`, all stay in memory."""
        self.width = width
        self.lengths = torch.tensor(lengths, dtype=torch.long)
        self.starts = self.lengths.cumsum(0) - self.lengths
        self.bytes = 2 * width * sum(lengths)
        self.rows: Tensor | None = None
        if scratch and self.bytes > MEMORY_BYTES:
            self.file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115 - lives with the column
            self.file.writelines(array.numpy().data for array in arrays)
            self.file.flush()
        else:
            self.rows = torch.empty(sum(lengths), width, dtype=torch.half)
            for start, array in zip(self.starts[self.lengths > 0].tolist(), arrays, strict=True):
                self.rows[start : start + len(array)] = array

    def move(self, device: torch.device) -> None:
        """Keep the rows on a GPU that has room for them."""
        if device.type == "cuda" and self.rows is not None:
            room = torch.cuda.mem_get_info(device)[0] // 4
            self.rows = self.rows.to(device if self.bytes < room else "cpu")

    def gather(self, index: Tensor) -> Tensor:
        starts, lengths = self.starts[index], self.lengths[index]
        if self.rows is not None:
            shift = (starts - (lengths.cumsum(0) - lengths)).repeat_interleave(lengths)
            rows = shift + torch.arange(len(shift))
            return self.rows.index_select(0, rows.to(self.rows.device, non_blocking=True))
        result = torch.empty(int(lengths.sum()), self.width, dtype=torch.half)
        for start, part in zip(starts.tolist(), result.split(lengths.tolist()), strict=True):
            if len(part):
                os.preadv(self.file.fileno(), [part.numpy().data], 2 * self.width * start)
        return result


class Dataset:
    """Utterances in spoken order, dialogue after dialogue."""

    def __init__(
        self, columns: dict[str, Column], dialogues: Sequence[str], speakers: Sequence[str]
    ) -> None:
        self.columns, self.dialogues = columns, dialogues
        numbers: dict[str, dict[str, int]] = {}
        slots = []
        for dialogue, speaker in zip(dialogues, speakers, strict=True):
            seen = numbers.setdefault(dialogue, {})
            slots.append(seen.setdefault(speaker, len(seen)))
        self.speakers = torch.tensor(slots, dtype=torch.long)
        self.has_input = (sum(column.lengths for column in columns.values()) > 0).numpy()  # type: ignore[union-attr]

    def units(self, rows: Iterable[int], context: bool) -> list[list[int]]:
        """What a batch is made of: whole dialogues, or single utterances that have some input."""
        if context:
            return [list(unit) for _, unit in groupby(rows, self.dialogues.__getitem__)]
        return [[row] for row in rows if self.has_input[row]]

    def batch(
        self, units: list[list[int]], device: torch.device, dtype: torch.dtype
    ) -> tuple[Batch, Tensor]:
        """The batch, and the row of each of its utterances."""
        index = torch.tensor([row for unit in units for row in unit])
        sizes = torch.tensor([len(unit) for unit in units])
        batch = Batch(
            features={
                modality: column.gather(index).to(device, non_blocking=True).to(dtype)
                for modality, column in self.columns.items()
            },
            lengths={modality: column.lengths[index] for modality, column in self.columns.items()},
            dialogues=sizes,
            speakers=self.speakers[index] * (sizes > 1).repeat_interleave(sizes),
        )
        return batch, index
