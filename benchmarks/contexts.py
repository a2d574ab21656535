"""One epoch of fine-tuning roberta-base with a pass per dialogue, and with EmoBERTa's windows.

    python benchmarks/contexts.py CORPUS [STEPS]

Run it in a project folder. It times batches of evenly spread sizes and scales their mean to the
whole train split, so loading and the dev scores are left out. Each recipe keeps its own settings.
"""

import sys
import time

import torch

import affectflow
from affectflow.models.settings import Optimization
from affectflow.pipeline.compute import machine
from affectflow.pipeline.compute.runtime import Runtime, prepare_process
from affectflow.pipeline.extractors.roberta import Roberta
from affectflow.pipeline.extractors.weights import locate, named_weights
from affectflow.pipeline.items import Turn
from affectflow.pipeline.settings.project import Project
from affectflow.pipeline.training.tasks import task_kind
from affectflow.pipeline.training.trainer import Trainer


def labelled_turns(corpus, split):
    """A split's text, with its labels for the first task."""
    task, label_set = next(iter(corpus.tasks.items()))
    rows = [u for u in corpus.utterances if u.split == split and u.text]
    turns, kind = [Turn(u.dialogue, u.speaker, u.text) for u in rows], task_kind(*label_set)
    return affectflow.LabelledInputs(turns, kind.encode([u.labels.get(task) for u in rows]), kind)


def prepare(settings, train, dev, runtime):
    """The extractor, and the trainer that fine-tunes it."""
    folder = locate(named_weights(settings.weights, settings.revision, "roberta"))
    roberta = Roberta(settings, folder, runtime)
    optimization = Optimization(optimizer="adamw", lr=settings.lr)
    return roberta, Trainer(roberta.fine_tuning(train, dev), optimization, runtime)


def step_seconds(trainer, steps):
    """The mean time of so many steps, after one more that warms up on the largest batch."""
    trainer.network.train()
    batches = list(trainer.objective.batches(1))
    batches.sort(key=lambda batch: len(batch) * max(len(passage.tokens) for passage in batch))
    sample = [batches[int((i + 0.5) * len(batches) / steps)] for i in range(steps)]
    trainer.step(batches[-1], 1.0)["loss"].item()
    started = time.perf_counter()
    losses = [trainer.step(batch, 1.0)["loss"].detach() for batch in sample]
    losses[-1].item()  # as in training, a GPU is waited for only at the end
    return (time.perf_counter() - started) / steps


def epoch_seconds(settings, train, runtime, steps):
    _, trainer = prepare(settings, train, train, runtime)
    seconds = step_seconds(trainer, steps) * trainer.objective.steps_per_epoch
    runtime.release()
    return seconds, sum(len(passage.tokens) for passage in trainer.objective.train.passages)


def main(corpus, steps=8):
    prepare_process()
    torch.set_num_threads(machine.usable_cores())
    train = labelled_turns(affectflow.read_corpus(corpus), "train")
    settings = Project(values={"size": "small"}).of(corpus)
    for precision in ["bf16", "fp32"][not machine.has_bf16("auto") :]:
        for name in ("roberta", "roberta-window"):
            recipe = settings.extractor(name).settings
            found = epoch_seconds(recipe, train, Runtime(precision), int(steps))
            print(f"{name}, {precision}: {found[0]:,.0f} s an epoch of {found[1]:,} tokens")


if __name__ == "__main__":
    main(*sys.argv[1:])
