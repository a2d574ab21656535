"""A stored model's features for a corpus's test rows, made only if no cache holds them."""

import shutil
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from affectflow.pipeline.errors import UserError
from affectflow.pipeline.extractors.card import ExtractorCard, FeatureCard
from affectflow.pipeline.features.store import Store
from affectflow.pipeline.files import WORK, digest, replacing
from affectflow.pipeline.predict.extraction import Extraction, Rows
from affectflow.pipeline.stages import extract
from affectflow.pipeline.stages.planner import CorpusPlanner

CACHE = WORK / "evaluation"


def stores(
    p: CorpusPlanner,
    fold: int,
    rows: Rows,
    extraction: Extraction,
    names: dict[str, str | None],
    without: Collection[str],
) -> list[Store]:
    """`names` has each extractor's name in the settings, by role."""
    model, found, wanted = extraction.folder.card, dict[str, list[Any]](), dict[str, Path]()
    for role, card in model.extractors.items():
        modality = card.modality
        given = modality not in without and any(getattr(u, modality) for u in rows.values())
        if given and isinstance(card, ExtractorCard):
            decoding = getattr(model.decoding, modality, None)
            same = decoding == getattr(p.settings, modality, None)
            found[role] = (same and from_workflow(p, fold, names[role] or "", card)) or []
            if not found[role]:
                made_by = [identity(card), extraction.folder.named_class(card).hash]
                how = [extraction.runtime.precision, decoding and decoding.model_dump()]
                path = CACHE / f"{digest([made_by, how, inputs(p, rows, modality)])}.h5"
                found[role] = [path]
                if not path.exists():
                    wanted[role] = path
    with tempfile.TemporaryDirectory(prefix="affectflow-") as scratch:
        for role, shard in extraction.shards(rows, wanted, Path(scratch)).items():
            with replacing(wanted[role]) as draft:
                shutil.move(shard, draft)
    return list(map(Store, found.values()))


def from_workflow(p: CorpusPlanner, fold: int, name: str, card: ExtractorCard) -> list[str]:
    """The shards that the project has under that name, if they were made in the very same way."""
    with suppress(UserError):
        shards = extract.plan(p, name, fold).shards
        if all(Path(x).exists() for x in shards) and identity(Store(shards).card) == identity(card):
            return shards
    return []


def identity(card: FeatureCard | None) -> Any:
    if not isinstance(card, ExtractorCard):
        return None
    weights = card.weights and card.weights.model_dump(include={"name", "revision", "hash"})
    return card.code, card.code_hash, card.settings, card.precision, weights, identity(card.faces)


def inputs(p: CorpusPlanner, rows: Rows, modality: str) -> list[Any]:
    if modality == "text":
        return [(u.id, u.dialogue, u.speaker, u.text) for u in rows.values()]
    clips = {u.id: clip for u in rows.values() if (clip := getattr(u, modality))}
    contents = p.planner.contents.of_files(clip.path for clip in clips.values())
    return [(id_, clip._replace(path=contents[clip.path])) for id_, clip in clips.items()]
