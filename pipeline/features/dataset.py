"""From stored features to the batches that a model reads, in training and in prediction."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from affectflow.models.base import Batch
from affectflow.pipeline.errors import UserError

CLIP = 5.0  # standard deviations
MEMORY_BYTES = 2**30  # a modality larger than this streams from disk

Features = Mapping[str, np.ndarray]  # one modality's, by utterance id


class InDialogue(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def dialogue(self) -> str: ...
    @property
    def speaker(self) -> str: ...


def as_rows(features: np.ndarray, sequences: bool) -> np.ndarray:
    """(steps, dimension) for a model that reads sequences, and one row, their mean, otherwise."""
    rows = np.atleast_2d(features)
    return rows if sequences or len(rows) == 1 else rows.mean(0, np.float32, keepdims=True)


class Scaler(NamedTuple):
    """Standardises features with the statistics of the train split."""

    mean: Tensor
    scale: Tensor  # one over the deviation; 0 for a constant column

    @classmethod
    def fit(cls, arrays: Iterable[np.ndarray]) -> Self | None:
        """One pass over (rows, dimension) arrays; None when there are none."""
        origin, count, total, squares = None, 0, torch.tensor(0.0), torch.tensor(0.0)
        for array in arrays:
            rows = torch.from_numpy(array).double()
            origin = rows[0].clone() if origin is None else origin
            rows -= origin  # keeps the sums small, and those of a constant column at zero
            count, total = count + len(rows), total + rows.sum(0)
            squares = squares + rows.square_().sum(0)
        if origin is None:
            return None
        mean = origin + total / count
        deviation = (squares / count - (total / count).square()).clamp_min(0).sqrt()
        varies = deviation > (1e-6 * mean.abs()).clamp_min(1e-30)
        return cls(mean.float(), torch.where(varies, 1 / deviation, 0).float())

    def __call__(self, rows: np.ndarray) -> Tensor:
        """fp16 is fine enough for values within five deviations, and halves the memory."""
        return (torch.from_numpy(rows) - self.mean).mul_(self.scale).clamp_(-CLIP, CLIP).half()


def fit_scaler(features: Features, train_ids: Iterable[str], sequences: bool) -> Scaler | None:
    return Scaler.fit(as_rows(features[id_], sequences) for id_ in train_ids if id_ in features)


def check_dimension(modality: str, id_: str, features: np.ndarray, scaler: Scaler) -> None:
    if np.atleast_2d(features).shape[1:] != scaler.mean.shape:
        raise UserError(
            f"The {modality} features of {id_} have {features.shape[-1]} dimensions, but the "
            f"model is trained on {len(scaler.mean)}. Make them all in the same way."
        )


class PackedRows:
    """One modality's standardised fp16 rows for every utterance, end to end."""

    def __init__(self, arrays: Iterable[Tensor], dimension: int, scratch: Path | None) -> None:
        """An absent modality has no rows. Without `scratch`, all rows stay in memory."""
        self.dimension, self.file = dimension, None
        held, lengths = bytearray(), []
        for array in arrays:
            lengths.append(len(array))
            held += array.numpy().tobytes()
            if self.file or (scratch and len(held) > MEMORY_BYTES):
                self.file = self.file or tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
                self.file.write(held)
                self.file.flush()
                held.clear()
        self.rows = torch.from_numpy(np.frombuffer(held, np.float16).reshape(-1, dimension))
        self.lengths = torch.tensor(lengths, dtype=torch.long)
        self.starts = self.lengths.cumsum(0) - self.lengths

    def move(self, device: torch.device) -> None:
        """Keep the rows on a GPU that has room for them."""
        if device.type == "cuda":
            room = torch.cuda.mem_get_info(device)[0] // 4
            self.rows = self.rows.to(device if self.rows.nbytes < room else "cpu")

    def gather(self, index: Tensor) -> Tensor:
        starts, lengths = self.starts[index], self.lengths[index]
        if not self.file:
            shift = (starts - (lengths.cumsum(0) - lengths)).repeat_interleave(lengths)
            rows = shift + torch.arange(len(shift))
            return self.rows.index_select(0, rows.to(self.rows.device, non_blocking=True))
        result = torch.empty(int(lengths.sum()), self.dimension, dtype=torch.half)
        for start, part in zip(starts.tolist(), result.split(lengths.tolist()), strict=True):
            if len(part):
                os.preadv(self.file.fileno(), [part.numpy().data], 2 * self.dimension * start)
        return result


class Dataset:
    """Utterances in spoken order, dialogue after dialogue. Each is known by its position."""

    def __init__(
        self,
        utterances: Sequence[InDialogue],
        features: Mapping[str, Features],
        scalers: Mapping[str, Scaler],
        sequences: bool,
        scratch: Path | None = None,
    ) -> None:
        """`features` and `scalers` are by modality. A modality without a scaler is left out."""

        def scaled(modality: str, id_: str) -> Tensor:
            if id_ not in features[modality]:
                return torch.empty(0)
            rows, scaler = as_rows(features[modality][id_], sequences), scalers[modality]
            check_dimension(modality, id_, rows, scaler)
            return scaler(rows)

        self.modalities = {
            m: PackedRows((scaled(m, u.id) for u in utterances), len(scaler.mean), scratch)
            for m, scaler in scalers.items()
        }
        self.dialogues = [u.dialogue for u in utterances]
        self.speakers = torch.tensor(speaker_numbers(utterances), dtype=torch.long)
        self.count_steps()

    def count_steps(self) -> None:
        lengths = [rows.lengths for rows in self.modalities.values()]
        self.steps = torch.stack(lengths).amax(0).numpy()  # of each utterance's longest modality
        self.has_input = self.steps > 0

    def without(self, hidden: Mapping[str, np.ndarray]) -> Self:
        """A view in which each modality is absent where `hidden` is True."""
        view = copy(self)
        view.modalities = {modality: copy(rows) for modality, rows in self.modalities.items()}
        for modality in hidden.keys() & self.modalities:
            rows = view.modalities[modality]
            rows.lengths = rows.lengths * torch.from_numpy(~hidden[modality])
        view.count_steps()
        return view

    def units(self, positions: Iterable[int], context: bool) -> list[list[int]]:
        """What a batch is made of: whole dialogues, or single utterances that have some input."""
        if context:
            return [list(unit) for _, unit in groupby(positions, self.dialogues.__getitem__)]
        return [[i] for i in positions if self.has_input[i]]

    def batch(
        self, units: list[list[int]], device: torch.device, dtype: torch.dtype
    ) -> tuple[Batch, Tensor]:
        """The batch, and the position of each of its utterances."""
        index = torch.tensor([i for unit in units for i in unit])
        sizes = torch.tensor([len(unit) for unit in units])
        batch = Batch(
            features={
                modality: rows.gather(index).to(device, non_blocking=True).to(dtype)
                for modality, rows in self.modalities.items()
            },
            lengths={modality: rows.lengths[index] for modality, rows in self.modalities.items()},
            dialogues=sizes,
            speakers=self.speakers[index] * (sizes > 1).repeat_interleave(sizes),
        )
        return batch, index


def speaker_numbers(utterances: Iterable[InDialogue]) -> list[int]:
    """Each utterance's speaker, numbered from 0 within its dialogue."""
    dialogues: dict[str, dict[str, int]] = {}
    speakers = ((dialogues.setdefault(u.dialogue, {}), u.speaker) for u in utterances)
    return [seen.setdefault(speaker, len(seen)) for seen, speaker in speakers]
