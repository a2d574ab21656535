"""A few steps of training in the user's own process, where `breakpoint()` and tracebacks work.

It reads the cached features, and stores no model and no score.
"""

import itertools
import subprocess
import sys
from pathlib import Path

import torch

from affectflow.models.base import Batch, Model
from affectflow.pipeline.api import planner_here
from affectflow.pipeline.compute.runtime import Runtime
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.settings.layers import from_words
from affectflow.pipeline.settings.project import Project
from affectflow.pipeline.stages import train
from affectflow.pipeline.stages.job import Job
from affectflow.pipeline.training.cost import count_parameters
from affectflow.pipeline.training.model import TrainedModel
from affectflow.pipeline.training.objective import ModelObjective
from affectflow.pipeline.training.trainer import Trainer, check_finite, seed_epoch

COMPARED = 8  # dialogues, or utterances for a model without context
TURNS = 32  # of each
TOLERANCE = 1e-3  # of a logit, which is far above rounding in fp32


def debug(corpus: str, name: str, steps: int, configfiles: list[Path], words: list[str]) -> None:
    """`words` are those of --config."""
    job, spec = with_features(corpus, name, configfiles, [*words, "folds=0"])
    experiment, card, _ = spec.load(job)
    seed_epoch(spec.seeds[0], 0)
    model = TrainedModel(card, experiment.model_class, experiment.scalers)
    runtime = Runtime(spec.precision, job.device)
    trainer = experiment.trainer(model, runtime)
    print(f"{name} on {corpus}, in {spec.precision} on {runtime.describe()}")
    assert isinstance(trainer.objective, ModelObjective)
    units = [unit[:TURNS] for unit in trainer.objective.units[:COMPARED]]
    together, *alone = (
        experiment.data.batch(some, runtime.device, torch.float32)[0]
        for some in (units, *([unit] for unit in units))
    )
    show_shapes(model.network, together)
    show_parameters(model.network)
    take_steps(trainer, steps)
    compare_alone(model.network, together, alone)


def with_features(
    corpus: str, name: str, configfiles: list[Path], words: list[str]
) -> tuple[Job, train.Train]:
    """The job that would train the first seed. The workflow makes any features that it lacks."""
    planner = planner_here(Project(configfiles, from_words(words)))
    p = planner.corpus(corpus)
    key = Path(train.plan(p, name)[0].output).name
    job, spec = planner.jobs[key], planner.specs[key]
    assert isinstance(spec, train.Train)
    planner.save()
    if targets := [path for path in job.inputs if not Path(path).exists()]:
        extractors = train.extractors_of(p, p.settings.model(name)).values()
        targets += [f"features/{corpus}/{extractor}.json" for extractor in extractors]
        settings = [f"--configfile={file}" for file in configfiles]
        run = [sys.executable, "-P", "-m", "affectflow", "run", *targets, "--cores=all", *settings]
        if subprocess.run([*run, "--config", *words], check=False).returncode:
            raise UserError("The features could not be made. The cause is above.")
    return job, spec


def show_shapes(network: Model, batch: Batch) -> None:
    dialogues = f" in {len(batch.dialogues)} dialogues" if network.context else ""
    print(f"\nA batch of {len(batch)} utterances{dialogues}")
    for modality, rows in batch.features.items():
        absent = int((batch.lengths[modality] == 0).sum())
        print(f"  features[{modality!r}]  {tuple(rows.shape)}, absent from {absent}")
    with torch.no_grad():
        logits = network.eval()(batch).logits
    for name, task in network.tasks.items():
        found, wanted = tuple(logits[name].shape) if name in logits else None, task.classes
        if found != (len(batch), wanted):
            raise UserError(
                f"`forward` gave {f'the shape {found}' if found else 'no logits'} for the task "
                f"`{name}`. Give a row per utterance and a column per class: {len(batch), wanted}."
            )
        print(f"  logits[{name!r}]  {found}")


def show_parameters(network: Model) -> None:
    print(f"\n{count_parameters(network):,} trained parameters")
    for name, module in network.named_children():
        if count := count_parameters(module):
            print(f"  {name:24} {count:12,}")


def take_steps(trainer: Trainer, steps: int) -> None:
    """At the full learning rate, and without any earlier stage."""
    waiting = {n: x for n, x in trainer.network.named_parameters() if x.requires_grad}
    for name, weight in waiting.items():
        weight.register_post_accumulate_grad_hook(lambda _, name=name: reached(name))

    def reached(name: str) -> None:
        waiting.pop(name, None)

    print("\nThe loss at each step")
    trainer.network.train()
    epochs = itertools.chain.from_iterable(map(trainer.objective.batches, itertools.count(1)))
    logged: dict[str, list[torch.Tensor]] = {}
    for step, batch in enumerate(itertools.islice(epochs, steps), 1):
        terms = trainer.step(batch, 1.0)
        print(f"  {step:3}  " + "  ".join(f"{name} {x:.4f}" for name, x in terms.items()))
        logged = {name: [*logged.get(name, []), x] for name, x in terms.items()}
        check_finite({name: torch.stack(values) for name, values in logged.items()}, epoch=1)
    if waiting:
        print(f"\nNo gradient reached {len(waiting)} parameter(s), such as {min(waiting)}.")


@torch.no_grad()
def compare_alone(network: Model, together: Batch, alone: list[Batch]) -> None:
    if len(alone) < 2:
        print("\nTrain has one dialogue, so its logits cannot be compared in a batch.")
        return
    parts = [network.eval()(batch).logits for batch in alone]
    for task, logits in network(together).logits.items():
        gap = (logits - torch.cat([part[task] for part in parts])).abs().max().item()
        if not gap <= TOLERANCE:
            raise UserError(
                f"A logit of `{task}` moves by {gap:.2g} with the rest of its batch. Look for a "
                "mean over the batch, padding that is not masked, attention across dialogues, or "
                "dropout that stays on in evaluation."
            )
    print("\nThe logits are the same alone and in a batch.")
