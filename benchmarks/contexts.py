"""One epoch of fine-tuning roberta-base with a pass per dialogue, and with EmoBERTa's windows.

    python benchmarks/contexts.py CORPUS [STEPS]

Run it in a project folder. It times batches of evenly spread sizes and scales their mean to the
whole train split, so loading and the dev scores are left out. Each recipe keeps its own settings.
"""

import sys
import time

import numpy as np
import torch

import affectflow
from affectflow.pipeline import weights
from affectflow.pipeline.items import Turn
from affectflow.pipeline.plan import machine
from affectflow.pipeline.plan.weights import record
from affectflow.pipeline.runtime import Runtime, prepare_process
from affectflow.pipeline.settings.project import Project
from affectflow.pipeline.training import finetune


def epoch_seconds(settings, train, runtime, steps):
    folder = weights.locate(record("roberta", settings.weights, None))
    model, optimiser = finetune.prepare(folder, 7, settings, runtime)
    for group in optimiser.param_groups:
        group["lr"] = settings.lr
    examples = finetune.labelled_passages(train, model.encoder, settings)
    batches = finetune.epoch_batches(examples, settings, 0)
    batches.sort(key=lambda batch: len(batch) * max(len(passage.tokens) for passage in batch))
    sample = [batches[int((i + 0.5) * len(batches) / steps)] for i in range(steps)]
    ends = []
    for batch in [batches[-1], *sample]:  # the largest warms up
        labels = torch.zeros(len(finetune.turns_of(batch)), dtype=torch.long)
        finetune.step(model, optimiser, batch, labels, affectflow.Task(7), runtime).item()
        ends.append(time.perf_counter())
    runtime.release()
    return (ends[-1] - ends[0]) / steps * len(batches), sum(len(p.tokens) for p in examples)


def main(corpus, steps=8):
    prepare_process()
    torch.set_num_threads(machine.usable_cores())
    rows = [u for u in affectflow.read_corpus(corpus).utterances if u.split == "train" and u.text]
    turns = [Turn(u.dialogue, u.speaker, u.text) for u in rows]
    train = finetune.Labelled(turns, np.zeros(len(rows)))
    settings = Project(values={"size": "small"}).of(corpus)[0]
    for precision in ["bf16", "fp32"][not machine.has_bf16("auto") :]:
        for name in ("roberta", "roberta-window"):
            found = epoch_seconds(settings.extractor(name), train, Runtime(precision), int(steps))
            print(f"{name}, {precision}: {found[0]:,.0f} s an epoch of {found[1]:,} tokens")


if __name__ == "__main__":
    main(*sys.argv[1:])
