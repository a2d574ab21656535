"""VisExtNet: a backbone's features of each face, averaged within a frame and then over frames."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image
from pydantic import Field

from affectflow.pipeline.extractors.backbones import load_backbone
from affectflow.pipeline.extractors.base import Extractor
from affectflow.pipeline.extractors.batching import Batcher
from affectflow.pipeline.extractors.settings import FaceSettings


class VisextnetSettings(FaceSettings):
    modality: Literal["video"] = "video"
    architecture: str | None = None  # timm's name for the network in a bare checkpoint
    face_size: int | None = Field(160, ge=32, le=1024)  # pixels; null takes the backbone's own
    faces: Literal["all", "largest"] = "all"  # or largest: one face per frame

    def defaults(self, size: str, language: str) -> dict[str, Any]:
        return {"weights": "timm/resnet50.a1_in1k"}


class VisExtNet(Extractor):
    """One input is a clip's frames with the boxes that `FaceFinder` gave for them."""

    Settings = VisextnetSettings
    needs_faces = True
    concurrent = True

    def load(self, weights: Path) -> None:
        settings = self.settings
        self.backbone = load_backbone(
            weights, settings.architecture, settings.face_size, self.runtime
        )
        self.batcher = Batcher(16, self.runtime.device)

    def unread_setting(self) -> str | None:
        settings, size = self.settings, getattr(self.backbone, "size", None)
        if settings.changed("face_size") and settings.face_size not in (None, size):
            return "These weights have their own input size. Set `face_size` to null."
        if settings.architecture and not size:
            return "These weights are a transformers model. Set `architecture` to null."
        return None

    def encode(self, inputs: list[tuple[list[np.ndarray], np.ndarray]]) -> list[np.ndarray]:
        chosen = [self.choose(boxes) for _, boxes in inputs]
        faces = [
            Image.fromarray(frames[number][top:bottom, left:right])
            for (frames, _), boxes in zip(inputs, chosen, strict=True)
            for number, left, top, right, bottom in boxes
        ]
        vectors = np.stack(self.batcher.map(self.run, faces, [1] * len(faces)))
        per_clip = np.split(vectors, np.cumsum([len(boxes) for boxes in chosen])[:-1])
        return [
            np.mean([rows[boxes[:, 0] == n].mean(0) for n in np.unique(boxes[:, 0])], axis=0)
            for rows, boxes in zip(per_clip, chosen, strict=True)
        ]

    def choose(self, boxes: np.ndarray) -> np.ndarray:
        if self.settings.faces == "all":
            return boxes
        by_area = boxes[np.argsort(-(boxes[:, 3:] - boxes[:, 1:3]).prod(1), kind="stable")]
        return by_area[np.unique(by_area[:, 0], return_index=True)[1]]

    def run(self, faces: list[Image.Image]) -> np.ndarray:
        return self.backbone(faces).float().cpu().numpy()
