"""Reads an `.npy` file or a pickle that holds arrays in plain containers, and runs no code."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from affectflow.pipeline.errors import CorpusError


def load(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            if not file.peek().startswith(npy.MAGIC_PREFIX):
                return _Unpickler(file).load()
            old = npy.read_magic(file) == (1, 0)
            *_, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
            return _Unpickler(file).load() if dtype.hasobject else np.load(path, allow_pickle=False)
    except Exception as error:  # a damaged pickle can raise any kind
        raise CorpusError(
            f"{path} cannot be read ({error}). Download it again, or save it as a plain array."
        ) from None


class _Dtype:
    """NumPy's own class would let a pickle set flags that turn its bytes into pointers."""

    def __init__(self, name: str, *_: object) -> None:
        self.dtype = np.dtype(name)
        if self.dtype.kind not in "biufSUO":
            raise pickle.UnpicklingError(f"it holds values of the type {name}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array(np.ndarray[Any, Any]):
    def __setstate__(self, state: Any) -> None:
        version, shape, kind, fortran, data = state
        if kind.dtype.hasobject and len(data) != np.prod(shape, dtype=object):
            raise pickle.UnpicklingError("an array lacks some of its items")
        super().__setstate__((version, shape, kind.dtype, fortran, data))


def _from_buffer(data: bytes, kind: _Dtype, shape: Any = (), order: Any = "C") -> np.ndarray:
    return np.frombuffer(data, kind.dtype).reshape(shape, order=order)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "numpy.dtype": _Dtype,
            "numpy.ndarray": None,  # only ever an argument of _reconstruct
            "numpy._core.multiarray._reconstruct": lambda *_: _Array(0),
            "numpy._core.multiarray.scalar": lambda kind, data: _from_buffer(data, kind).item(),
            "numpy._core.numeric._frombuffer": _from_buffer,
            "collections.OrderedDict": OrderedDict,
            "_codecs.encode": lambda text, _: text.encode("latin-1"),  # bytes, in protocol 2
            "__builtin__.bytes": lambda: b"",
        }
        key = f"{module}.{name}".replace("numpy.core.", "numpy._core.")
        if key not in allowed:
            raise pickle.UnpicklingError(
                f"it asks for {module}.{name}, and only arrays and plain containers are unpickled"
            )
        return allowed[key]
