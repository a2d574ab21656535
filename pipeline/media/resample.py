"""Mono sound at any rate to the 16 kHz that extractors take."""

from collections.abc import Callable

import numpy as np

from affectflow.pipeline.errors import UserError
from affectflow.pipeline.items import SAMPLE_RATE
from affectflow.pipeline.media import watchdog

Resampler = Callable[[np.ndarray, int], np.ndarray]


def load_resampler(name: str) -> Resampler:
    """A function from float32 samples and their rate to float32 samples at 16 kHz."""
    if name == "librosa":
        return _librosa
    try:
        import torch
        from torchaudio.functional import resample
    except ImportError as error:
        raise UserError(
            f"`audio.resampler: torchaudio` needs torchaudio ({error}). Install it with "
            "`pip install 'affectflow[torchaudio]'`, or set `audio.resampler: librosa`."
        ) from error
    return lambda samples, rate: resample(torch.from_numpy(samples), rate, SAMPLE_RATE).numpy()


def _librosa(samples: np.ndarray, rate: int) -> np.ndarray:
    """Importing librosa takes seconds, so it waits for the first sound that is not at 16 kHz."""
    if rate == SAMPLE_RATE:
        return samples
    with watchdog.watch(0):  # the first import after an install compiles, which is no hang
        from librosa import resample
    return resample(samples, orig_sr=rate, target_sr=SAMPLE_RATE)
