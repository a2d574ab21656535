"""Give one extractor's shards their public names, with a summary beside them."""

import sys
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from affectflow.pipeline.features.coverage import Listing, describe_masked
from affectflow.pipeline.features.summary import LengthDifference, Summary, split_hash
from affectflow.pipeline.files import ANY_HASH, link, remove
from affectflow.pipeline.settings.layers import differences
from affectflow.pipeline.stages import extract
from affectflow.pipeline.stages.job import Job, View, load_shared
from affectflow.pipeline.stages.planner import CorpusPlanner, Planner

LENGTH_TOLERANCE = 0.5  # seconds, and as a share of the stated length


class PublishFeatures(View):
    rule: str = "features"
    corpus: str
    extractor: str
    settings: dict[str, Any]
    shards: list[str]
    listing: str  # the key of a `Listing`
    max_unreadable: float
    split: str | None

    def inputs(self) -> list[str]:
        return self.shards

    def output(self, key: str) -> str:
        return f"features/{self.corpus}/{self.extractor}.json"

    def is_current(self, job: Job) -> bool:
        with suppress(OSError, ValueError):
            found = Summary.read(job.output)
            return found.key == job.key and all(path.exists() for path in found.paths(job.output))
        return False

    def changes(self, job: Job) -> list[str]:
        return differences(Summary.read(job.output).asked_for, self.settings)

    def run(self, job: Job) -> None:
        from affectflow.pipeline.features.store import Store

        store, listing = Store(self.shards), load_shared(Listing, self.listing)
        masked = listing.masked(store.absent(listing.files), self.max_unreadable)
        (folder := job.output.with_suffix("")).mkdir(parents=True, exist_ok=True)
        for earlier in folder.glob(f"{ANY_HASH}.h5"):  # other files there are the user's
            remove(earlier)
        for shard in self.shards:
            link(shard, folder / Path(shard).name)
        items = {id_: shard for shard in store.shards for id_ in shard.index}
        notes = {
            id_: found
            for id_ in listing.files
            if id_ in items and (found := items[id_].notes.get(id_))
        }
        Summary(
            corpus=self.corpus,
            extractor=self.extractor,
            key=job.key,
            **store.card.model_dump(mode="json", exclude={"probe"}),
            asked_for=self.settings,
            split=self.split,
            shards=[Path(shard).name for shard in self.shards],
            counts={"utterances": len(listing.files), "stored": len(store), "missing": len(masked)}
            | Counter(note for found in notes.values() for note in found),
            missing=masked,
            notes=notes,
            length_differs=[
                LengthDifference(id_, stated, decoded)
                for id_, stated in listing.seconds.items()
                if id_ in items
                and abs((decoded := items[id_].seconds.get(id_, stated)) - stated)
                > LENGTH_TOLERANCE * max(1, stated)
            ],
        ).write(job.output)
        if masked:
            print(f"{job.title}: {describe_masked(listing.modality, masked)}", file=sys.stderr)


@cache
def plan(planner: Planner, corpus: str, extractor: str) -> Job:
    p = planner.corpus(corpus)
    found = extract.plan(p, extractor, 0)
    spec = PublishFeatures(
        corpus=corpus,
        extractor=extractor,
        settings=extractor_settings(p, extractor),
        shards=found.shards,
        listing=p.listing_key(p.settings.extractor(extractor).settings.modality),
        max_unreadable=p.settings.max_unreadable,
        split=split_hash(p.splits[0]) if found.fitted else None,
    )
    return p.add(spec, extractor, f"publishing {extractor}")


def extractor_settings(p: CorpusPlanner, name: str) -> dict[str, Any]:
    """Those of an extractor and of the decoding that it reads, as the settings spell them."""
    settings = p.settings.extractor(name).settings
    decoding = p.settings.model_dump(mode="json", include={str(settings.modality)})
    return {"extractors": {name: settings.model_dump(mode="json", by_alias=True)}, **decoding}
