"""Utterances to features, by the workflow's own stages. Shards on disk keep memory flat."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from threading import Event
from typing import Any

from affectflow.pipeline.corpora.corpus import Utterance
from affectflow.pipeline.extractors.base import Extractor
from affectflow.pipeline.extractors.recipe import build
from affectflow.pipeline.items import Item, Turn
from affectflow.pipeline.jobs.extract import CHUNK, Chunk, Media, cut, on_processes
from affectflow.pipeline.media.frames import read_frames
from affectflow.pipeline.media.pool import decode_all
from affectflow.pipeline.media.settings import AudioSettings, VideoSettings
from affectflow.pipeline.media.sound import read_sound
from affectflow.pipeline.predict.card import Card, parts
from affectflow.pipeline.progress import tracked
from affectflow.pipeline.runtime import Runtime
from affectflow.pipeline.store import Shard, write_shard

DECODERS: dict[str, tuple[Callable[..., Any], Any]] = {
    "audio": (read_sound, AudioSettings),
    "video": (read_frames, VideoSettings),
}


class Encoders:
    """A model's extractors. Each is loaded when an utterance first has its modality."""

    def __init__(self, card: Card, runtime: Runtime, fork: bool) -> None:
        self.decoding, self.runtime, self.fork = card["decoding"], runtime, fork
        self.recipes = {role: recipe for role, recipe in parts(card) if role != "model"}
        self.loaded: dict[str, Extractor] = {}

    def extract(self, rows: Sequence[Utterance], scratch: Path) -> dict[str, Shard]:
        """A shard for each modality that any row has. Its ids are positions in `rows`."""
        present = [
            modality
            for modality in ("text", *DECODERS)
            if modality in self.recipes and any(getattr(row, modality) for row in rows)
        ]
        with self._decoding([m for m in present if m in DECODERS], rows, scratch):
            for role, recipe in self.recipes.items():
                if recipe["modality"] in present and role not in self.loaded:
                    self.loaded[role] = build(recipe, self.runtime)
        for modality in present:
            if modality == "text":
                self._run("text", _Dialogues(rows), scratch)
                continue
            spec = {"modality": modality, "media": str(scratch / f"decoded {modality}.h5")}
            if "faces" in self.recipes[modality]:
                spec["faces"] = str(self._run("faces", Media(spec), scratch))
            self._run(modality, Media(spec), scratch)
        return {modality: Shard(scratch / f"{modality}.h5") for modality in present}

    @contextmanager
    def _decoding(
        self, modalities: list[str], rows: Sequence[Utterance], scratch: Path
    ) -> Iterator[None]:
        """Decode while the block loads the networks. The threads end before anything forks."""
        stop = Event()

        def decode(modality: str) -> None:
            read, kind = DECODERS[modality]
            clips = {str(i): clip for i, row in enumerate(rows) if (clip := getattr(row, modality))}
            items = decode_all(read, clips, kind(**self.decoding[modality]), self.runtime.threads)
            items = tracked(items, f"decoding {modality}", len(clips), "clips")
            wanted = takewhile(lambda _: not stop.is_set(), items)
            write_shard(scratch / f"decoded {modality}.h5", wanted, {}, sequence=True)

        with ThreadPoolExecutor(self.runtime.threads) as pool:
            try:
                jobs = [pool.submit(decode, modality) for modality in modalities]
                yield
                for job in jobs:
                    job.result()
            finally:
                stop.set()

    def _run(self, role: str, source: "_Dialogues | Media", scratch: Path) -> Path:
        extractor, recipe = self.loaded[role], self.recipes[role]
        chunks = cut(source.units, CHUNK[recipe["modality"]])
        items = on_processes(
            lambda chunk: list(zip(chunk, source.encode(extractor, chunk), strict=True)),
            chunks,
            self.runtime.threads if self.fork and not self.runtime.on_gpu else 1,
        )
        items = tracked(items, role, sum(map(len, chunks)), "utterances")
        write_shard(scratch / f"{role}.h5", items, recipe, extractor.sequence)
        return scratch / f"{role}.h5"


class _Dialogues:
    """The rows that have text, as `Media` offers those that have media."""

    def __init__(self, rows: Sequence[Utterance]) -> None:
        self.turns = {
            str(i): Turn(row.dialogue, row.speaker, row.text)
            for i, row in enumerate(rows)
            if row.text
        }
        members = defaultdict(list)
        for name, turn in self.turns.items():
            members[turn.dialogue].append(name)
        self.units = [(ids, sum(len(self.turns[i].text) for i in ids)) for ids in members.values()]

    def encode(self, extractor: Extractor, chunk: Chunk) -> list[Item]:
        return extractor([self.turns[name] for name in chunk])
