"""A decoded frame as a player shows it, cropped and scaled down."""

from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import VideoReformatter

Box = tuple[float, float, float, float]


class Renderer:
    """Renders the frames of one file, which all have the orientation of the given one."""

    def __init__(self, frame: av.VideoFrame, short_side: int) -> None:
        self.short_side = short_side
        self.scalers: dict[Box | None, VideoReformatter] = {}  # each keeps its set-up
        # The display matrix shows the stored point (x, y) at (ax + cy, bx + dy).
        matrix = frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self.transposed = abs(b) > abs(a)
        across, down = (c, b) if self.transposed else (a, d)
        self.steps = -1 if down < 0 else 1, -1 if across < 0 else 1

    def render(self, frame: av.VideoFrame, pixel_aspect: Fraction, crop: Box | None) -> np.ndarray:
        """(H, W, 3) uint8 RGB. `crop` is a part of the upright picture."""
        left, top, right, bottom = crop or (0, 0, 1, 1)
        # Pixels become square by squeezing one side, never by stretching the other.
        width = frame.width * min(float(pixel_aspect), 1)
        height = frame.height / max(float(pixel_aspect), 1)
        across, down = (height, width) if self.transposed else (width, height)
        scale = self.short_side / max(
            min(across * (right - left), down * (bottom - top)), self.short_side
        )
        if crop not in self.scalers and len(self.scalers) < 8:
            self.scalers[crop] = VideoReformatter()
        scaler = self.scalers.get(crop) or VideoReformatter()
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        rgb = scaler.reformat(frame, *size, "rgb24", interpolation="AREA", threads=1).to_ndarray()
        if self.transposed:
            rgb = rgb.transpose(1, 0, 2)
        rgb = rgb[:: self.steps[0], :: self.steps[1]]
        return rgb[_part(top, bottom, rgb.shape[0]), _part(left, right, rgb.shape[1])]


def _part(start: float, end: float, size: int) -> slice:
    """At least one pixel. The length is rounded by itself, so like crops get like sizes."""
    length = min(max(round((end - start) * size), 1), size)
    first = min(max(round(start * size), 0), size - length)
    return slice(first, first + length)
