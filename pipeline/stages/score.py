"""Score a model's runs, and write its result. No other stage reads test labels."""

import json
from collections import Counter, defaultdict
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, Self

import numpy as np

from affectflow.models.settings import Modality
from affectflow.pipeline.corpora.check import Audit, audit
from affectflow.pipeline.corpora.corpus import SPLITS, Protocol
from affectflow.pipeline.corpora.groups import overlap
from affectflow.pipeline.errors import CorpusError, SettingsError
from affectflow.pipeline.extractors.card import ExtractorCard
from affectflow.pipeline.extractors.language import language_of
from affectflow.pipeline.features.coverage import Listing
from affectflow.pipeline.files import Record, digest
from affectflow.pipeline.reports.result import (
    DataHashes,
    HeadScore,
    Provenance,
    ResultCard,
    ResultProtocol,
    ScoredUtterance,
    TaskScores,
)
from affectflow.pipeline.reports.summary import describe
from affectflow.pipeline.settings.handover import SETTINGS, Handover
from affectflow.pipeline.settings.layers import differences, merge
from affectflow.pipeline.stages import causal, extract, features, train
from affectflow.pipeline.stages.job import Job, View, load_shared, short_hash
from affectflow.pipeline.stages.planner import CorpusPlanner, Planner
from affectflow.pipeline.stages.result_folder import ResultFolder
from affectflow.pipeline.stages.train import HeldOut, SeedRun
from affectflow.pipeline.training.card import Decisions, ModelCard
from affectflow.pipeline.training.tasks import task_kind

CENTRED = (
    "Features are centred on each speaker, so a test utterance's features depend on that "
    "speaker's other utterances. The scores may not hold for a speaker who says little, or "
    "mostly has one label."
)


class LabelledRows(Record):
    rows: list[ScoredUtterance]


class Outcome(NamedTuple):
    """What the training of one seed on one fold left."""

    seed: int
    card: ModelCard
    held_out: HeldOut
    probabilities: dict[str, np.ndarray]  # by "split/task"

    @classmethod
    def of_each(cls, runs: list[SeedRun]) -> list[Self]:
        from safetensors.numpy import load_file

        held_out = {x: HeldOut.read(Path(x, "held_out.json")) for x in {run.output for run in runs}}
        return [
            cls(
                run.seed,
                ModelCard.read(run.folder / "model.json"),
                held_out[run.output],
                load_file(run.folder / "probabilities.safetensors"),
            )
            for run in runs
        ]

    def decisions(self, split: str) -> dict[str, Decisions]:
        tasks = self.card.tasks.items()
        return {name: task.decide(self.probabilities[f"{split}/{name}"]) for name, task in tasks}


class Score(View):
    corpus: str
    model: str
    splits: list[str]  # dev, or dev and test
    runs: list[SeedRun]
    training_hash: str  # the same whichever jobs trained the seeds
    truth: str  # the key of the `LabelledRows`
    listings: dict[Modality, str]  # the keys of the `Listing`s
    extractors: dict[str, str]  # their names, by role
    encoders: list[str]  # the outputs of `Fit`
    fitted_to: tuple[str, str, int]  # their task, the metric that chose their epoch, its `points`
    published_features: list[str]
    counts: dict[str, int]
    folds: int
    max_unreadable: float
    settings: dict[str, Any]  # only recorded, as a settings file spells them
    handover: Handover
    protocol: Protocol
    caveats: list[str]
    data: DataHashes
    audit: Audit | None

    unkeyed = {"runs"}

    def inputs(self) -> list[str]:
        return [*(run.output for run in self.runs), *self.encoders, *self.published_features]

    def output(self, key: str) -> str:
        folder = "results" if "test" in self.splits else "results/dev"
        return f"{folder}/{self.corpus}_{self.model}.json"

    def is_current(self, job: Job) -> bool:
        with suppress(OSError, ValueError):
            found = ResultCard.read(job.output)
            whole = all((job.output.with_suffix("") / name).exists() for name in found.files)
            return found.provenance.key == job.key and whole
        return False

    def changes(self, job: Job) -> list[str]:
        return differences(ResultCard.read(job.output).provenance.settings, self.settings)

    def run(self, job: Job) -> None:
        outcomes = Outcome.of_each(self.runs)
        cards, held_out = [outcome.card for outcome in outcomes], outcomes[0].held_out
        card, truth = cards[0], load_shared(LabelledRows, self.truth).rows
        missing, masked, caveats = held_out.missing, {}, list(self.caveats)
        causes = {}
        for modality, key in self.listings.items():
            listing = load_shared(Listing, key)
            masked[str(modality)] = listing.masked(missing[modality], self.max_unreadable)
            causes[str(modality)] = listing.causes(masked[modality])
            caveats += listing.caveats(masked[modality], self.splits)
            if count := held_out.partial.get(modality):
                caveats.append(
                    f"{count:,} utterance(s) have features from only some of the {modality} "
                    f"extractors, and so count as having no {modality}."
                )
        if card.centred_within:
            caveats.append(CENTRED)
        if unused := [modality for modality in self.listings if modality not in card.widths]:
            caveats.append(
                f"No train utterance has {' or '.join(unused)} features, so none are used."
            )
        language = language_of([row.text for row in truth])
        cards = [one.replace(caveats=caveats or None, language=language) for one in cards]
        scores, files = {}, list[str]()
        for split in ("train", *self.splits):
            rows, by_seed = pool_folds(outcomes, split, truth)
            scores[split] = TaskScores.by_task(card.tasks, rows, by_seed)
            if split == "test":
                rows = [row.lacking({m: missing[m] for m in card.widths}) for row in rows]
                folder = ResultFolder(job.output.with_suffix(""))
                cards, files = folder.publish(self.runs, cards, rows, by_seed)
                self.handover.save(folder.place(SETTINGS), cards[0], self.protocol)
        result = ResultCard(
            corpus=self.corpus,
            model=self.model,
            counts=self.counts,
            missing={modality: len(rows) for modality, rows in masked.items()},
            without_any_modality=len(set.intersection(*(set(missing[m]) for m in card.widths))),
            caveats=caveats + self.caveats_of_protocol(card),
            train=scores["train"],
            dev=scores["dev"],
            test=scores.get("test"),
            encoder_heads=self.encoder_heads(cards) or None,
            unreadable={m: [row for row in rows if row.unreadable] for m, rows in masked.items()},
            causes=causes,
            audit=self.audit,
            files=files,
            provenance=self.provenance(job, cards),
        )
        result.write(job.output)
        print(describe(result, masked))

    def encoder_heads(self, cards: list[ModelCard]) -> dict[str, HeadScore]:
        """By extractor. In cross-validation, each is the mean over the folds."""
        (task, metric, points), found = self.fitted_to, defaultdict(list)
        for card in cards:
            for role, made in card.extractors.items():
                if isinstance(made, ExtractorCard) and made.weights and made.weights.history:
                    found[self.extractors[role]].append(max(e.dev for e in made.weights.history))
        return {
            name: HeadScore(task=task, metric=metric, dev=fmean(x) / points)
            for name, x in found.items()
        }

    def caveats_of_protocol(self, card: ModelCard) -> list[str]:
        """These say how to read the scores, and nothing of what one trained model is worth."""
        found = []
        if folds := self.folds:
            found.append(
                f"Cross-validated in {folds} folds by group, not on the corpus's own split. The "
                "dev scores are on the same utterances as the test scores."
            )
        for modality, count in Counter(
            x.modality
            for x in card.extractors.values()
            if isinstance(x, ExtractorCard) and x.fitted
        ).items():
            number, plural = (count, "s") if count > 1 else ("one", "")
            found.append(f"The seeds share {number} fine-tuned {modality} encoder{plural}.")
        return found

    def provenance(self, job: Job, cards: list[ModelCard]) -> Provenance:
        card = cards[0]
        extractors = {r: x.replace(name=self.extractors[r]) for r, x in card.extractors.items()}
        fixed = "the split, the features" + (" or the fine-tuned encoder" if self.encoders else "")
        return Provenance(
            key=job.key,
            settings=self.settings,
            code=card.code,
            source=card.source,
            tasks={
                name: task.replace(temperature=None, shift=0, error=None)
                for name, task in card.tasks.items()
            },
            extractors=extractors,
            versions=card.versions,
            device=", ".join(sorted({card.device for card in cards})),
            precision=card.precision,
            epochs_chosen=[card.epoch for card in cards],
            data=self.data,
            protocol=ResultProtocol(
                **self.protocol.model_dump(),
                folds=self.folds,
                selection=f"the latest epoch with about the best dev {card.training.select}",
                seeds=f"vary initial weights, batch order and dropout, not {fixed}",
            ),
        )


def pool_folds(
    outcomes: list[Outcome], split: str, truth: list[ScoredUtterance]
) -> tuple[list[ScoredUtterance], dict[int, dict[str, Decisions]]]:
    """The labelled rows of a split, and each seed's decisions on them over all its folds.

    A row is there once for each fold that trains on it.
    """
    rank = {row.id: i for i, row in enumerate(truth) if row.labels}
    by_seed: dict[int, dict[str, Decisions]] = {}
    for seed in dict.fromkeys(outcome.seed for outcome in outcomes):
        folds = [outcome for outcome in outcomes if outcome.seed == seed]
        ids = (id_ for fold in folds for id_ in fold.held_out.ids[split])
        pairs = sorted((rank[id_], i) for i, id_ in enumerate(ids) if id_ in rank)
        found = [fold.decisions(split) for fold in folds]
        rows, order = [truth[i] for i, _ in pairs], [i for _, i in pairs]
        by_seed[seed] = {t: Decisions.pooled([fold[t] for fold in found], order) for t in found[0]}
    return rows, by_seed


def plan_dev(planner: Planner, corpus: str, model: str) -> Job:
    if folds := planner.project.of(corpus).folds:
        raise SettingsError(
            f"{corpus} has `folds: {folds}`, where each dev row is another fold's test row. Dev "
            "results, sweeps and tuning would then choose settings on test. Make them with "
            "`--config folds=0`."
        )
    return plan(planner, corpus, model, ("dev",))


@cache
def plan(
    planner: Planner, corpus: str, model: str, splits: tuple[str, ...] = ("dev", "test")
) -> Job:
    p = planner.corpus(corpus)
    chosen, settings = p.settings.model(model), p.settings
    tasks, extractors = train.tasks_of(p, chosen), train.extractors_of(p, chosen)
    check_labelled(p, model, tasks, splits)
    runs, modalities = train.plan(p, model), train.modalities_of(p, chosen)
    extracted = {
        role: [extract.plan(p, name, fold) for fold in p.folds] for role, name in extractors.items()
    }
    encoders = [found.fitted for folds in extracted.values() for found in folds if found.fitted]
    first, label_set = next(iter(p.corpus.tasks.items()))  # which the encoders are fitted to
    kind = task_kind(*label_set)
    learnt = [*tasks, first] if encoders else tasks
    public = extractors.values() if "test" in splits and not settings.folds else []
    spec = Score(
        rule="result" if "test" in splits else "dev_result",
        corpus=corpus,
        model=model,
        splits=list(splits),
        runs=runs,
        training_hash=digest(
            sorted({(run.fold, Path(run.output).name[: train.SEEDLESS]) for run in runs})
        ),
        truth=share_truth(p, splits, tasks),
        listings={modality: p.listing_key(modality) for modality in modalities},
        extractors=extractors,
        encoders=encoders,
        fitted_to=(first, kind.deciding(), kind.points),
        published_features=[str(features.plan(planner, corpus, name).output) for name in public],
        counts=counts(p, tasks),
        folds=settings.folds,
        max_unreadable=settings.max_unreadable,
        settings=merge(
            settings.model_dump(
                mode="json",
                by_alias=True,
                exclude={
                    "models",
                    "extractors",
                    "device",
                    "tensorboard",
                    "studies",
                    "audio",
                    "video",
                },
            ),
            *(features.extractor_settings(p, name) for name in extractors.values()),
            {
                "precision": planner.precision,
                "model": chosen.settings.model_dump(mode="json", by_alias=True),
            },
        ),
        handover=Handover.of(settings, corpus, model, tasks, extractors, planner.precision),
        protocol=p.corpus.protocol,
        caveats=corpus_caveats(p, splits) + causal.caveats(p, modalities),
        data=DataHashes(
            split=rows_hash(p, None),
            labels={task: rows_hash(p, task) for task in learnt},
            inputs={modality: extracted[modality][0].inputs_hash for modality in modalities},
        ),
        audit=corpus_audit(p) if "test" in splits else None,
    )
    return p.add(spec, model, f"scoring {model}")


@cache
def corpus_caveats(p: CorpusPlanner, splits: tuple[str, ...]) -> list[str]:
    """What its reader noticed, and how far the splits overlap. Folds test on every dev row."""
    places = [p.splits[fold] for fold in p.folds]
    scored = ["test"] if p.settings.folds else splits
    found = (caveat for split in scored for caveat in overlap(p.corpus, places, split))
    return list(dict.fromkeys([*p.corpus.caveats, *found]))


@cache
def corpus_audit(p: CorpusPlanner) -> Audit:
    return audit(p.corpus)


@cache
def rows_hash(p: CorpusPlanner, task: str | None) -> str:
    """Of a task's labels, or else of each row's place: its dialogue, its speaker and its splits."""
    if task:
        labels = json.dumps([(u.id, u.labels[task]) for u in p.rows if task in u.labels])
        return short_hash(labels + (p.corpus.tasks[task].neutral or ""))
    places = [[p.splits[fold][u.id] for u in p.rows] for fold in p.folds]
    return short_hash(json.dumps([places, [(u.id, u.dialogue, u.speaker) for u in p.rows]]))


@cache
def share_truth(p: CorpusPlanner, splits: tuple[str, ...], tasks: tuple[str, ...]) -> str:
    rows = [
        ScoredUtterance(
            u.id,
            u.dialogue,
            u.speaker,
            u.text,
            {t: u.labels[t] for t in tasks if t in u.labels},
            u.group,
        )
        for u in p.corpus.utterances
        if p.settings.folds or u.split in ("train", *splits)
    ]
    return p.planner.share(LabelledRows.model_construct(rows=rows))


def check_labelled(
    p: CorpusPlanner, model: str, tasks: tuple[str, ...], splits: tuple[str, ...]
) -> None:
    for fold, task, split in product(p.folds, tasks, ("train", *splits)):
        if not any(task in u.labels and p.splits[fold][u.id] == split for u in p.rows):
            raise CorpusError(
                f"`{model}` predicts {task}, but no {split} row of {p.corpus.name} has a label for "
                f"it. Label some, or leave it out of `models.{model}.tasks`."
            )


def counts(p: CorpusPlanner, tasks: tuple[str, ...]) -> dict[str, int]:
    """Labelled utterances. In cross-validation, each is scored once as dev and once as test."""
    found = Counter(u.split for u in p.rows if not u.labels.keys().isdisjoint(tasks))
    if folds := p.settings.folds:
        total = found.total()
        return {"train": round(total * (folds - 2) / folds), "dev": total, "test": total}
    return {split: found[split] for split in SPLITS}
