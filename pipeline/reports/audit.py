"""The report's audit of a corpus: its counts and overlap, what was masked, and the faces found."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from affectflow.pipeline import corpora
from affectflow.pipeline.corpora import check
from affectflow.pipeline.corpora.settings import CorpusSettings
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.files import described, digest
from affectflow.pipeline.media import pictures
from affectflow.pipeline.reports.result import Result
from affectflow.pipeline.store import Shard

FACES, FACE_SIZE = 48, 96


class Face(NamedTuple):
    id: str
    jpeg: bytes


class Masked(NamedTuple):
    modality: str
    extractor: str
    utterances: int
    unreadable: list[dict[str, Any]]


def corpus_audit(results: list[Result], reading: dict[str, Any]) -> dict[str, Any]:
    """What `affectflow check` finds, or under `problem` why the corpus cannot be read now."""
    try:
        prepared = next(map(Path, described(results[0].provenance["key"])["prepared"]), None)
    except FileNotFoundError:
        prepared = None
    try:
        return check.audit(corpora.read(results[0].corpus, CorpusSettings(**reading), prepared))
    except (UserError, OSError) as error:
        return {"problem": str(error)}


def masked(results: list[Result]) -> list[Masked]:
    found = {
        (modality, record["name"]): (
            r.record["missing"][modality],
            r.record["unreadable"][modality],
        )
        for r in results
        for modality, record in r.provenance["extractors"].items()
    }
    return [Masked(*names, *values) for names, values in sorted(found.items())]


def faces(results: list[Result]) -> list[Face]:
    """A fixed sample of the detector's boxes, one per clip, while work/ still holds the frames."""
    for result in results:
        if "faces" in result.provenance["extractors"].get("video", {}):
            try:
                return sample(result)
            except (UserError, FileNotFoundError):
                continue
    return []


def sample(result: Result) -> list[Face]:
    trained = described(Path(described(result.provenance["key"])["trained"]).name)
    sources = [described(Path(path).stem) for path in trained["folds"][0]["shards"]["video"]]
    shards = [(Shard(source["media"]), Shard(source["faces"])) for source in sources]
    owners = {name: pair for pair in shards for name in pair[1].index}
    found = []
    for name in sorted(sorted(owners, key=digest)[:FACES]):
        frames, boxes = (shard.read(name) for shard in owners[name])
        # Any of the clip's boxes, not its best, so that bystanders and false alarms show.
        number, left, top, right, bottom = boxes[int(digest(name), 16) % len(boxes)]
        crop = Image.fromarray(pictures.unpack(frames)[number][top:bottom, left:right])
        square = ImageOps.pad(crop, (FACE_SIZE, FACE_SIZE), color="white")
        found.append(Face(name, pictures.compress(np.asarray(square), 80)))
    return found
