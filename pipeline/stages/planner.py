"""Turns specs into jobs. It reads tables and hashes clips, but never imports torch."""

import json
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from affectflow.models.settings import Modality
from affectflow.pipeline import corpora
from affectflow.pipeline.cache import sources
from affectflow.pipeline.cache.contents import Content, Contents
from affectflow.pipeline.classes import NamedClass
from affectflow.pipeline.compute import machine
from affectflow.pipeline.corpora import splits
from affectflow.pipeline.corpora.corpus import Corpus, Utterance
from affectflow.pipeline.extractors.card import Inputs, Precision
from affectflow.pipeline.features.coverage import Listing
from affectflow.pipeline.files import WORK, Record, write_json, write_text
from affectflow.pipeline.settings.project import Project, Settings
from affectflow.pipeline.stages import prepare
from affectflow.pipeline.stages.job import (
    JOBS,
    SPECS,
    ClassSpec,
    Job,
    Spec,
    short_hash,
    source_hash,
)

PRECISION = WORK / "precision.json"
TENSORBOARD = "logs/tensorboard"
CLIPS_PER_CORE = 48  # less work than this does not pay for another process
MOST_THREADS = 16
SLOW_TO_IMPORT = ("opensmile", "timm", "torch", "torchvision", "transformers")

Split = dict[str, str]  # from utterance id to train, dev or test


class Parts(NamedTuple):
    """One modality of a corpus, cut into what each job of an extractor reads."""

    inputs: list[Inputs]
    sizes: list[int]  # in utterances
    hash: str  # of all the text or all the clips, whatever the settings


def in_fold(name: str, fold: int) -> str:
    return f"{name}-fold{fold}" if fold else name


class Planner:
    def __init__(self, project: Project, wait_for: Callable[[Job], None]) -> None:
        """`wait_for` returns once a job that unpacks or generates a corpus has run."""
        self.project, self.wait_for = project, wait_for
        self.asks_for_gpus = False
        self.jobs: dict[str, Job] = {}  # by key, as are the next two
        self.specs: dict[str, Spec] = {}
        self.unsaved: dict[str, Record] = {}
        self.corpora: list[Corpus] = []  # those that have been planned
        self.corpus, self._classes = cache(self._corpus), dict[str, NamedClass]()

    @cached_property
    def contents(self) -> Contents:
        sources.CODE_HASHES.mkdir(parents=True, exist_ok=True)
        return Contents(remember=True)

    @cached_property
    def precision(self) -> Precision:
        """`auto` is decided once, so that a project keeps its features on another machine.

        A profile that asks for GPUs where there are none is on a cluster's login node.
        """
        setting, device = self.project.top.precision, self.project.top.device
        if setting != "auto":
            return setting
        if PRECISION.exists():
            return json.loads(PRECISION.read_bytes())
        elsewhere = self.asks_for_gpus and not machine.gpus(device)
        return "bf16" if elsewhere or machine.has_bf16(device) else "fp32"

    def keep_precision(self) -> None:
        """Called after a run has succeeded, since a dry or failed one decides nothing."""
        if self.project.top.precision == "auto" and any(
            isinstance(s, ClassSpec) for s in self.specs.values()
        ):
            write_json(PRECISION, self.precision)

    def read(self, name: str, contents: Contents) -> Corpus:
        settings = self.project.of(name).corpus
        reader = corpora.open_reader(name, settings)
        if spec := prepare.plan(reader, lambda path: self.contents.of(path)):
            self.wait_for(job := self.add(spec, name, "corpus", "preparing the corpus"))
            reader = corpora.open_reader(name, settings, job.output)
        return corpora.read(reader, contents)

    def _corpus(self, name: str) -> "CorpusPlanner":
        self.corpora.append(corpus := self.read(name, self.contents))
        return CorpusPlanner(self, corpus, self.project.of(name))

    def named_class(self, spec: Spec) -> NamedClass | None:
        """A user's class is read once, however many shards it has."""
        if not isinstance(spec, ClassSpec):
            return None
        if (known := json.dumps([spec.code, spec.options])) not in self._classes:
            self._classes[known] = spec.named_class()
        return self._classes[known]

    def key(self, spec: Spec) -> str:
        return spec.key(source_hash(spec, self.named_class(spec)))

    def add(
        self,
        spec: Spec,
        corpus: str,
        name: str,
        title: str,
        most_threads: int = MOST_THREADS,
        siblings: int = 1,
    ) -> Job:
        """The job for a spec. The other arguments stay out of its key, so names can share a job."""
        named = self.named_class(spec)
        source = source_hash(spec, named)
        key = spec.key(source)
        if key not in self.jobs:
            imports = [*named.imports, *spec.libraries()] if named else []
            self.specs[key] = self.unsaved[key] = spec
            self.jobs[key] = Job(
                key=key,
                stage=f"{type(spec).__module__}:{type(spec).__name__}",
                rule=spec.rule,
                source_hash=source,
                corpus=corpus,
                title=f"{corpus}: {title}" if corpus else title,
                log=Path("logs", corpus, spec.rule, f"{name}.log"),
                inputs=list(dict.fromkeys(spec.inputs())),
                output=Path(spec.output(key)),
                imports=[name for name in imports if name.partition(".")[0] in SLOW_TO_IMPORT],
                most_threads=most_threads,
                siblings=siblings,
                device=self.project.top.device,
                tensorboard=Path(TENSORBOARD, corpus, name)
                if self.project.top.tensorboard
                else None,
            )
        return self.jobs[key]

    def share(self, rows: Record) -> str:
        self.unsaved[key := short_hash(rows.model_dump_json())] = rows
        return key

    def save(self) -> None:
        """Write what has been planned since the last call, for the jobs to read."""
        for corpus in self.corpora:
            splits.save(corpus)
        files = {SPECS / f"{key}.json": record for key, record in self.unsaved.items()}
        files |= {JOBS / f"{key}.json": self.jobs[key] for key in self.unsaved.keys() & self.jobs}
        for path, record in files.items():
            text = record.model_dump_json()
            if not path.exists() or path.read_bytes() != text.encode():
                write_text(path, text)
        self.unsaved.clear()


class CorpusPlanner:
    """One corpus under its settings. Every stage's `plan` starts from this, and calls it `p`."""

    def __init__(self, planner: Planner, corpus: Corpus, settings: Settings) -> None:
        self.planner, self.corpus, self.settings = planner, corpus, settings
        self.listing, self.listing_key = cache(self._listing), cache(self._listing_key)
        self.contents: dict[str, Content] = {}  # by path, since sound and frames share their files
        # Fold 0 is the corpus's own split. A fold divides no dialogue, so none is cut for one.
        self.splits: list[Split] = [{u.id: u.split for u in corpus.utterances}]
        self.splits += splits.folds(corpus, settings.folds) if settings.folds else []
        self.folds = list(range(1, settings.folds + 1)) or [0]
        if settings.folds:
            self.dialogues = {u.id: u.dialogue for u in corpus.utterances}
        else:
            self.dialogues = corpus.contexts()
        # In an order that does not depend on where in its table a dialogue stands
        self.rows: list[Utterance] = sorted(corpus.utterances, key=lambda u: self.dialogues[u.id])

    def add(
        self, spec: Spec, name: str, title: str, most_threads: int = MOST_THREADS, siblings: int = 1
    ) -> Job:
        return self.planner.add(spec, self.corpus.name, name, title, most_threads, siblings)

    def add_shard(self, spec: Spec, name: str, index: int, sizes: list[int]) -> str:
        """The output of one of a stage's shards, which have `sizes` utterances."""
        title = f"{name}, shard {index + 1} of {len(sizes)}" if len(sizes) > 1 else name
        threads = -(-sizes[index] // CLIPS_PER_CORE)
        return str(self.add(spec, f"{name}-{index + 1}", title, threads, len(sizes)).output)

    def _listing(self, modality: Modality) -> Listing:
        clips = {u.id: None if modality == "text" else getattr(u, modality) for u in self.rows}
        return Listing(
            modality=modality,
            files={id_: clip and clip.path for id_, clip in clips.items()},
            seconds={u.id: u.seconds for u in self.rows if u.seconds and clips[u.id]},
            splits={} if self.settings.folds else self.splits[0],
        )

    def _listing_key(self, modality: Modality) -> str:
        return self.planner.share(self.listing(modality))
