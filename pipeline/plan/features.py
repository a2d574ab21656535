"""The jobs from one corpus's raw files to an extractor's shards."""

from collections import defaultdict
from functools import cache, cached_property
from typing import Any, NamedTuple

from affectflow.pipeline.classes import code_hash
from affectflow.pipeline.corpora.corpus import Corpus, Utterance
from affectflow.pipeline.errors import CorpusError
from affectflow.pipeline.files import content_hash
from affectflow.pipeline.language import check_language
from affectflow.pipeline.plan import keys, weights
from affectflow.pipeline.plan.shards import shard
from affectflow.pipeline.settings.extractors import (
    ExtractorSettings,
    FaceSettings,
    RobertaSettings,
    VisextnetSettings,
)
from affectflow.pipeline.settings.project import Settings
from affectflow.pipeline.unreadable import check_share

TEXTS_PER_CLIP = 16  # text is cheap, so its shards hold this many times the rows
DECODED = {"audio": "sound", "video": "frames"}

Split = dict[str, str]  # from utterance id to train, dev or test


class Part(NamedTuple):
    """One shard's place in its stage."""

    number: int
    shards: int
    clips: int

    def __str__(self) -> str:
        return f", shard {self.number} of {self.shards}" if self.shards > 1 else ""

    def hints(self) -> dict[str, int]:
        return {"count": self.clips, "shards": self.shards}


class Features(NamedTuple):
    modality: str
    shards: list[str]


class FeaturePlan:
    def __init__(self, corpus: Corpus, settings: Settings, precision: str) -> None:
        self.corpus, self.settings, self.precision = corpus, settings, precision
        self.of = cache(self._of)
        self.decoded = cache(self._decoded)

    @cached_property
    def splits(self) -> list[Split]:
        """The corpus's own split comes first, then each fold's."""
        from affectflow.pipeline.corpora.splits import folds

        own = {u.id: u.split for u in self.corpus.utterances}
        return [own, *(folds(self.corpus, self.settings.folds) if self.settings.folds else [])]

    @cached_property
    def conversations(self) -> dict[str, str]:
        """Each utterance's dialogue. One that spans splits is cut, so that no context leaks."""
        if self.settings.folds:
            return {u.id: u.dialogue for u in self.corpus.utterances}
        splits = defaultdict(set)
        for u in self.corpus.utterances:
            splits[u.dialogue].add(u.split)
        return {
            u.id: u.dialogue if len(splits[u.dialogue]) == 1 else f"{u.dialogue} ({u.split})"
            for u in self.corpus.utterances
        }

    @cached_property
    def rows(self) -> list[Utterance]:
        """In an order that does not depend on where in its table a dialogue stands."""
        return sorted(self.corpus.utterances, key=lambda u: self.conversations[u.id])

    def has(self, modality: str) -> bool:
        return modality in self.corpus.features or any(getattr(u, modality) for u in self.rows)

    def _of(self, name: str, fold: int = 0) -> Features:
        """An extractor's shards. Only one that is fitted on labels differs between folds."""
        settings = self.settings.extractor(name)
        modality = settings.input
        if not self.has(modality):
            raise CorpusError(f"{self.corpus.name} has no {modality}, which `{name}` reads.")
        if modality in self.corpus.features:
            return Features(modality, [self.imported(modality)])
        fetched = weights.fetched(name, settings, self.corpus.protocol["reader"])
        if modality == "text":
            return Features(modality, self.from_text(name, settings, fetched, fold))
        shards = []
        for media, part in self.decoded(modality):
            source = {"media": media}
            if isinstance(settings, VisextnetSettings):
                finder = FaceSettings(min_face=settings.min_face)
                source["faces"] = self.extract("faces", part, finder, None, source)
            shards.append(self.extract(name, part, settings, fetched, source))
        return Features(modality, shards)

    def from_text(
        self, name: str, settings: ExtractorSettings, fetched: str | None, fold: int
    ) -> list[str]:
        spoken = [u for u in self.rows if u.text]
        if not self.settings.names_weights(name):
            check_language([u.text for u in spoken], self.settings.language)
        if isinstance(settings, RobertaSettings) and settings.epochs and fetched:
            fetched = self.finetuned(name, settings, fetched, self.splits[fold])
        size = self.settings.shard_size * TEXTS_PER_CLIP
        shards = []
        for part, rows in numbered(shard(spoken, lambda u: self.conversations[u.id], size)):
            turns = keys.stored([[u.id, *self.turn(u)] for u in rows])
            shards.append(self.extract(name, part, settings, fetched, {"turns": turns}))
        return shards

    def turn(self, u: Utterance) -> list[str]:
        return [self.conversations[u.id], u.speaker, u.text]

    def finetuned(self, name: str, settings: RobertaSettings, fetched: str, split: Split) -> str:
        task, labels = next(iter(self.corpus.tasks.items()))
        parts = {}
        for part in ("train", "dev"):
            rows = [u for u in self.rows if u.text and split[u.id] == part]
            if not any(task in u.labels for u in rows):
                raise CorpusError(
                    f"No {part} row of {self.corpus.name} has both text and a label for {task}, "
                    f"so `{name}` cannot be fine-tuned. Set `extractors.{name}.epochs` to 0."
                )
            parts[part] = keys.stored([[*self.turn(u), u.labels.get(task)] for u in rows])
        spec = {
            **parts,
            "labels": labels._asdict(),
            "weights": fetched,
            "settings": values(settings),
            "precision": self.precision,
        }
        title = f"{self.corpus.name}: fine-tuning {name}"
        key = keys.job("finetune", title, [fetched], spec, imports=settings.imports)
        return f"work/finetune/{key}"

    def extract(
        self,
        name: str,
        part: Part,
        settings: ExtractorSettings,
        fetched: str | None,
        source: dict[str, Any],
    ) -> str:
        spec = {
            **source,
            "modality": settings.input,
            "code": settings.implementation,
            "code_hash": code_hash(settings.implementation),
            "settings": values(settings),
            "weights": fetched,
            "precision": self.precision if settings.follows_precision else "fp32",
        }
        inputs = [path for path in (source.get("media"), source.get("faces"), fetched) if path]
        title = f"{self.corpus.name}: {name}{part}"
        key = keys.job(
            "extract",
            title,
            inputs,
            spec,
            settings.implementation,
            imports=settings.imports,
            **part.hints(),
        )
        if isinstance(settings, FaceSettings):
            return f"work/faces/{key}.h5"
        return f"work/{settings.input if settings.uses_gpu else 'cpu'}_features/{key}.h5"

    def imported(self, modality: str) -> str:
        path = self.corpus.features[modality]
        spec = {
            "path": str(path),
            "hash": content_hash(path, weights.remembered_hash),
            "ids": keys.stored([u.id for u in self.rows]),
            "modality": modality,
        }
        return f"work/cpu_features/{keys.job('imported', f'Reading {path}', [], spec)}.h5"

    def _decoded(self, modality: str) -> list[tuple[str, Part]]:
        """Each shard of sound or frames, with its place."""
        rows = [(u, clip) for u in self.rows if (clip := getattr(u, modality))]
        paths = {clip.path for _, clip in rows}
        absent = {path: "it does not exist" for path in paths if not keys.stamp(path)}
        check_share(modality, len(paths), absent, self.settings.max_unreadable)

        def unit(row: tuple[Utterance, Any]) -> str:
            """All the spans of a recording go to one job, so that it is decoded once."""
            u, clip = row
            return u.dialogue if clip.start is None and clip.end is None else clip.path

        stage, shards = DECODED[modality], []
        for part, members in numbered(shard(rows, unit, self.settings.shard_size)):
            spec = {
                "clips": [[u.id, clip, keys.stamp(clip.path)] for u, clip in members],
                "settings": getattr(self.settings, modality).model_dump(),
            }
            key = keys.job(
                stage, f"{self.corpus.name}: decoding {stage}{part}", [], spec, **part.hints()
            )
            shards.append((f"work/{stage}/{key}.h5", part))
        return shards


def values(settings: ExtractorSettings) -> dict[str, Any]:
    """Weights enter a key through their own job, however they were spelt."""
    return settings.model_dump(mode="json", exclude={"weights", "revision"})


def numbered(shards: list[list[Any]]) -> list[tuple[Part, list[Any]]]:
    return [(Part(number, len(shards), len(rows)), rows) for number, rows in enumerate(shards, 1)]
