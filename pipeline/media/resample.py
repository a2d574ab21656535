"""Mono sound at any rate to the 16 kHz that extractors take."""

import math
from collections.abc import Callable

import numpy as np
import soxr

from affectflow.pipeline.errors import UserError
from affectflow.pipeline.items import SAMPLE_RATE

Resampler = Callable[[np.ndarray, int], np.ndarray]


def load_resampler(name: str) -> Resampler:
    """A function from float32 samples and their rate to float32 samples at 16 kHz."""
    if name == "librosa":
        return _like_librosa
    try:
        import torch
        from torchaudio.functional import resample
    except ImportError as error:
        raise UserError(
            f"`audio.resampler: torchaudio` needs torchaudio ({error}). Install it with "
            "`pip install 'affectflow[torchaudio]'`, or set `audio.resampler: librosa`."
        ) from error
    return lambda samples, rate: resample(torch.from_numpy(samples), rate, SAMPLE_RATE).numpy()


def _like_librosa(samples: np.ndarray, rate: int) -> np.ndarray:
    """What `librosa.resample` computes by default, without the seconds that its import takes."""
    if rate == SAMPLE_RATE:
        return samples
    length = math.ceil(len(samples) * (SAMPLE_RATE / rate))
    resampled = soxr.resample(samples, rate, SAMPLE_RATE, quality="soxr_hq")[:length]
    return np.pad(resampled, (0, length - len(resampled)))
