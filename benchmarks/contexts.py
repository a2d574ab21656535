"""One epoch of fine-tuning roberta-base with a pass per dialogue, and with EmoBERTa's windows.

    python benchmarks/contexts.py CORPUS [STEPS]

Run it in a project folder. It times batches of evenly spread sizes and scales their mean to the
whole train split, so loading and the dev scores are left out. Each recipe keeps its own settings.
"""

import sys
import time

import torch
from baseline import labelled_turns

import affectflow
from affectflow.models.settings import Optimization
from affectflow.pipeline.compute import machine
from affectflow.pipeline.compute.runtime import Runtime, prepare_process
from affectflow.pipeline.extractors.roberta import Roberta
from affectflow.pipeline.extractors.weights import locate, named_weights
from affectflow.pipeline.settings.project import Project
from affectflow.pipeline.training.trainer import Trainer


def epoch_seconds(settings, train, runtime, steps):
    folder = locate(named_weights(settings.weights, settings.revision, "roberta"))
    objective = Roberta(settings, folder, runtime).fine_tuning(train, train)
    trainer = Trainer(objective, Optimization(optimizer="adamw", lr=settings.lr), runtime)
    objective.network.train()
    batches = list(objective.batches(1))
    batches.sort(key=lambda batch: len(batch) * max(len(passage.tokens) for passage in batch))
    sample = [batches[int((i + 0.5) * len(batches) / steps)] for i in range(steps)]
    ends = []
    for batch in [batches[-1], *sample]:  # the largest warms up
        trainer.step(batch, 1.0)["loss"].item()
        ends.append(time.perf_counter())
    runtime.release()
    tokens = sum(len(passage.tokens) for passage in objective.train.passages)
    return (ends[-1] - ends[0]) / steps * len(batches), tokens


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
