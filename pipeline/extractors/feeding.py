"""Feeding a whole shard to an extractor in chunks, on every core or with a GPU kept busy."""

import os
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

from affectflow.pipeline.extractors.base import Extractor
from affectflow.pipeline.extractors.recipe import as_input
from affectflow.pipeline.items import Item, Turn, Value
from affectflow.pipeline.parallel import forked
from affectflow.pipeline.progress import tracked
from affectflow.pipeline.store import Shard

# How much one call takes on a CPU: characters, samples, or bytes of JPEG.
CHUNK = {"text": 8_000, "audio": 1_000_000, "video": 2_000_000}
GPU_CHUNKS = 4  # a GPU takes this many of them in one call
GPU_FEEDERS = 4  # threads, which mostly wait for the GPU or for one another

Chunk = list[str]  # utterance ids
Results = list[tuple[str, Item]]


class Texts:
    """`units` are the ids that must share a call, with their size."""

    modality = "text"

    def __init__(self, turns: dict[str, Turn]) -> None:
        self.turns = turns
        members = defaultdict(list)
        for name, turn in turns.items():
            members[turn.dialogue].append(name)
        self.units = [(ids, sum(len(turns[i].text) for i in ids)) for ids in members.values()]

    def encode(self, extractor: Extractor, chunk: Chunk) -> list[Item]:
        return extractor([self.turns[name] for name in chunk])


class Media:
    def __init__(self, modality: str, media: str | Path, faces: str | Path | None = None) -> None:
        self.modality, self.media, self.faces = modality, media, faces
        self._open = cache(lambda path, process: Shard(path))  # a fork opens its own
        shard = self.shard(media)
        self.units = [([name], shard.rows(name)) for name in sorted([*shard.index, *shard.missing])]

    def shard(self, path: str | Path) -> Shard:
        return self._open(path, os.getpid())

    def encode(self, extractor: Extractor, chunk: Chunk) -> list[Item]:
        media = [self.shard(self.media).item(name) for name in chunk]
        faces = [self.shard(self.faces).item(name) if self.faces else None for name in chunk]
        found = extractor(list(map(partial(as_input, self.modality), media, faces)))
        return [
            Value(item.data, decoded.notes + item.notes, decoded.seconds)
            if isinstance(item, Value) and isinstance(decoded, Value)
            else item
            for item, decoded in zip(found, media, strict=True)
        ]


def feed(
    extractor: Extractor, source: Texts | Media, title: str, fork: bool = True
) -> Iterator[tuple[str, Item]]:
    """Each utterance's features, in an order and in batches that the cores do not change."""
    runtime = extractor.runtime
    torch = sys.modules.get("torch")
    # A user's class may have started CUDA without asking the runtime, and CUDA cannot fork.
    fork = fork and not (torch and torch.cuda.is_initialized())

    def work(chunk: Chunk) -> Results:
        return list(zip(chunk, source.encode(extractor, chunk), strict=True))

    chunks = cut(source.units, CHUNK[source.modality] * (GPU_CHUNKS if runtime.claimed_gpu else 1))
    if runtime.claimed_gpu:
        threads = GPU_FEEDERS if extractor.concurrent else 1
        items = on_threads(work, chunks, threads, runtime.enter_thread)
    else:
        items = on_processes(work, chunks, runtime.threads if fork else 1)
    return tracked(items, title, sum(map(len, chunks)), "utterances")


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
        yield from in_order(lambda chunk: pool.submit(work, chunk), chunks, 2 * workers)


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
