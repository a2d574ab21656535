"""One epoch of fine-tuning roberta-base with a pass per dialogue, and with EmoBERTa's windows.

    python benchmarks/contexts.py CORPUS

Run it in a project folder. It times a few steps of each and scales them by tokens to the whole
train split, so loading and the dev scores are left out. The windows run in fp32, as usual.
"""

import sys
import time

import torch

import affectflow
from affectflow.pipeline import weights
from affectflow.pipeline.items import Turn
from affectflow.pipeline.plan import machine
from affectflow.pipeline.plan.weights import record
from affectflow.pipeline.runtime import Runtime, prepare_process
from affectflow.pipeline.settings.project import Project
from affectflow.pipeline.training import finetune

STEPS = 4

prepare_process()
torch.set_num_threads(machine.usable_cores())
rows = [u for u in affectflow.read_corpus(sys.argv[1]).utterances if u.split == "train"]
turns = [Turn(u.dialogue, u.speaker, u.text) for u in rows]
train = finetune.Labelled(turns, torch.zeros(len(rows)).numpy())
seconds = []
for name, precision in (("roberta", "bf16"), ("roberta", "fp32"), ("roberta-window", "fp32")):
    settings = Project(values={"size": "small"}).top.extractor(name)
    runtime = Runtime(precision)
    folder = weights.locate(record(name, settings.weights, None))
    model, optimiser = finetune.prepare(folder, 7, settings, runtime)
    examples = finetune.labelled_passages(train, model.encoder, settings)
    batches = finetune.epoch_batches(examples, settings, 0)[: STEPS + 1]
    ends = []
    for batch in batches:  # the first step warms up
        labels = torch.zeros(len(finetune.turns_of(batch)), dtype=torch.long)
        finetune.step(model, optimiser, batch, labels, affectflow.Task(7), runtime).item()
        ends.append(time.perf_counter())
    timed = sum(len(passage.tokens) for batch in batches[1:] for passage in batch)
    whole = sum(len(passage.tokens) for passage in examples)
    seconds.append((ends[-1] - ends[0]) * whole / timed)
    print(f"{name}, {precision}: {whole:,} tokens, {seconds[-1]:,.0f} s an epoch", flush=True)
    runtime.release()
print(f"ratio: {seconds[2] / seconds[0]:.0f}× in bf16, {seconds[2] / seconds[1]:.0f}× in fp32")
