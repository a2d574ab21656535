"""Labels are stored by name, and become arrays only here."""

from collections.abc import Sequence

import numpy as np


def encode(
    labels: Sequence[Sequence[str] | None], names: Sequence[str], multilabel: bool
) -> np.ndarray:
    """(N,) class indices, or (N, C) zeros and ones; -1 where an utterance has no label."""
    index = {name: i for i, name in enumerate(names)}
    if not multilabel:
        return np.array([index[row[0]] if row else -1 for row in labels], dtype=np.int64)
    result = np.full((len(labels), len(names)), -1, dtype=np.int64)
    for i, row in enumerate(labels):
        if row:
            result[i] = 0
            result[i, [index[name] for name in row]] = 1
    return result
