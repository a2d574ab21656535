"""Does a built-in extractor still give the features that a model was trained on?

Its card holds a summary of its features for one fixed input. After a change to its code or its
libraries, prediction computes that again: a refactoring passes, and a change of values does not.
Stored models depend on the inputs here, so they must never change.
"""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from affectflow.pipeline.extractors.base import Extractor
from affectflow.pipeline.extractors.card import ExtractorCard
from affectflow.pipeline.items import SAMPLE_RATE, Missing, Turn

PARTS = 32
TOLERANCE = {"fp32": 0.005, "bf16": 0.1}  # of the summary's norm; bf16 moves it by up to 0.03


def probe(extractor: Extractor, modality: str) -> list[float]:
    """Means over parts of the features. Their logarithm keeps the largest from hiding the rest."""
    item = extractor(fixed_inputs(modality, extractor.needs_faces))[-1]
    if isinstance(item, Missing):
        return []
    rows = np.arcsinh(np.atleast_2d(item.data).astype(float))
    parts = np.array_split(rows.mean(0), min(PARTS, rows.shape[1]))
    return [len(rows), *(float(f"{part.mean():.4g}") for part in parts)]


def is_unchanged(extractor: Extractor, card: ExtractorCard) -> bool:
    now, then = probe(extractor, card.modality), card.probe or []
    if len(now) != len(then) or now[:1] != then[:1]:
        return False
    used = extractor.runtime.precision if extractor.follows_precision else "fp32"
    tolerance = max(TOLERANCE[used], TOLERANCE[card.precision])
    return bool(np.linalg.norm(np.subtract(now, then)) <= tolerance * np.linalg.norm(then[1:]))


def fixed_inputs(modality: str, with_faces: bool) -> list[Any]:
    if modality == "text":
        return [
            Turn("d", "Ana", "Did it arrive?"),
            Turn("d", "Bo", "It did, at last… I’m so glad!"),
        ]
    if modality == "audio":
        time = np.arange(SAMPLE_RATE) / SAMPLE_RATE
        voice = sum(np.sin(k * (900 + 200 * time) * time) / k for k in range(1, 9))
        noise = np.random.RandomState(0).normal(0, 0.01, len(time))  # its stream is frozen
        return [(0.2 * voice * np.sin(9 * time) ** 2 + noise).astype(np.float32)]
    picture = np.array(Image.open(Path(__file__).with_name("probe.png")).convert("RGB"))
    frames = [picture, picture[:, ::-1].copy()]
    return [(frames, np.array([[0, 38, 26, 122, 138]])) if with_faces else frames]
