"""Utterances to features, by the workflow's own stages. Shards on disk keep memory flat."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from threading import Event
from typing import Any

from affectflow.pipeline.corpora.corpus import Utterance
from affectflow.pipeline.extractors.base import Extractor
from affectflow.pipeline.extractors.feeding import Media, Texts, feed
from affectflow.pipeline.extractors.recipe import build
from affectflow.pipeline.items import Turn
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
                turns = {
                    str(i): Turn(r.dialogue, r.speaker, r.text)
                    for i, r in enumerate(rows)
                    if r.text
                }
                self._run("text", Texts(turns), scratch)
                continue
            media, faces = scratch / f"decoded {modality}.h5", None
            if "faces" in self.recipes[modality]:
                faces = self._run("faces", Media(modality, media), scratch)
            self._run(modality, Media(modality, media, faces), scratch)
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

    def _run(self, role: str, source: Texts | Media, scratch: Path) -> Path:
        extractor = self.loaded[role]
        items = feed(extractor, source, role, self.fork)
        write_shard(scratch / f"{role}.h5", items, self.recipes[role], extractor.sequence)
        return scratch / f"{role}.h5"
