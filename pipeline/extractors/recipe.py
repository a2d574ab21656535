"""An extractor's recipe is the JSON that shards and trained models carry to build it again."""

from typing import Any

import numpy as np

from affectflow.pipeline import weights
from affectflow.pipeline.classes import load_class
from affectflow.pipeline.extractors.base import Extractor
from affectflow.pipeline.items import Item, Missing
from affectflow.pipeline.media.pictures import unpack
from affectflow.pipeline.runtime import Runtime
from affectflow.pipeline.settings.extractors import restore


def build(recipe: dict[str, Any], runtime: Runtime) -> Extractor:
    """`recipe` has the class as `code`, its `settings`, and a record of its `weights` or None."""
    settings = restore(recipe["code"], recipe["settings"])
    folder = weights.locate(recipe["weights"]) if recipe["weights"] else None
    return load_class(recipe["code"], Extractor)(settings, folder, runtime)


def as_input(modality: str, media: Item, faces: Item | None = None) -> Any:
    """Decoded media, and the faces found in it, in the form that `Extractor.encode` takes."""
    if isinstance(media, Missing):
        return media
    if isinstance(faces, Missing):
        return faces
    if modality == "audio":
        return media.data.astype(np.float32) / 32768
    frames = unpack(media.data)
    return frames if faces is None else (frames, faces.data)
