"""Standardising features with the statistics of the train split."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

CLIP = 5.0


class Scaler(NamedTuple):
    mean: Tensor
    scale: Tensor  # one over the deviation; 0 for a constant column

    @classmethod
    def fit(cls, arrays: Iterable[np.ndarray]) -> Self | None:
        """One pass over (rows, width) arrays; None when there are none."""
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
