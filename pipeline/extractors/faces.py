"""Where the faces are. The boxes are kept, so that another backbone does not detect again."""

from collections import defaultdict

import numpy as np
import torch

from affectflow.pipeline.extractors.base import Extractor
from affectflow.pipeline.extractors.batching import Batcher
from affectflow.pipeline.extractors.mtcnn import Cascade
from affectflow.pipeline.extractors.settings import FaceSettings
from affectflow.pipeline.items import Missing


class FaceFinder(Extractor):
    """Gives (faces, 5) whole numbers per clip: frame, left, top, right, bottom.

    It always computes in fp32, because a rounded score near a threshold gains or loses a face.
    """

    Settings = FaceSettings
    follows_precision = False
    sequence = True
    concurrent = True
    dtype = np.int32

    def load(self, weights: None) -> None:
        self.cascade = Cascade(self.settings.min_face).to(self.runtime.device).eval()
        self.batcher = Batcher(4 * 640 * 360, self.runtime.device)

    def encode(self, inputs: list[list[np.ndarray]]) -> list[np.ndarray | Missing]:
        by_shape = defaultdict(list)
        for clip, frames in enumerate(inputs):
            for number, frame in enumerate(frames):
                by_shape[frame.shape[:2]].append((clip, number))
        faces: list[list[list[int]]] = [[] for _ in inputs]
        for (height, width), places in by_shape.items():
            frames = [inputs[clip][number] for clip, number in places]
            found = self.batcher.map(self.run, frames, [height * width] * len(frames))
            for (clip, number), boxes in zip(places, found, strict=True):
                faces[clip] += [[number, *box] for box in boxes]
        return [np.array(sorted(rows)) if rows else Missing("no face") for rows in faces]

    def run(self, batch: list[np.ndarray]) -> list[list[list[int]]]:
        frames = torch.from_numpy(np.stack(batch)).to(self.runtime.device)
        boxes, frame = self.cascade(frames)
        height, width = frames.shape[1:3]
        boxes = torch.minimum(boxes.long().clamp_min(0), torch.tensor([width, height] * 2))
        visible = (boxes[:, 2:] > boxes[:, :2]).all(1)
        return [boxes[visible & (frame == i)].tolist() for i in range(len(batch))]
