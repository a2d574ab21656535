"""OpenSMILE's functionals: one vector of acoustic statistics per utterance."""

import numpy as np
import opensmile

from affectflow.pipeline.extractors.base import Extractor
from affectflow.pipeline.items import SAMPLE_RATE, Value

SHORTEST = SAMPLE_RATE // 10  # shorter sound gives NaN


class OpenSmile(Extractor):
    def load(self, weights: None) -> None:
        feature_set = opensmile.FeatureSet[self.settings.feature_set]
        self.smile = opensmile.Smile(feature_set, opensmile.FeatureLevel.Functionals)

    def encode(self, inputs: list[np.ndarray]) -> list[Value]:
        return [self.describe(sound) for sound in inputs]

    def describe(self, sound: np.ndarray) -> Value:
        padding = max(0, SHORTEST - len(sound))
        values = self.smile(np.pad(sound, (0, padding)), SAMPLE_RATE)
        return Value(values.reshape(-1), ("padded",) if padding else ())
