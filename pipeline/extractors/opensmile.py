"""OpenSMILE's functionals: one vector of acoustic statistics per utterance."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import opensmile

from affectflow.pipeline.extractors.base import Extractor
from affectflow.pipeline.extractors.settings import ExtractorSettings
from affectflow.pipeline.items import SAMPLE_RATE, Value

FeatureSet = Literal["ComParE_2016", "eGeMAPSv02", "GeMAPSv01b", "emobase"]

SHORTEST = SAMPLE_RATE // 10  # shorter sound gives NaN


class OpensmileSettings(ExtractorSettings):
    modality: Literal["audio"] = "audio"
    feature_set: FeatureSet = "ComParE_2016"  # 6,373 values; or eGeMAPSv02, GeMAPSv01b, emobase

    def without_effect(self) -> Iterator[tuple[str, str]]:
        for key in filter(self.changed, ("weights", "revision")):
            yield key, "OpenSMILE has no weights. Remove it, and choose a `feature_set`"


class OpenSmile(Extractor):
    Settings = OpensmileSettings
    needs_gpu = False
    follows_precision = False

    def load(self, weights: None) -> None:
        feature_set = opensmile.FeatureSet[self.settings.feature_set]
        self.smile = opensmile.Smile(feature_set, opensmile.FeatureLevel.Functionals)

    def encode(self, inputs: list[np.ndarray]) -> list[Value]:
        return [self.describe(sound) for sound in inputs]

    def describe(self, sound: np.ndarray) -> Value:
        padding = max(0, SHORTEST - len(sound))
        values = self.smile(np.pad(sound, (0, padding)), SAMPLE_RATE)
        return Value(values.reshape(-1), ("padded",) if padding else ())
