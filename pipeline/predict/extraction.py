"""Running the extractors that a trained model's card names, outside the workflow."""

from collections.abc import Collection, Mapping
from pathlib import Path

from affectflow.models.settings import Modality
from affectflow.pipeline.compute.runtime import Runtime
from affectflow.pipeline.corpora.corpus import Utterance
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.extractors import chain
from affectflow.pipeline.extractors.base import Extractor
from affectflow.pipeline.extractors.card import ExtractorCard, Inputs
from affectflow.pipeline.extractors.probe import is_unchanged
from affectflow.pipeline.features.store import write_shard
from affectflow.pipeline.files import digest
from affectflow.pipeline.items import Turn
from affectflow.pipeline.media.frames import read_frames
from affectflow.pipeline.media.sound import read_sound
from affectflow.pipeline.predict.folder import ModelFolder

Rows = Mapping[str, Utterance]  # by the id that their features get


class Extraction:
    """Each extractor loads on first use, and is kept."""

    def __init__(self, folder: ModelFolder, runtime: Runtime, fork: bool) -> None:
        self.folder, self.runtime, self.fork = folder, runtime, fork
        self.loaded: dict[str, Extractor] = {}

    def shards(self, rows: Rows, roles: Collection[str], scratch: Path) -> dict[str, Path]:
        """By role, for those of `roles` whose modality some row has.

        Features wait on disk, as do decoded media, so memory stays flat with a recording's length.
        """
        steps = []
        for role, card in self.folder.card.extractors.items():
            wanted = role in roles and any(getattr(row, card.modality) for row in rows.values())
            if wanted and isinstance(card, ExtractorCard):
                if faces := card.faces:  # detectors with the same settings find the faces once
                    steps.append(("faces", faces, digest([faces.code, faces.settings])))
                steps.append((role, card, role))
        for role, card, name in steps:
            if name not in self.loaded:
                self.loaded[name] = self.load(role, card)
        inputs: dict[str, Inputs] = {}
        found: dict[str, Path] = {}
        for role, card, name in steps:
            if (modality := card.modality) not in inputs:
                inputs[modality] = self.decode(modality, rows, scratch / f"decoded-{modality}.h5")
            if not (shard := scratch / f"{name}.h5").exists():
                reads = inputs[modality].replace(faces=[str(found["faces"])] if card.faces else [])
                chain.extract(self.loaded[name], card, reads, shard, role, self.fork)
            found[role] = shard
        return {role: shard for role, shard in found.items() if role != "faces"}

    def load(self, role: str, card: ExtractorCard) -> Extractor:
        named, weights = self.folder.named_class(card), self.folder.weights(card)
        extractor = chain.build(card.replace(weights=weights), named, self.runtime)
        if card.probe and named.hash != card.code_hash and not is_unchanged(extractor, card):
            versions = ", ".join(f"{name} {version}" for name, version in card.versions.items())
            raise UserError(
                f"The {role} extractor, {named.name}, no longer gives the features that "
                f"{self.folder.path} was trained on. Train the model again by running the "
                f"workflow, or install the versions that trained it: {versions}."
            )
        return extractor

    def decode(self, modality: Modality, rows: Rows, shard: Path) -> Inputs:
        having = {id_: row for id_, row in rows.items() if getattr(row, modality)}
        if modality == "text":
            turns = {id_: Turn(u.dialogue, u.speaker, u.text) for id_, u in having.items()}
            return Inputs(modality=modality, turns=turns)
        read = read_sound if modality == "audio" else read_frames
        settings = getattr(self.folder.card.decoding, modality)
        clips = {id_: getattr(row, modality) for id_, row in having.items()}
        items = chain.decode(read, clips, settings, self.runtime.threads, f"decoding {modality}")
        write_shard(shard, items, settings, sequence=True)
        return Inputs(modality=modality, media=[str(shard)])
