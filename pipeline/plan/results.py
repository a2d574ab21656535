"""The jobs from features to a model's result, and the views that give them public names."""

from collections import Counter
from functools import cache
from itertools import product
from typing import Any

from affectflow.pipeline.classes import code_hash
from affectflow.pipeline.corpora.corpus import SPLITS
from affectflow.pipeline.errors import CorpusError, SettingsError
from affectflow.pipeline.files import digest
from affectflow.pipeline.plan import keys
from affectflow.pipeline.plan.features import FeaturePlan
from affectflow.pipeline.plan.sources import source_hash
from affectflow.pipeline.settings.models import ModelSettings

POSITIONS = {"first": 0, "second": 1}


class ResultPlan:
    def __init__(self, features: FeaturePlan, prepared: list[str]) -> None:
        self.features, self.prepared = features, prepared
        self.corpus, self.settings = features.corpus, features.settings
        self.table = cache(self._table)
        self.truth = cache(self._truth)
        self.files = cache(self._files)

    def features_view(self, name: str) -> str:
        found = self.features.of(name)
        spec = {
            "corpus": self.corpus.name,
            "extractor": name,
            "modality": found.modality,
            "shards": found.shards,
            "clips": self.files(found.modality),
            "max_unreadable": self.settings.max_unreadable,
            "prepared": self.prepared,
        }
        return keys.job("features_view", f"{self.corpus.name}: {name}", found.shards, spec)

    def _files(self, modality: str) -> str:
        """Each utterance's file and stated length, for reports on what could not be read."""
        clips = (
            (u, None if modality == "text" else getattr(u, modality)) for u in self.features.rows
        )
        return keys.stored([[u.id, clip and clip.path, u.seconds] for u, clip in clips])

    def result(self, name: str, parts: tuple[str, ...] = ("dev", "test")) -> str:
        """The job that scores a model on `parts`. It alone holds test labels."""
        model = self.settings.model(name)
        tasks, extractors = self.tasks(name, model), self.extractors(name, model)
        self.check_labelled(name, tasks, parts)
        trained = self.trained(name, model, tasks, extractors)
        inputs = [trained]
        if "test" in parts and not self.settings.folds:
            inputs += [f"features/{self.corpus.name}/{e}.json" for e in extractors.values()]
        spec = {
            "corpus": self.corpus.name,
            "model": name,
            "trained": trained,
            "parts": parts,
            "truth": self.truth(parts, tasks),
            "counts": self.counts(tasks),
            "seeds": self.settings.seeds,
            "extractors": extractors,
            "settings": {
                **self.settings.model_dump(
                    mode="json", exclude={"models", "extractors", "device", "studies"}
                ),
                "precision": self.features.precision,
                "model": model.model_dump(mode="json", by_alias=True),
            },
            "protocol": self.corpus.protocol,
            "caveats": self.corpus.caveats,
            "prepared": self.prepared,
        }
        return keys.job("score", f"{self.corpus.name}: scoring {name}", inputs, spec)

    def trained(
        self, name: str, model: ModelSettings, tasks: tuple[str, ...], extractors: dict[str, str]
    ) -> str:
        """One job trains all seeds and folds. Each has its own key, and is trained only once."""
        code = model.implementation
        recipe = {
            "code": code,
            "code_hash": code_hash(code),
            "architecture": model.architecture(),
            "training": model.training(),
            "tasks": {task: self.corpus.tasks[task]._asdict() for task in tasks},
            "precision": self.features.precision,
            "decoding": {
                m: getattr(self.settings, m).model_dump() for m in extractors if m != "text"
            },
            "source": source_hash(f"{keys.JOBS}.train", code),
        }
        folds, inputs = [], []
        for fold in range(1, self.settings.folds + 1) or [0]:
            shards = {m: self.features.of(e, fold).shards for m, e in extractors.items()}
            data = {"table": self.table(tasks, fold), "shards": shards}
            runs = {seed: digest([recipe, data, seed]) for seed in self.settings.seeds}
            folds.append({**data, "fold": fold, "runs": list(runs.items())})
            inputs += [path for paths in shards.values() for path in paths]
        spec = {
            "recipe": recipe,
            "folds": folds,
            "clips": {m: self.files(m) for m in extractors},
            "max_unreadable": self.settings.max_unreadable,
        }
        title = f"{self.corpus.name}: training {name}"
        hints = {"imports": ["torch._dynamo"], "seeds": len(self.settings.seeds)}
        return f"work/train/{keys.job('train', title, inputs, spec, code, **hints)}"

    def tasks(self, name: str, model: ModelSettings) -> tuple[str, ...]:
        offered = list(self.corpus.tasks)
        aliases = {word: offered[i] for word, i in POSITIONS.items() if i < len(offered)}
        aliases |= {task.lower(): task for task in offered}
        for task in model.tasks or []:
            if task.lower() not in aliases:
                raise SettingsError(
                    f"`{name}` needs the task `{task}`, but {self.corpus.name} has only "
                    f"{', '.join(offered)}. Change `models.{name}.tasks`, or name the label "
                    f"columns in `corpora.{self.corpus.name}.tasks`."
                )
        chosen = [aliases[task.lower()] for task in model.tasks or offered[: model.default_tasks]]
        return tuple(dict.fromkeys(chosen))

    def check_labelled(self, name: str, tasks: tuple[str, ...], parts: tuple[str, ...]) -> None:
        for split in self.features.splits[bool(self.settings.folds) :]:
            found = {(task, split[u.id]) for u in self.features.rows for task in u.labels}
            for task, part in product(tasks, ("train", *parts)):
                if (task, part) not in found:
                    raise CorpusError(
                        f"`{name}` predicts {task}, but no {part} row of {self.corpus.name} has a "
                        f"label for it. Label some, or leave it out of `models.{name}.tasks`."
                    )

    def extractors(self, name: str, model: ModelSettings) -> dict[str, str]:
        wanted = set(self.settings.modalities) & set(model.modalities or self.settings.modalities)
        used = [m for m in ("text", "audio", "video") if m in wanted and self.features.has(m)]
        if not used:
            raise SettingsError(
                f"{self.corpus.name} has none of the modalities that `{name}` may use. Change "
                f"`modalities` or `models.{name}.modalities`."
            )
        return {modality: getattr(model, modality) for modality in used}

    def _table(self, tasks: tuple[str, ...], fold: int) -> str:
        """The rows as training sees them: without test labels."""
        split, dialogue = self.features.splits[fold], self.features.conversations
        rows = []
        for u in self.features.rows:
            labels = [None if split[u.id] == "test" else u.labels.get(task) for task in tasks]
            rows.append([u.id, split[u.id], dialogue[u.id], u.speaker, labels])
        return keys.stored(rows)

    def _truth(self, parts: tuple[str, ...], tasks: tuple[str, ...]) -> str:
        rows = [u for u in self.corpus.utterances if self.settings.folds or u.split in parts]
        labelled = ((u, {task: u.labels[task] for task in tasks if task in u.labels}) for u in rows)
        return keys.stored([[u.id, u.dialogue, u.speaker, u.text, found] for u, found in labelled])

    def counts(self, tasks: tuple[str, ...]) -> dict[str, Any]:
        """Labelled utterances. In cross-validation, each is scored once as dev and once as test."""
        labelled = [u for u in self.corpus.utterances if u.labels.keys() & set(tasks)]
        if folds := self.settings.folds:
            train = round(len(labelled) * (folds - 2) / folds)
            return {"train": train, "dev": len(labelled), "test": len(labelled)}
        counts = Counter(u.split for u in labelled)
        return {split: counts[split] for split in SPLITS}
