"""Features that a user brings: an `.npz` file with the arrays `ids` and `features`."""

import unicodedata
import zlib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from zipfile import BadZipFile, is_zipfile

import numpy as np

from affectflow.pipeline.errors import CorpusError

REMEDY = "Write it with numpy.savez(path, ids=ids, features=features)."


def read_features(path: Path) -> Mapping[str, np.ndarray]:
    """Each id's (T, D) float32 array, from `features` of shape (N, D) or (N, T, D).

    Steps of zeros at the end are padding, and a row that is all zeros is left out as absent.
    """
    ids, features = read_ids(path), _array(path, "features")
    if features.dtype.kind not in "fiub" or features.ndim not in (2, 3) or 0 in features.shape[1:]:
        raise CorpusError(
            f"`features` in {path} is {features.dtype} of shape {features.shape}. "
            "Save numbers of shape (rows, width) or (rows, steps, width)."
        )
    if len(features) != len(ids):
        raise CorpusError(
            f"{path} has {len(ids):,} ids and {len(features):,} rows of features. "
            "Save one row for each id, in the same order."
        )
    with np.errstate(over="ignore"):  # reported next, as infinite
        features = features.astype(np.float32, copy=False)
    if features.ndim == 2:
        features = features[:, None]
    if bad := [id_ for id_, row in zip(ids, features, strict=True) if not np.isfinite(row).all()]:
        raise CorpusError(
            f"{path} has {len(bad):,} row(s) with NaN or infinite values (first: {bad[0]}). "
            "Leave out such a row, or fill it with zeros, to mark it absent."
        )
    return {
        id_: row[: steps[-1] + 1]
        for id_, row in zip(ids, features, strict=True)
        if len(steps := np.flatnonzero(row.any(axis=1)))
    }


def read_ids(path: Path) -> list[str]:
    array = _array(path, "ids")
    if array.ndim != 1 or array.dtype.kind not in "USiu":
        raise CorpusError(
            f"`ids` in {path} is {array.dtype} of shape {array.shape}. "
            "Save a flat array of strings or integers."
        )
    if array.dtype.kind == "S":
        array = np.strings.decode(array, "utf-8", "replace")
    ids = [unicodedata.normalize("NFC", str(id_)).strip() for id_ in array.tolist()]
    if repeated := [id_ for id_, count in Counter(ids).items() if count > 1]:
        raise CorpusError(
            f"{path} has {len(repeated):,} duplicate id(s) (first: {repeated[0]}). "
            "Save one row for each id."
        )
    return ids


def _array(path: Path, name: str) -> np.ndarray:
    if not is_zipfile(path):
        raise CorpusError(f"{path} is absent, cut short or not an .npz file. {REMEDY}")
    try:
        with np.load(path, allow_pickle=False) as file:
            if name not in file.files:
                raise CorpusError(
                    f"{path} has no array `{name}`, only {', '.join(file.files)}. {REMEDY}"
                )
            return np.asarray(file[name])
    except (BadZipFile, zlib.error, EOFError, ValueError) as error:
        if "allow_pickle" not in str(error):
            raise CorpusError(f"{path} is damaged ({error}). {REMEDY}") from None
        raise CorpusError(
            f"`{name}` in {path} is an array of Python objects. Those are never loaded, since "
            "unpickling can run code. Save ids as numpy.array(ids, dtype=str), and pad "
            "sequences with zeros to one length."
        ) from None
