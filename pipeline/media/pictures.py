"""How a clip's frames are kept: JPEG files, packed into one array of bytes.

The array holds the number of frames and the size of each, as little-endian uint32, then the files.
"""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image


def compress(rgb: np.ndarray, quality: int) -> bytes:
    """An (H, W, 3) uint8 frame as a JPEG file."""
    file = io.BytesIO()
    Image.fromarray(rgb).save(file, "JPEG", quality=quality)
    return file.getvalue()


def pack(jpegs: Sequence[bytes]) -> np.ndarray:
    """JPEG files as one 1-D uint8 array."""
    header = np.array([len(jpegs), *map(len, jpegs)], "<u4")
    return np.frombuffer(bytearray().join([header.tobytes(), *jpegs]), np.uint8)


def unpack(data: np.ndarray) -> list[np.ndarray]:
    """The frames of a packed array, each (H, W, 3) uint8 RGB."""
    file = io.BytesIO(data.tobytes())
    count = int.from_bytes(file.read(4), "little")
    sizes = np.frombuffer(file.read(4 * count), "<u4").tolist()
    return [np.array(Image.open(io.BytesIO(file.read(size)), formats=["JPEG"])) for size in sizes]
