"""How a clip's frames are kept: JPEG files, packed into one array of bytes.

The array holds the number of frames and the size of each, as little-endian uint32, then the files.
"""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps


def compress(rgb: np.ndarray, quality: int) -> bytes:
    """An (H, W, 3) uint8 frame as a JPEG file."""
    file = io.BytesIO()
    Image.fromarray(rgb).save(file, "JPEG", quality=quality)
    return file.getvalue()


def same_size(jpegs: Sequence[bytes], quality: int) -> list[bytes]:
    """Fit frames to the size of the first, as a player's window does, so that they stack."""
    images = [_open(jpeg) for jpeg in jpegs]
    size = images[0].size
    return [
        jpeg if image.size == size else compress(np.asarray(ImageOps.pad(image, size)), quality)
        for jpeg, image in zip(jpegs, images, strict=True)
    ]


def pack(jpegs: Sequence[bytes]) -> np.ndarray:
    """JPEG files as one 1-D uint8 array."""
    header = np.array([len(jpegs), *map(len, jpegs)], "<u4")
    return np.frombuffer(bytearray().join([header.tobytes(), *jpegs]), np.uint8)


def unpack(data: np.ndarray) -> list[np.ndarray]:
    """The frames of a packed array, each (H, W, 3) uint8 RGB."""
    file = io.BytesIO(data.tobytes())
    count = int.from_bytes(file.read(4), "little")
    sizes = np.frombuffer(file.read(4 * count), "<u4").tolist()
    return [np.array(_open(file.read(size))) for size in sizes]


def _open(jpeg: bytes) -> Image.Image:
    return Image.open(io.BytesIO(jpeg), formats=["JPEG"])
