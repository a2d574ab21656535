"""`affectflow evaluate`: the rows to score, each seed's decisions on them, and the result."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from affectflow.pipeline.api import planner_here
from affectflow.pipeline.corpora.corpus import Utterance
from affectflow.pipeline.corpora.npz import read_features
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.evaluate import features
from affectflow.pipeline.evaluate.matching import Match, Pairs, match
from affectflow.pipeline.evaluate.seen import seen
from affectflow.pipeline.features.dataset import Dataset, Features
from affectflow.pipeline.features.joined import by_modality
from affectflow.pipeline.files import digest
from affectflow.pipeline.items import Missing
from affectflow.pipeline.predict.inputs import check_turns
from affectflow.pipeline.predict.predictor import Predictor, as_read, speakers_of
from affectflow.pipeline.reports.result import (
    DataHashes,
    Result,
    ResultCard,
    ResultProtocol,
    ScoredUtterance,
    TaskScores,
    Transfer,
    write_predictions,
    write_utterances,
)
from affectflow.pipeline.settings.project import Project
from affectflow.pipeline.stages.planner import CorpusPlanner
from affectflow.pipeline.stages.score import rows_hash
from affectflow.pipeline.training.card import Decisions


@dataclass
class Request:
    corpus: str
    tasks: Pairs
    labels: Pairs
    without: list[str]
    allow_overlap: bool
    trust_code: bool
    configfiles: list[Path]


def evaluate(result: Result, request: Request, output: Path) -> ResultCard:
    if not result.card.test or result.card.evaluation:
        raise UserError(
            f"{result.path} holds no trained models. Name a result such as "
            f"results/{result.corpus}_{result.model}.json."
        )
    folds = result.protocol.folds * (request.corpus == result.corpus)
    planner = planner_here(Project(request.configfiles, {"folds": folds}))
    return Evaluation(result, planner.corpus(request.corpus), request).write(output)


def is_unchanged(result: Result, p: CorpusPlanner) -> bool:
    """Whether this is the result's corpus, with every row still in its split."""
    if data := result.provenance.data:
        return p.corpus.name == result.corpus and data.split == rows_hash(p, None)
    return p.corpus.name == result.corpus and p.corpus.protocol.tables == result.protocol.tables


class Evaluation:
    def __init__(self, result: Result, p: CorpusPlanner, request: Request) -> None:
        self.result, self.p, self.request, self.own = result, p, request, is_unchanged(result, p)
        if result.protocol.folds and not self.own:
            raise UserError(
                f"{result.path} is cross-validated, so its models can score only their own folds "
                f"of {result.corpus}. Build it with `--config folds=0`."
            )
        if unread := set(request.without) - result.extractors.keys():
            raise UserError(
                f"{result.path} reads no {min(unread)}. Give --without one of "
                f"{', '.join(result.extractors)}."
            )
        self.matches = match(result.tasks, p.corpus.tasks, request.tasks, request.labels)
        self.missing: dict[str, dict[str, Missing]] = defaultdict(dict)
        self.caveats = list(result.caveats if self.own else p.corpus.caveats)
        tested = [u for u in p.corpus.utterances if p.settings.folds or u.split == "test"]
        theirs = [found.theirs for found in self.matches.values()]
        labelled = [u for u in tested if not u.labels.keys().isdisjoint(theirs)]
        self.seen = set() if self.own else self.find_seen(tested) & {u.id for u in labelled}
        self.unshared: dict[str, Counter[str]] = {task: Counter() for task in self.matches}
        kept = (u for u in labelled if request.allow_overlap or u.id not in self.seen)
        self.rows = [row for row in map(self.scored, kept) if row.labels]
        self.whole = len(self.rows) == len(labelled)
        self.caveats += self.about_rows(len(labelled))

    def find_seen(self, tested: list[Utterance]) -> set[str]:
        result, planner = self.result, self.p.planner
        try:
            source = planner.corpus(result.corpus)
        except UserError as error:
            if not self.request.allow_overlap:
                raise UserError(
                    f"The model's own corpus is needed, to find the test rows that it was trained "
                    f"on. {error} To score without that check, add --allow-overlap."
                ) from error
            self.caveats.append("The model may have been trained on some of these utterances.")
            return set()
        if not is_unchanged(result, source):
            self.caveats.append(
                f"{result.corpus} has changed since the model was trained. A row that it has lost "
                "is not recognised as one that the model has seen."
            )
        held_out = {row.id for row in result.utterances}
        others = (u for u in source.corpus.utterances if u.id not in held_out)
        learnt = [u for u in others if u.labels or u.split != "test"]
        return seen(source.corpus, learnt, self.p.corpus, tested, planner.contents)

    def scored(self, u: Utterance) -> ScoredUtterance:
        labels = {}
        for task, found in self.matches.items():
            if given := u.labels.get(found.theirs):
                if label := found.label(given):
                    labels[task] = label
                else:
                    self.unshared[task]["|".join(given)] += 1
        return ScoredUtterance(u.id, u.dialogue, u.speaker, u.text, labels, u.group)

    def about_rows(self, labelled: int) -> Iterator[str]:
        result, name = self.result, self.p.corpus.name
        overlap = f"{len(self.seen):,} of the {labelled:,} test utterances of {name} occur in the "
        overlap += f"train or dev split of {result.corpus}"
        for task in self.matches:
            if not any(task in row.labels for row in self.rows):
                if self.seen and not self.unshared[task]:
                    raise UserError(f"{overlap}, so none is left to score. Use another corpus.")
                raise UserError(
                    f"No test utterance of {name} has a label that the model can give for "
                    f"`{task}`. Pair the classes with --labels."
                )
        if not self.own:
            yield f"The model was trained on {result.corpus}, and nothing was fitted on {name}."
        if self.seen:
            fate = "The scores are too high" if self.request.allow_overlap else "They are left out"
            yield f"{overlap}. {fate}."
        if left := [task for task in result.tasks if task not in self.matches]:
            yield f"Not scored, since the corpus has no such labels: {', '.join(left)}."
        for task, found in self.matches.items():
            yield from self.about_task(task, found)

    def about_task(self, task: str, found: Match) -> Iterator[str]:
        if counts := self.unshared[task]:
            listed = ", ".join(f"{name} {count:,}" for name, count in counts.most_common())
            yield (
                f"{counts.total():,} utterance(s) are left out of `{task}`, since the model lacks "
                f"their class ({listed})."
            )
        names = self.result.tasks[task].names
        if lacking := [name for i, name in enumerate(names) if not found.members[i].any()]:
            yield f"The model may not answer {' or '.join(lacking)}, which the corpus lacks."
        if scale := found.card.scale:
            values = found.card.kind.encode([row.labels.get(task) for row in self.rows])
            if not self.own and not 0.5 < np.nanstd(values) / scale.deviation < 2:
                yield f"`{task}` may have another scale here. If so, only `pearson` holds."

    def decide(self) -> dict[int, dict[str, Decisions]]:
        """By seed, in the order of the scored rows. A model reads their whole dialogues."""
        p, ids, found = self.p, list[str](), defaultdict(list)
        for fold in p.folds:
            tested = (u for u in p.rows if p.splits[fold][u.id] == "test")
            rows = {u.id: replace(u, dialogue=p.dialogues[u.id]) for u in tested}
            ids, data = [*ids, *rows], None
            for seed in self.result.seeds:
                folder = self.result.folder / f"seed{seed}" / (f"fold{fold}" if fold else "")
                predictor = Predictor(folder, trust_code=self.request.trust_code, fork=True)
                data = data or self.dataset(predictor, fold, rows)
                model = predictor.trained
                given = model.probabilities(data, range(len(rows)))
                for task, one in self.matches.items():
                    found[seed, task].append(one.decide(model.card.tasks[task], given[task]))
        position = {id_: i for i, id_ in enumerate(ids)}
        order = [position[row.id] for row in self.rows]
        by_seed: dict[int, dict[str, Decisions]] = defaultdict(dict)
        for (seed, task), folds in found.items():
            by_seed[seed][task] = Decisions.pooled(folds, order)
        return by_seed

    def dataset(self, predictor: Predictor, fold: int, rows: dict[str, Utterance]) -> Dataset:
        """The seeds of a fold share their extractors and scalers, and so this."""
        p, model, without = self.p, predictor.trained, self.request.without
        check_turns([*rows.values()], predictor.max_dialogue_turns)
        names = {role: card.name for role, card in self.result.provenance.extractors.items()}
        stores = features.stores(p, fold, rows, predictor.extraction, names, without)
        joined = by_modality(stores, model.network.sequences)
        found: dict[str, Features] = dict(joined)
        for modality in set(predictor.folder.imported) & p.corpus.features.keys() - {*without}:
            found[modality] = read_features(*p.corpus.features[modality])
        if not found:
            raise UserError(
                f"{p.corpus.name} offers nothing that the model may read. It was trained on "
                f"{', '.join(map(self.describe_input, model.scalers))}."
            )
        for modality in model.scalers:
            absent = (id_ for id_ in rows if id_ not in found.get(modality, ()))
            self.missing[modality] |= dict.fromkeys(absent, Missing(f"no {modality}"))
            self.missing[modality] |= joined[modality].absent([*rows]) if modality in joined else {}
            if modality in without:
                self.caveats.append(f"The {modality} is hidden from the model.")
            elif modality not in found:
                self.caveats.append(
                    f"The corpus lacks the model's {self.describe_input(modality)}."
                )
            elif modality not in joined and not self.own:
                self.caveats.append(f"Both corpora's {modality} features are taken to be alike.")
        inputs = as_read(model, found, speakers_of(model.card, rows, p.corpus.people))
        return Dataset([*rows.values()], inputs, model.scalers, model.network.sequences)

    def describe_input(self, modality: str) -> str:
        imported = hasattr(self.result.extractors[modality][0], "imported")
        return f"{modality} features from a file" if imported else f"raw {modality}"

    def write(self, output: Path) -> ResultCard:
        p, result, by_seed, masked = self.p, self.result, self.decide(), {}
        for modality, absent in self.missing.items():
            listing = p.listing(modality)
            clips = {row.id: listing.files[row.id] for row in self.rows}
            listing = listing.replace(files=clips, splits={})
            masked[modality] = listing.masked(absent, p.settings.max_unreadable)
            self.caveats += [] if self.own else listing.caveats(masked[modality], [])
        rows = [row.lacking(self.missing) for row in self.rows]
        tasks = {task: found.card for task, found in self.matches.items()}
        files = {seed: f"seed{seed}/predictions.csv" for seed in by_seed}
        for seed, name in files.items():
            write_predictions(output.with_suffix("") / name, tasks, rows, by_seed[seed])
        write_utterances(output.with_suffix("") / "utterances.json", rows)
        protocol = ResultProtocol(**p.corpus.protocol.model_dump(), folds=p.settings.folds)
        changes = {
            "protocol": protocol.model_copy(update={"comparable": False}),
            "data": self.hashes(),
        }
        card = ResultCard(
            corpus=p.corpus.name,
            model=result.path.stem,
            counts={"test": len(rows)},
            missing={modality: len(found) for modality, found in masked.items()},
            without_any_modality=sum(len(row.missing or ()) == len(masked) for row in rows),
            caveats=list(dict.fromkeys(self.caveats)),
            dev={},
            test=TaskScores.by_task(tasks, rows, by_seed),
            unreadable={m: [row for row in found if row.unreadable] for m, found in masked.items()},
            files=[*files.values(), "utterances.json"],
            evaluation=Transfer(
                result=str(result.path),
                hash=result.hash,
                without=self.request.without,
                classes={task: found.classes for task, found in self.matches.items()},
                unshared={task: dict(counts) for task, counts in self.unshared.items()},
                seen=sorted(self.seen),
            ),
            provenance=result.provenance.replace(tasks=tasks, **changes),
        )
        card.write(output)
        return card

    def hashes(self) -> DataHashes:
        """Those of the corpus's own results, as far as the same rows have the same labels."""
        split, labels = rows_hash(self.p, None), {}
        for task, found in self.matches.items():
            plain = [(name, name) for name in self.p.corpus.tasks[found.theirs].names]
            renamed = "" if [*found.classes.items()] == plain else digest(found.classes)
            labels[task] = rows_hash(self.p, found.theirs) + renamed
        split += "" if self.whole else digest([row.id for row in self.rows])
        return DataHashes(split=split, labels=labels, inputs={})
