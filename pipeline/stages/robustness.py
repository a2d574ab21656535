"""Run trained models on test again with modalities hidden, and plot how their scores fall."""

from itertools import combinations, product
from pathlib import Path

import numpy as np

from affectflow.pipeline.files import WORK, digest, replacing
from affectflow.pipeline.reports.document import Hidden
from affectflow.pipeline.reports.result import Result, TaskScores
from affectflow.pipeline.stages import score, train
from affectflow.pipeline.stages.job import ClassSpec, Job, load_shared
from affectflow.pipeline.stages.planner import Planner, in_fold
from affectflow.pipeline.stages.studies import Study, keys_by_path
from affectflow.pipeline.stages.train import Examples, SeedRun, Train

SHARES = (0.25, 0.5, 0.75, 1.0)


def chances(ids: list[str], modality: str) -> np.ndarray:
    """From 0 to 1. Every model thus loses the same rows, and a larger share adds to them."""
    return np.array([int(digest([id_, modality])[:8], 16) for id_ in ids]) / 16**8


class Hide(ClassSpec):
    """The output has the probabilities under "seed/case/task". No label is read."""

    rule: str = "hide"
    trained: str  # the output of `Train`
    shards: list[str]
    seeds: list[int]
    cases: list[Hidden]

    suffix = ".safetensors"

    def inputs(self) -> list[str]:
        return [self.trained, *self.shards]

    def libraries(self) -> list[str]:
        return ["numpy"]

    def run(self, job: Job) -> None:
        import torch
        from safetensors.numpy import save_file

        from affectflow.models.base import Model
        from affectflow.pipeline.compute.progress import tracked
        from affectflow.pipeline.compute.runtime import Runtime
        from affectflow.pipeline.features.dataset import Dataset
        from affectflow.pipeline.training.card import ModelCard
        from affectflow.pipeline.training.model import TrainedModel

        torch.set_num_threads(job.threads)
        spec, cls = load_shared(Train, Path(self.trained).name), self.named_class().load(Model)
        device, models = Runtime("fp32", job.device).device, {}
        for seed in self.seeds:
            folder = Path(self.trained, f"seed{seed}")
            models[seed] = TrainedModel.load(folder, ModelCard.read(folder / "model.json"), cls)
            models[seed].network.to(device)
        examples = load_shared(Examples, spec.examples).rows
        test = [example for example in examples if example.split == "test"]
        features = spec.as_read(spec.open(cls.sequences)[1], examples)
        data = Dataset(test, features, models[self.seeds[0]].scalers, cls.sequences, WORK)
        drawn = {modality: chances([x.id for x in test], modality) for modality in features}
        found: dict[str, np.ndarray] = {}
        runs = list(product(enumerate(self.cases), self.seeds))
        for (i, case), seed in tracked(runs, job.title, len(runs), "passes"):
            shown = data.without({m: drawn[m] < case.share for m in case.modalities})
            given = models[seed].probabilities(shown, range(len(test)))
            found |= {f"{seed}/{i}/{task}": values for task, values in given.items()}
        with replacing(job.output) as draft:
            save_file(found, draft)


class Robustness(Study):
    rule: str = "robustness"
    cases: list[Hidden]
    runs: list[SeedRun]
    hidden: dict[str, str]  # the outputs of `Hide`, by those of `Train`

    def inputs(self) -> list[str]:
        return [*self.results, *self.hidden, *self.hidden.values()]

    def run(self, job: Job) -> None:
        from safetensors.numpy import load_file

        from affectflow.pipeline.reports import plots
        from affectflow.pipeline.reports.robustness import robustness

        result, scores = Result(next(iter(self.results))), {}
        stored = {trained: load_file(path) for trained, path in self.hidden.items()}
        outcomes = score.Outcome.of_each(self.runs)
        for i, case in enumerate(self.cases):
            for run, outcome in zip(self.runs, outcomes, strict=True):
                for task in result.tasks:
                    outcome.probabilities[f"test/{task}"] = stored[run.output][
                        f"{run.seed}/{i}/{task}"
                    ]
            rows, by_seed = score.pool_folds(outcomes, "test", result.utterances)
            scores[case] = TaskScores.by_task(result.tasks, rows, by_seed)
        document = robustness(result, scores)
        plots.write(document, job.output)
        self.publish(document, job)


def plan(planner: Planner, corpus: str, model: str) -> Job:
    p, result = planner.corpus(corpus), score.plan(planner, corpus, model)
    chosen, runs = p.settings.model(model), train.plan(p, model)
    used = tuple(train.modalities_of(p, chosen))
    cases = [
        Hidden(modalities, share)
        for count in range(1, len(used) + 1)
        for modalities in combinations(used, count)
        for share in (SHARES if count in (1, len(used)) else [1.0])
    ]
    hidden = {}
    for trained, fold in {run.output: run.fold for run in runs}.items():
        spec = Hide(
            code=chosen.code,
            options=chosen.settings.architecture(),
            trained=trained,
            shards=planner.jobs[Path(trained).name].inputs,
            seeds=[run.seed for run in runs if run.output == trained],
            cases=cases,
        )
        name = in_fold(model, fold)
        hidden[trained] = str(p.add(spec, name, f"hiding modalities from {name}").output)
    study = Robustness(
        name=f"{corpus}_{model}_robustness",
        results=keys_by_path([result]),
        cases=cases,
        runs=runs,
        hidden=hidden,
    )
    return p.add(study, f"{model}_robustness", f"robustness of {model}")
