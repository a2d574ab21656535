"""HDF5 shards, for decoded media and for features alike. docs/outputs.md gives the layout."""

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from pydantic import BaseModel, TypeAdapter

from affectflow.pipeline.errors import DamagedError, UserError
from affectflow.pipeline.extractors.card import FeatureCard
from affectflow.pipeline.files import digest, replacing
from affectflow.pipeline.items import Item, Missing, Value

FORMAT = 1
CHUNK_BYTES = 2**18


def write_shard(
    path: Path, items: Iterable[tuple[str, Item]], made_by: BaseModel, sequence: bool
) -> None:
    """Stream items to `path`. With `sequence`, an item is any number of rows; otherwise one.

    `made_by` is an extractor's card, or the settings of the decoder.
    """
    ids, offsets, checksums = [], [0], []
    settings = made_by.model_dump(mode="json")
    details: dict[str, Any] = {"settings": settings, "missing": {}, "notes": {}, "seconds": {}}
    # Through a Python file, a full disk is an ordinary OSError.
    with (
        replacing(path) as draft,
        draft.open("w+b") as raw,
        h5py.File(raw, "w", libver="v110") as file,
    ):
        data = None
        for name, item in items:
            if isinstance(item, Missing):
                details["missing"][name] = item._asdict()
                continue
            rows = np.ascontiguousarray(item.data if sequence else item.data[None])
            if data is None:
                shape, step = rows.shape[1:], max(1, CHUNK_BYTES // rows[:1].nbytes)
                data = file.create_dataset(
                    "data", (0, *shape), rows.dtype, maxshape=(None, *shape), chunks=(step, *shape)
                )
            if rows.shape[1:] != data.shape[1:]:
                raise UserError(
                    f"The features of {name} have the dimension {rows.shape[1:]}, and those before "
                    f"it {data.shape[1:]}. An extractor must give one dimension."
                )
            data.resize(offsets[-1] + len(rows), axis=0)
            data[offsets[-1] :] = rows
            ids.append(name)
            offsets.append(offsets[-1] + len(rows))
            checksums.append(zlib.crc32(rows.data))
            if item.notes:
                details["notes"][name] = item.notes
            if item.seconds is not None:
                details["seconds"][name] = item.seconds
        file.attrs.update(format=FORMAT, sequence=int(sequence))
        small = {
            "ids": np.array([name.encode() for name in ids], dtype=bytes),
            "offsets": np.array(offsets, dtype=np.int64),
            "crc32": np.array(checksums, dtype=np.uint32),
            "details": np.array([json.dumps(details).encode()]),
        }
        for name, array in small.items():
            file.create_dataset(name, data=array, maxshape=(None,), fletcher32=True)


class Shard:
    """One file. Every read is checked, so damage is found and never served."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        with self._checked():
            file = h5py.File(path, "r", locking=False, rdcc_nbytes=0)
            if (version := file.attrs["format"]) > FORMAT:
                raise UserError(f"{path} has format {version}. Upgrade affectflow to read it.")
            self.sequence = bool(file.attrs["sequence"])
            self.index = {name.decode(): i for i, name in enumerate(file["ids"][:])}
            self.offsets, self.checksums = file["offsets"][:].tolist(), file["crc32"][:].tolist()
            details = json.loads(file["details"][0])
            self.data = file["data"] if self.index else None
        self.settings: dict[str, Any] = details["settings"]
        self.missing = {name: Missing(**why) for name, why in details["missing"].items()}
        self.notes: dict[str, list[str]] = details["notes"]
        self.seconds: dict[str, float] = details["seconds"]

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except (OSError, KeyError, ValueError, RuntimeError, TypeError) as error:
            if getattr(error, "errno", None):  # the system failed, as with too many open files
                raise
            raise DamagedError(self.path) from error

    def rows(self, name: str) -> int:
        """How many rows an utterance has; 0 when it is missing."""
        i = self.index.get(name)
        return 0 if i is None else self.offsets[i + 1] - self.offsets[i]

    def read(self, name: str) -> np.ndarray:
        i = self.index[name]
        assert self.data is not None
        with self._checked():
            rows = self.data[self.offsets[i] : self.offsets[i + 1]]
        if zlib.crc32(rows.data) != self.checksums[i]:
            raise DamagedError(self.path)
        return rows if self.sequence else rows[0]


class Store(Mapping[str, np.ndarray]):
    """A read-only mapping from utterance id to array, over the shards of one extractor."""

    def __init__(self, paths: Iterable[str | Path]) -> None:
        self.shards = [Shard(path) for path in paths]
        self._owner = {name: shard for shard in self.shards for name in shard.index}
        self.missing = {k: v for shard in self.shards for k, v in shard.missing.items()}

    def __getitem__(self, name: str) -> np.ndarray:
        return self._owner[name].read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._owner

    def __iter__(self) -> Iterator[str]:
        return iter(self._owner)

    def __len__(self) -> int:
        return len(self._owner)

    def rows(self, name: str) -> int:
        return self._owner[name].rows(name) if name in self._owner else 0

    def item(self, name: str) -> Item:
        if name in self.missing:
            return self.missing[name]
        shard = self._owner[name]
        return Value(shard.read(name), tuple(shard.notes.get(name, ())), shard.seconds.get(name))

    def absent(self, ids: Iterable[str]) -> dict[str, Missing]:
        """Why each of `ids` that has no features lacks them."""
        none = Missing(f"no {self.card.modality}")
        return {name: self.missing.get(name, none) for name in ids if name not in self}

    @property
    def card(self) -> FeatureCard:
        return TypeAdapter(FeatureCard).validate_python(self.shards[0].settings)

    @property
    def hash(self) -> str:
        """Of the values, however they are divided into shards."""
        return digest({name: s.checksums[i] for s in self.shards for name, i in s.index.items()})
