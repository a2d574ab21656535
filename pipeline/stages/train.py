"""Train some seeds of one model on one split. Test labels never reach this stage.

The output has a folder per seed, with the model, its history, and its probabilities.
"""

import math
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from affectflow.models.settings import MODALITIES, Modality, Training
from affectflow.pipeline.cache.libraries import recorded_versions
from affectflow.pipeline.classes import UserClass, is_built_in
from affectflow.pipeline.compute.machine import is_exclusive, usable_cores
from affectflow.pipeline.compute.progress import tracked
from affectflow.pipeline.compute.runtime import Runtime, keep_plans
from affectflow.pipeline.compute.workers import map_in_order
from affectflow.pipeline.corpora.corpus import Example, LabelSet
from affectflow.pipeline.errors import SettingsError
from affectflow.pipeline.extractors.card import Precision
from affectflow.pipeline.features.coverage import Listing
from affectflow.pipeline.features.people import people_of
from affectflow.pipeline.files import Record, digest, link, remove, replacing
from affectflow.pipeline.items import Missing
from affectflow.pipeline.settings.project import ChosenModel
from affectflow.pipeline.settings.studies import JOIN
from affectflow.pipeline.stages import causal, extract
from affectflow.pipeline.stages.job import ClassSpec, Job, load_shared
from affectflow.pipeline.stages.planner import CorpusPlanner, in_fold
from affectflow.pipeline.training.card import Decoding, ModelCard, Scope
from affectflow.pipeline.training.cost import COST, Cost, count_parameters
from affectflow.pipeline.training.history import write_history

if TYPE_CHECKING:
    from affectflow.pipeline.features.dataset import Features
    from affectflow.pipeline.features.joined import Joined
    from affectflow.pipeline.features.store import Store
    from affectflow.pipeline.training.experiment import Experiment

POSITIONS = {"first": 0, "second": 1}
SEEDLESS = 12  # so many digits of a key are the same whatever the seeds


class Examples(Record):
    rows: list[Example]


class Speakers(Record):
    people: dict[str, str]  # by id, as `Centred` takes them


class HeldOut(Record):
    """held_out.json in the output."""

    ids: dict[str, list[str]]  # by split, in the order of the probabilities
    missing: dict[str, dict[str, Missing]]  # by modality, then by id
    partial: dict[str, int] = {}  # by modality: how many of those only some extractors lack


class Train(ClassSpec):
    """`options` holds a built-in model's architecture too."""

    rule: str = "train"
    seeds: list[int]
    training: Training
    tasks: dict[str, LabelSet]
    examples: str  # the key of the `Examples`
    shards: dict[str, list[str]]  # by role, as in `ModelCard.extractors`
    centred_within: Scope | None
    speakers: str | None  # the key of the `Speakers`, if features are centred
    decoding: Decoding
    precision: Precision
    listings: dict[Modality, str]  # the keys of the `Listing`s
    max_unreadable: float
    check_causal: bool  # a user's class must show that it is, once it is built

    suffix = ""
    unkeyed = {"seeds", "listings", "max_unreadable"}

    def key(self, source_hash: str) -> str:
        return super().key(source_hash)[:SEEDLESS] + digest(self.seeds)[SEEDLESS:]

    def inputs(self) -> list[str]:
        return [path for paths in self.shards.values() for path in paths]

    def libraries(self) -> list[str]:
        return ["numpy", "torch._dynamo"]  # the optimizer would import it in every worker

    def open(self, sequences: bool) -> tuple[dict[str, "Store"], dict[str, "Joined"]]:
        """The features by role, and by modality."""
        from affectflow.pipeline.features.joined import by_modality
        from affectflow.pipeline.features.store import Store

        stores = {role: Store(paths) for role, paths in self.shards.items()}
        return stores, by_modality(stores.values(), sequences)

    def load(self, job: Job) -> tuple["Experiment", ModelCard, HeldOut]:
        """All that the seeds share."""
        from affectflow.models.base import Model
        from affectflow.pipeline.training.experiment import Experiment
        from affectflow.pipeline.training.model import TrainedModel

        examples, named = load_shared(Examples, self.examples).rows, self.named_class()
        model_class = named.load(Model)
        stores, joined = self.open(model_class.sequences)
        missing = {m: found.absent([x.id for x in examples]) for m, found in joined.items()}
        for modality, key in self.listings.items():  # stops here if too many files are unreadable
            load_shared(Listing, key).masked(missing[modality], self.max_unreadable)
        features = self.as_read(joined, examples)
        experiment = Experiment(model_class, examples, self.tasks, features, self.training)
        card = ModelCard(
            code=self.code,
            code_hash=named.own_hash if isinstance(named, UserClass) else None,
            architecture=self.options,
            training=self.training,
            tasks=experiment.tasks,
            precision=self.precision,
            decoding=self.decoding,
            source=job.source_hash,
            widths=experiment.widths,
            extractors={
                r: s.card for r, s in stores.items() if s.card.modality in experiment.widths
            },
            features={modality: joined[modality].hash for modality in experiment.widths},
            centred_within=self.centred_within,
            versions=recorded_versions(),
        )
        if self.check_causal:
            causal.check_built(self.code, TrainedModel(card, model_class, {}).network)
        ids = {s: [examples[i].id for i in found] for s, found in experiment.positions.items()}
        partial = {modality: found.partial() for modality, found in joined.items()}
        return experiment, card, HeldOut(ids=ids, missing=missing, partial=partial)

    def run(self, job: Job) -> None:
        """Load the features once, then train the seeds side by side on one core each."""
        import torch._dynamo  # noqa: F401
        from safetensors.numpy import save_file

        keep_plans(512)  # a step has a few hundred small shapes, and the next step has the same
        (experiment, card, held_out), unfinished = self.load(job), job.checkpoints

        def train(seed: int) -> None:
            runtime = Runtime(self.precision, job.device, tensorboard=job.tensorboard)
            checkpoint = unfinished / f"seed{seed}.pt"
            title = f"{job.title}, seed {seed}"
            untimed = bool(experiment.solved) or any(unfinished.glob(f"seed{seed}.*"))
            start = time.monotonic()
            model, history = experiment.train(card.replace(seed=seed), runtime, title, checkpoint)
            cost = Cost(
                parameters=count_parameters(model.network),
                seconds=None if untimed else time.monotonic() - start,
            )
            probabilities = {
                f"{split}/{task}": values
                for split, positions in experiment.positions.items()
                for task, values in model.probabilities(experiment.data, positions).items()
            }
            runtime.release()
            with replacing(unfinished / f"seed{seed}") as folder:
                folder.mkdir()
                model.save(folder)
                write_history(folder / "history.json", history)
                cost.write(folder / COST)
                save_file(probabilities, folder / "probabilities.safetensors")
            for saved in unfinished.glob(f"seed{seed}.*"):  # earlier stages have their own
                remove(saved)
            print(f"{title}: kept epoch {model.card.epoch} of {len(history)}")

        left = [seed for seed in self.seeds if not (unfinished / f"seed{seed}").exists()]
        workers = 1 if is_exclusive(job.device) else workers_for(len(left), job.threads)
        list(tracked(map_in_order(train, left, workers), job.title, len(left), "seeds"))
        with replacing(job.output) as draft:
            for name in (f"seed{seed}" for seed in self.seeds):
                shutil.copytree(unfinished / name, draft / name, copy_function=link)
            held_out.write(draft / "held_out.json")

    def as_read(
        self, joined: dict[str, "Joined"], examples: list[Example]
    ) -> Mapping[str, "Features"]:
        """Centred on their speakers, if the settings ask for that."""
        from affectflow.pipeline.features.centred import Centred

        if not self.speakers:
            return joined
        people = load_shared(Speakers, self.speakers).people
        train = {example.id for example in examples if example.split == "train"}
        return {m: Centred.fit(x, people, x.sequences, train) or x for m, x in joined.items()}


def workers_for(seeds: int, threads: int) -> int:
    """With the machine to itself, a job runs five seeds on two cores as three and then two."""
    if 1 < threads < seeds and threads >= usable_cores():
        return math.ceil(seeds / (seeds // threads))
    return min(seeds, threads)


class SeedRun(NamedTuple):
    """One seed on one fold."""

    seed: int
    fold: int
    output: str  # of the job that trains it

    @property
    def folder(self) -> Path:
        return Path(self.output, f"seed{self.seed}")


@cache
def plan(p: CorpusPlanner, name: str) -> list[SeedRun]:
    model = p.settings.model(name)
    check_turns(p, model)
    tasks, modalities = tasks_of(p, model), modalities_of(p, model)
    extractors, centred = extractors_of(p, model), model.settings.centre_speakers
    if refusal := causal.refusal(p, model, extractors.values()):
        raise SettingsError(refusal)
    scope: Scope = "dialogue" if p.corpus.protocol.local_speakers else "corpus"
    runs = []
    for fold in p.folds:
        spec = Train(
            code=model.code,
            options=model.settings.architecture(),
            seeds=[],
            training=model.settings.training(),
            tasks={task: p.corpus.tasks[task] for task in tasks},
            examples=share_examples(p, tasks, fold),
            shards={role: extract.plan(p, one, fold).shards for role, one in extractors.items()},
            centred_within=scope if centred else None,
            speakers=share_speakers(p, name, fold) if centred else None,
            decoding=Decoding(**{m: getattr(p.settings, m) for m in modalities if m != "text"}),
            precision=p.planner.precision,
            listings={modality: p.listing_key(modality) for modality in modalities},
            max_unreadable=p.settings.max_unreadable,
            check_causal=p.settings.causal and not is_built_in(model.code),
        )
        label, seeds = in_fold(name, fold), p.settings.seeds
        left = set(seeds)
        for group in seed_groups(p.planner.key(spec), seeds):
            log = label if group == sorted(seeds) else f"{label}-seed{group[0]}"
            job = p.add(
                spec.replace(seeds=group), log, f"training {label}", len(group), len(p.folds)
            )
            runs += [SeedRun(seed, fold, str(job.output)) for seed in group if seed in left]
            left -= set(group)
    return sorted(runs, key=lambda run: (p.settings.seeds.index(run.seed), run.fold))


def check_turns(p: CorpusPlanner, model: ChosenModel) -> None:
    if limit := getattr(model.settings, "max_turns", None):
        sizes = Counter((u.dialogue, p.dialogues[u.id]) for u in p.rows)
        (dialogue, _), turns = sizes.most_common(1)[0]
        if turns > limit:
            raise SettingsError(
                f"The dialogue {dialogue} of {p.corpus.name} has {turns:,} utterances, and "
                f"`{model.name}` takes {limit:,}. Divide it or, with memory to spare, raise "
                f"`models.{model.name.partition(JOIN)[0]}.max_turns`."
            )


def seed_groups(key: str, seeds: list[int]) -> Iterator[list[int]]:
    """Seeds that an earlier job has trained stay with that job, and one new job takes the rest."""
    left = set(seeds)
    for earlier in sorted(Path("work/train").glob(f"{key[:SEEDLESS]}*")):
        trained = {int(folder.name.removeprefix("seed")) for folder in earlier.glob("seed*")}
        if trained & left:
            left -= trained
            yield sorted(trained)
    if left:
        yield sorted(left)


def tasks_of(p: CorpusPlanner, model: ChosenModel) -> tuple[str, ...]:
    offered, name = list(p.corpus.tasks), model.name
    aliases = {word: offered[i] for word, i in POSITIONS.items() if i < len(offered)}
    aliases |= {task.lower(): task for task in offered}
    _, leader = p.settings.studies.split_rival(p.settings.models, name)
    wanted = model.settings.tasks or offered[: p.settings.model(leader).settings.default_tasks]
    if task := next((task for task in wanted if task.lower() not in aliases), None):
        raise SettingsError(
            f"`{name}` needs the task `{task}`, but {p.corpus.name} has only {', '.join(offered)}. "
            f"Change `models.{name}.tasks`, or name the label columns in "
            f"`corpora.{p.corpus.name}.tasks`."
        )
    tasks = tuple(dict.fromkeys(aliases[task.lower()] for task in wanted))
    if model.settings.exact_tasks and len(tasks) != (needed := model.settings.default_tasks):
        raise SettingsError(
            f"`{name}` learns {needed} tasks together, but on {p.corpus.name} it would get "
            f"{len(tasks)}: {', '.join(tasks)}. Name {needed} label columns in "
            f"`corpora.{p.corpus.name}.tasks` and `models.{name}.tasks`, or choose another model."
        )
    return tasks


def modalities_of(p: CorpusPlanner, model: ChosenModel) -> list[Modality]:
    wanted = set(p.settings.modalities) & set(model.settings.modalities or MODALITIES)
    if not (used := [m for m in MODALITIES if m in wanted and p.corpus.has(m)]):
        raise SettingsError(
            f"{p.corpus.name} has none of the modalities that `{model.name}` may use. Change "
            f"`modalities` or `models.{model.name}.modalities`."
        )
    return used


def extractors_of(p: CorpusPlanner, model: ChosenModel) -> dict[str, str]:
    """Their names by role. A corpus's own features stand in for all of a modality's, once."""
    found = {}
    for modality in modalities_of(p, model):
        found[str(modality)], *others = model.settings.extractors(modality)
        if modality not in p.corpus.features:
            found |= {f"{modality}-{n}": name for n, name in enumerate(others, 2)}
    return found


def share_speakers(p: CorpusPlanner, model: str, fold: int) -> str:
    """A speaker counts as another in each split, so that no split enters another's features."""
    found = people_of(p.rows, p.corpus.people, p.corpus.protocol.local_speakers)
    splits = p.splits[fold]
    people = {u.id: who and f"{splits[u.id]} {who}" for u, who in zip(p.rows, found, strict=True)}
    spoken = Counter(who for id_, who in people.items() if who and splits[id_] == "train")
    if max(spoken.values(), default=0) < 2:
        raise SettingsError(
            f"`models.{model}.centre_speakers` needs speakers with several utterances, and the "
            f"train split of {p.corpus.name} has none. Name them in a `speaker` column, or set it "
            "to false."
        )
    return p.planner.share(Speakers.model_construct(people=people))


@cache
def share_examples(p: CorpusPlanner, tasks: tuple[str, ...], fold: int) -> str:
    rows, splits = [], p.splits[fold]
    for u in p.rows:
        labels = {} if splits[u.id] == "test" else {t: u.labels[t] for t in tasks if t in u.labels}
        soft = (t for t in p.corpus.soft if t in tasks and t in u.ratings)
        ratings = {task: u.ratings[task] for task in soft if splits[u.id] == "train"}
        rows.append(Example(u.id, splits[u.id], p.dialogues[u.id], u.speaker, labels, ratings))
    return p.planner.share(Examples.model_construct(rows=rows))
