"""An extractor that gives the energy in frequency bands, for every 32 ms of sound."""

import numpy as np

from affectflow import Extractor, Missing

FRAME = 512  # samples at 16 kHz


class Bands(Extractor):
    sequence = True

    def encode(self, inputs: list[np.ndarray]) -> list[np.ndarray | Missing]:
        return [self.bands(sound) for sound in inputs]

    def bands(self, sound: np.ndarray) -> np.ndarray | Missing:
        if len(sound) < FRAME:
            return Missing("shorter than one frame")
        frames = sound[: len(sound) // FRAME * FRAME].reshape(-1, FRAME)
        power = np.abs(np.fft.rfft(frames * np.hanning(FRAME))) ** 2
        bands = np.array_split(power, self.settings["count"], axis=1)
        return np.log(np.stack([band.mean(1) for band in bands], axis=1) + 1e-8)
