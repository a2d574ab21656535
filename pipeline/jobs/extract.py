"""Run one extractor over one shard."""

from pathlib import Path
from typing import Any

from affectflow.pipeline.extractors.feeding import Media, Texts, feed
from affectflow.pipeline.extractors.recipe import build
from affectflow.pipeline.files import described, read_json
from affectflow.pipeline.items import Turn
from affectflow.pipeline.jobs import Job
from affectflow.pipeline.provenance import versions
from affectflow.pipeline.store import Shard, write_shard

RECIPE = ("modality", "code", "code_hash", "settings", "precision", "weights")


def run(job: Job) -> None:
    spec, recipe = job.spec, recipe_of(job.spec)
    extractor = build(recipe, job.runtime)
    device = job.runtime.describe() if job.runtime.claimed_gpu else "cpu"
    items = feed(extractor, source_of(spec), spec["title"])
    record = {**recipe, "device": device, "versions": versions()}
    write_shard(job.output, items, record, extractor.sequence)


def recipe_of(spec: dict[str, Any]) -> dict[str, Any]:
    recipe = {key: spec[key] for key in RECIPE}
    if path := spec["weights"] and Path(spec["weights"]):
        recipe["weights"] = read_json(path / "weights.json" if path.is_dir() else path)
    if "faces" in spec:
        recipe["faces"] = Shard(spec["faces"]).settings
    return recipe


def source_of(spec: dict[str, Any]) -> Texts | Media:
    if "turns" in spec:
        return Texts({name: Turn(*turn) for name, *turn in described(spec["turns"])})
    return Media(spec["modality"], spec["media"], spec.get("faces"))
