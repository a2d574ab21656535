"""The versions of the libraries that can change a result."""

import platform
from importlib import metadata

LIBRARIES = ("affectflow", "av", "h5py", "numpy", "opensmile", "pillow", "soxr", "timm", "torch",
             "torchvision", "transformers")  # fmt: skip


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {n: metadata.version(n) for n in LIBRARIES}
