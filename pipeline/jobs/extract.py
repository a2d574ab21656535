"""Run one extractor over one shard."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any

from affectflow.pipeline.extractors.base import Extractor
from affectflow.pipeline.extractors.recipe import as_input, build
from affectflow.pipeline.files import described, read_json
from affectflow.pipeline.items import Item, Turn
from affectflow.pipeline.jobs import Job
from affectflow.pipeline.parallel import forked
from affectflow.pipeline.progress import tracked
from affectflow.pipeline.provenance import versions
from affectflow.pipeline.store import Shard, write_shard

# How much one call takes on a CPU: characters, samples, or bytes of JPEG.
CHUNK = {"text": 16_000, "audio": 1_000_000, "video": 2_000_000}
GPU_FACTOR = 4

Chunk = list[str]  # utterance ids
Results = list[tuple[str, Item]]


def run(job: Job) -> None:
    spec, runtime = job.spec, job.runtime
    recipe = {key: spec[key] for key in ("modality", "code", "settings", "precision")}
    recipe["weights"] = spec["weights"] and weights_record(Path(spec["weights"]))
    source = Texts(spec) if "turns" in spec else Media(spec)
    if source.faces:
        recipe["faces"] = source.faces
    extractor = build(recipe, runtime)
    gpu = runtime.claimed_gpu

    def work(chunk: Chunk) -> Results:
        return list(zip(chunk, source.encode(extractor, chunk), strict=True))

    chunks = cut(source.units, CHUNK[spec["modality"]] * (GPU_FACTOR if gpu else 1))
    if gpu:
        threads = 2 * runtime.threads if extractor.concurrent else 1
        items = on_threads(work, chunks, threads, runtime.enter_thread)
    else:
        items = on_processes(work, chunks, runtime.threads)
    record = {**recipe, "device": runtime.describe() if gpu else "cpu", "versions": versions()}
    items = tracked(items, spec["title"], sum(map(len, chunks)), "utterances")
    write_shard(job.output, items, record, extractor.sequence)


def weights_record(path: Path) -> dict[str, Any]:
    return read_json(path / "weights.json" if path.is_dir() else path)


class Texts:
    faces = None

    def __init__(self, spec: dict[str, Any]) -> None:
        self.turns = {name: Turn(*turn) for name, *turn in described(spec["turns"])}
        dialogues = (list(ids) for _, ids in groupby(self.turns, lambda i: self.turns[i].dialogue))
        self.units = [(ids, sum(len(self.turns[i].text) for i in ids)) for ids in dialogues]

    def encode(self, extractor: Extractor, chunk: Chunk) -> list[Item]:
        return extractor([self.turns[name] for name in chunk])


class Media:
    def __init__(self, spec: dict[str, Any]) -> None:
        self.spec = spec
        self._open = cache(lambda path, process: Shard(path))  # a fork opens its own
        media = self.shard("media")
        self.units = [([name], media.rows(name)) for name in sorted([*media.index, *media.missing])]
        self.faces = self.shard("faces").settings if "faces" in spec else None

    def shard(self, role: str) -> Shard:
        return self._open(self.spec[role], os.getpid())

    def encode(self, extractor: Extractor, chunk: Chunk) -> list[Item]:
        media = [self.shard("media").item(name) for name in chunk]
        faces = [self.shard("faces").item(name) if self.faces else None for name in chunk]
        inputs = list(map(partial(as_input, self.spec["modality"]), media, faces))
        return [keeping_notes(*pair) for pair in zip(extractor(inputs), media, strict=True)]


def keeping_notes(features: Any, media: Any) -> Item:
    if hasattr(features, "notes"):
        return features._replace(notes=media.notes + features.notes, seconds=media.seconds)
    return features


def cut(units: list[tuple[Chunk, int]], budget: int) -> list[Chunk]:
    """Chunks of like-sized units, largest first, so that the last ones fill the cores evenly."""
    chunks: list[Chunk] = []
    room = 0
    for ids, size in sorted(units, key=lambda unit: -unit[1]):
        if not chunks or size > room:
            chunks.append([])
            room = budget
        chunks[-1] += ids
        room -= size
    return chunks


def on_processes(
    work: Callable[[Chunk], Results], chunks: list[Chunk], workers: int
) -> Iterator[tuple[str, Item]]:
    if min(workers, len(chunks)) <= 1:
        yield from (pair for chunk in chunks for pair in work(chunk))
        return
    with forked(work, min(workers, len(chunks))) as submit:
        yield from in_order(submit, chunks, 4 * workers)


def on_threads(
    work: Callable[[Chunk], Results], chunks: list[Chunk], workers: int, enter: Callable[[], None]
) -> Iterator[tuple[str, Item]]:
    """While one thread waits for the GPU, the others read and unpack, and this one writes."""
    with ThreadPoolExecutor(workers, initializer=enter) as pool:
        yield from in_order(partial(pool.submit, work), chunks, 2 * workers)


def in_order(
    submit: Callable[[Chunk], Future], chunks: Iterable[Chunk], ahead: int
) -> Iterator[tuple[str, Item]]:
    """At most `ahead` results wait, so memory stays flat."""
    waiting: deque[Future] = deque()
    for chunk in chunks:
        waiting.append(submit(chunk))
        if len(waiting) >= ahead:
            yield from waiting.popleft().result()
    while waiting:
        yield from waiting.popleft().result()
