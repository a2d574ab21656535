"""From an utterance's text or decoded media to its features.

An extractor with `fit` first learns from the train split. Then it runs over each shard.
"""

import json
import random
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from affectflow.models.settings import Modality
from affectflow.pipeline.cache.contents import Contents, changed_during_run
from affectflow.pipeline.cache.libraries import recorded_versions
from affectflow.pipeline.cache.shards import shard
from affectflow.pipeline.classes import NamedClass, UserClass, is_built_in
from affectflow.pipeline.compute.runtime import Runtime
from affectflow.pipeline.corpora.corpus import LabelSet
from affectflow.pipeline.errors import CorpusError, SettingsError
from affectflow.pipeline.extractors import FACE_DETECTOR
from affectflow.pipeline.extractors.card import (
    ExtractorCard,
    FitEpoch,
    ImportedCard,
    Inputs,
    Precision,
    Weights,
)
from affectflow.pipeline.extractors.language import check_language
from affectflow.pipeline.extractors.settings import FaceSettings
from affectflow.pipeline.files import card_hash, replacing
from affectflow.pipeline.items import Turn, Value
from affectflow.pipeline.settings.project import ChosenExtractor
from affectflow.pipeline.stages import decode, weights
from affectflow.pipeline.stages.job import ClassSpec, Job, Spec, short_hash
from affectflow.pipeline.stages.planner import CorpusPlanner, Parts, in_fold

if TYPE_CHECKING:
    from affectflow.pipeline.extractors.base import Extractor

TEXTS_PER_CLIP = 16  # text is cheap, so its shards hold this many times the rows


class ExtractorSpec(ClassSpec):
    settings: dict[str, Any]  # a built-in class gets these
    precision: Precision
    weights: str | None  # the output of `Fetch`
    fitted: str | None = None  # the output of `Fit`, which takes the place of those weights
    reads: Inputs

    def inputs(self) -> list[str]:
        return [*self.reads.media, *self.reads.faces, *filter(None, [self.fitted or self.weights])]

    def libraries(self) -> list[str]:
        return ["numpy", "PIL"] if self.reads.modality == "video" else ["numpy"]

    def build(self, job: Job) -> tuple["Extractor", ExtractorCard]:
        from affectflow.pipeline.extractors.chain import build

        named = self.named_class()
        weights_file = f"{self.fitted}/weights.json" if self.fitted else self.weights
        card = ExtractorCard(
            code=self.code,
            code_hash=named.own_hash if isinstance(named, UserClass) else named.hash,
            modality=self.reads.modality,
            settings={"options": self.options} if isinstance(named, UserClass) else self.settings,
            precision=self.precision,
            weights=Weights.read(weights_file) if weights_file else None,
            versions=recorded_versions(),
        )
        checkpoint = job.checkpoints / "fit.pt"
        runtime = Runtime(self.precision, job.device, job.threads, checkpoint, job.tensorboard)
        extractor = build(card, named, runtime)
        check_declared(named, type(extractor))
        if message := extractor.unread_setting():
            raise SettingsError(message)
        return extractor, card


def check_declared(named: NamedClass, cls: type["Extractor"]) -> None:
    """The plan was made from the class's source, which does not show all that it may inherit."""
    from affectflow.pipeline.extractors.base import Extractor

    flags = ("needs_faces", "needs_gpu", "follows_precision")
    unseen = [f for f in flags if named.declares(f, getattr(Extractor, f)) != getattr(cls, f)]
    if named.overrides("fit") != (cls.fit is not Extractor.fit):
        unseen.append("fit")
    if unseen:
        raise SettingsError(
            f"{named.code} gets `{unseen[0]}` from somewhere that affectflow cannot see before it "
            "runs. Write it in the body of the class, or import the base class by its name."
        )


class Fit(ExtractorSpec):
    """The output is a folder with what `Extractor.save` wrote, and its `Weights`."""

    rule: str = "finetune"
    task: LabelSet
    train: dict[str, tuple[str, ...]]  # the labels by id, which are empty for mere context
    dev: dict[str, tuple[str, ...]]

    suffix = ""

    def run(self, job: Job) -> None:
        import numpy as np

        from affectflow.pipeline.extractors.base import LabelledInputs
        from affectflow.pipeline.extractors.chain import InputReader
        from affectflow.pipeline.training.card import TaskCard
        from affectflow.pipeline.training.history import Epoch

        kind = TaskCard.fit(self.task, list(self.train.values())).kind

        def labelled(labels: dict[str, tuple[str, ...]]) -> LabelledInputs:
            inputs = InputReader(self.reads, list(labels))
            return LabelledInputs(inputs, kind.encode([labels[id_] for id_ in inputs.ids]), kind)

        random.seed(0)
        np.random.seed(0)
        if any(name.startswith("torch") for name in job.imports):
            import torch

            torch.manual_seed(0)
            torch.set_num_threads(job.threads)
        extractor, card = self.build(job)
        returned = extractor.fit(labelled(self.train), labelled(self.dev))
        history = [x for x in returned if isinstance(x, Epoch)] if type(returned) is list else []
        with replacing(job.output) as draft:
            (draft / "encoder").mkdir(parents=True)
            extractor.save(draft / "encoder")
            Weights(
                path=str(job.output / "encoder"),
                hash=card_hash(draft / "encoder"),
                finetuned_from=card.weights or Weights(),
                history=[FitEpoch(loss=epoch.train["loss"], dev=epoch.score) for epoch in history],
            ).write(draft / "weights.json")


class Extract(ExtractorSpec):
    def run(self, job: Job) -> None:
        from affectflow.pipeline.extractors.chain import extract
        from affectflow.pipeline.extractors.probe import probe
        from affectflow.pipeline.features.store import Store

        extractor, card = self.build(job)
        card = card.replace(
            faces=Store(self.reads.faces).card if self.reads.faces else None,
            probe=probe(extractor, card.modality) if is_built_in(self.code) else None,
            device=extractor.runtime.describe() if extractor.runtime.claimed_gpu else "cpu",
        )
        extract(extractor, card, self.reads, job.output, job.title)


class Import(Spec):
    """Store the features that a corpus brings with it, in place of an extractor's."""

    rule: str = "cpu_features"
    modality: Modality
    paths: list[Path]
    content: str
    ids: list[str]
    fitted: bool = False  # they have learnt the labels of train

    def run(self, job: Job) -> None:
        from affectflow.pipeline.corpora.npz import read_features
        from affectflow.pipeline.features.store import write_shard

        features, path = read_features(*self.paths), self.paths[0]
        card = ImportedCard(modality=self.modality, imported=str(path), hash=card_hash(path))
        card = card.replace(fitted=self.fitted or None)
        if "".join(map(Contents(remember=False).of, self.paths)) != self.content:
            raise changed_during_run(path)
        if not (found := [id_ for id_ in self.ids if id_ in features]):
            raise CorpusError(
                f"No id in {path} is in the corpus's table (there: "
                f"{next(iter(features), None)!r}; in the table: {self.ids[0]!r}). Give both the "
                "same ids."
            )
        sequence = any(len(features[id_]) > 1 for id_ in found)
        items = ((id_, Value(features[id_] if sequence else features[id_][0])) for id_ in found)
        write_shard(job.output, items, card, sequence)


class Extracted(NamedTuple):
    shards: list[str]
    inputs_hash: str  # of the text, the clips or the imported file
    fitted: str | None = None  # the output of `Fit`


@cache
def plan(p: CorpusPlanner, name: str, fold: int) -> Extracted:
    """An extractor's shards. Only one that is fitted differs between folds."""
    chosen = p.settings.extractor(name)
    modality, named = chosen.settings.modality, chosen.named_class()
    if not p.corpus.has(modality):
        raise CorpusError(f"{p.corpus.name} has no {modality}, which `{name}` reads.")
    if paths := p.corpus.features.get(modality):
        content, ids = "".join(map(p.planner.contents.of, paths)), [u.id for u in p.rows]
        fitted = modality in p.corpus.fitted
        imported = Import(modality=modality, paths=paths, content=content, ids=ids, fitted=fitted)
        return Extracted([str(p.add(imported, modality, f"reading {paths[0]}").output)], content)
    fits = named.overrides("fit") and not chosen.settings.frozen
    if fold and not fits:
        return plan(p, name, 0)

    spec = extract_spec(p, chosen).replace(weights=weights.plan(p, chosen))
    if modality == "text" and chosen.default_weights:
        check_language([u.text for u in p.rows if u.text], p.settings.language)
    parts = plan_turns(p) if modality == "text" else decode.plan(p, modality)
    if named.declares("needs_faces", False):
        parts = with_faces(p, chosen, parts)
    if fits:
        name = in_fold(name, fold)
        fit = p.add(fit_spec(p, chosen.name, spec, parts.inputs, fold), name, f"fitting {name}")
        spec = spec.replace(fitted=str(fit.output))
    return Extracted(add_shards(p, spec, name, parts), parts.hash, spec.fitted)


def add_shards(p: CorpusPlanner, spec: Extract, name: str, parts: Parts) -> list[str]:
    specs = (spec.replace(reads=part) for part in parts.inputs)
    return [p.add_shard(one, name, index, parts.sizes) for index, one in enumerate(specs)]


def extract_spec(p: CorpusPlanner, chosen: ChosenExtractor) -> Extract:
    """Still without inputs. Weights enter a key through their own job, however they were spelt."""
    named, modality = chosen.named_class(), chosen.settings.modality
    settings = chosen.settings.model_dump(mode="json", exclude={"weights", "revision"})
    return Extract(
        code=chosen.code,
        options=named.options,
        settings={} if isinstance(named, UserClass) else settings,
        precision=p.planner.precision if named.declares("follows_precision", True) else "fp32",
        weights=None,
        reads=Inputs(modality=modality),
        rule=f"{modality if named.declares('needs_gpu', True) else 'cpu'}_features",
    )


@cache
def plan_turns(p: CorpusPlanner) -> Parts:
    turns = {u.id: Turn(p.dialogues[u.id], u.speaker, u.text) for u in p.rows if u.text}
    parts = shard(turns, p.dialogues.__getitem__, p.settings.shard_size * TEXTS_PER_CLIP)
    inputs = [
        Inputs.model_construct(modality="text", turns={i: turns[i] for i in ids}) for ids in parts
    ]
    return Parts(inputs, list(map(len, parts)), short_hash(json.dumps(turns)))


def with_faces(p: CorpusPlanner, chosen: ChosenExtractor, parts: Parts) -> Parts:
    """The boxes are a stage of their own, so that another backbone detects no face again."""
    if not isinstance(chosen.settings, FaceSettings) or chosen.settings.modality != "video":
        raise SettingsError(f"`{chosen.name}` needs faces, so its `modality` must be video.")
    settings = FaceSettings(min_face=chosen.settings.min_face)
    spec = extract_spec(p, ChosenExtractor("faces", FACE_DETECTOR, settings, False))
    pairs = zip(
        parts.inputs, add_shards(p, spec.replace(rule="faces"), "faces", parts), strict=True
    )
    return parts._replace(inputs=[part.replace(faces=[boxes]) for part, boxes in pairs])


def fit_spec(p: CorpusPlanner, name: str, spec: Extract, parts: list[Inputs], fold: int) -> Fit:
    """On the train and dev rows of a fold, with their labels for the corpus's first task."""
    task, label_set = next(iter(p.corpus.tasks.items()))
    modality, labels = spec.reads.modality, {}
    for split in ("train", "dev"):
        rows = (u for u in p.rows if getattr(u, modality) and p.splits[fold][u.id] == split)
        labels[split] = {u.id: u.labels.get(task, ()) for u in rows}
        if not any(labels[split].values()):
            raise CorpusError(
                f"No {split} row of {p.corpus.name} has both {modality} and a label for {task}, so "
                f"`{name}` cannot be fitted. Label some, or use an extractor that is frozen, "
                "as roberta is with `epochs: 0`."
            )
    turns = {id_: turn for part in parts for id_, turn in part.turns.items()}
    reads = Inputs.model_construct(
        modality=modality,
        turns={id_: turns[id_] for ids in labels.values() for id_ in ids if turns},
        media=[path for part in parts for path in part.media],
        faces=[path for part in parts for path in part.faces],
    )
    return Fit(
        code=spec.code,
        options=spec.options,
        settings=spec.settings,
        precision=spec.precision,
        weights=spec.weights,
        reads=reads,
        task=label_set,
        train=labels["train"],
        dev=labels["dev"],
    )
