"""The field's usual scripts, in our own plain rendering. Each stage is one command.

    python baseline.py STAGE CORPUS WORKERS

It runs in a project folder, takes its settings from there, and writes under baseline/. Per clip,
one ffmpeg process writes a WAV and another writes BMP frames. Each encoder takes one clip per call
in fp32, in a pool of workers that each load it once. Training is padded and in fp32, seed after
seed. It shares affectflow's corpus readers, training loop and optimiser, which only helps it.
"""

import multiprocessing
import os
import subprocess
import sys
import wave
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from importlib import import_module
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from PIL import Image

import affectflow
import plain_extractors as plain
from affectflow.pipeline import weights
from affectflow.pipeline.files import digest
from affectflow.pipeline.items import Turn
from affectflow.pipeline.plan.weights import record
from affectflow.pipeline.runtime import Runtime
from affectflow.pipeline.settings.project import Project

OUT = Path("baseline")
FFMPEG = ["ffmpeg", "-nostdin", "-v", "fatal", "-y", "-threads", "1"]
GPU_WORKERS = 4  # more of them only queue for the GPU


def place(kind, utterance_id):
    (OUT / kind).mkdir(parents=True, exist_ok=True)
    return OUT / kind / digest(utterance_id)


class Baseline:
    def __init__(self, corpus, workers):
        self.corpus, self.workers = affectflow.read_corpus(corpus), workers
        self.settings = Project().of(corpus)[0]
        self.device, self.same_faces = self.settings.device, False

    def weights(self, name):
        return weights.locate(record(name, self.settings.extractor(name).weights, None))

    def decode(self):
        def source(clip, cap):
            start = clip.start or 0
            length = min(cap, clip.end - start) if clip.end else cap
            return [
                *FFMPEG,
                *(["-ss", str(start)] * (start > 0)),
                "-t",
                str(length),
                "-i",
                clip.path,
            ]

        def one(u):
            audio, video = self.settings.audio, self.settings.video
            if u.audio:
                wav = ["-vn", "-ac", "1", "-ar", "16000", f"{place('wav', u.id)}.wav"]
                subprocess.run([*source(u.audio, audio.max_seconds), *wav])
            if u.video:
                a, b, c, d = u.video.crop or (0, 0, 1, 1)
                steps = f"fps={video.fps},crop=iw*{c - a}:ih*{d - b}:iw*{a}:ih*{b}"
                (folder := place("frames", u.id)).mkdir(exist_ok=True)
                command = [*source(u.video, video.max_seconds), "-an"]
                subprocess.run([*command, "-vf", steps, folder / "%04d.bmp"])
                if not any(folder.iterdir()):  # the clip is shorter than half a period
                    subprocess.run([*command, "-frames:v", "1", folder / "0001.bmp"])

        with ThreadPoolExecutor(self.workers) as pool:
            list(pool.map(one, self.corpus.utterances))

    def extract(self, name):
        units = [[u] for u in self.corpus.utterances]
        if name == "same-faces":  # the faces that affectflow looks for, in full-size frames
            name, self.same_faces = "visextnet", True
        if name == "roberta":
            spoken = [u for u in self.corpus.utterances if u.text]
            units = [list(unit) for _, unit in groupby(spoken, lambda u: u.dialogue)]
        gpu = self.device == "cuda" and name != "opensmile"
        workers = min(self.workers, GPU_WORKERS) if gpu else self.workers
        os.environ["OMP_NUM_THREADS"] = str(self.workers // workers)
        os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
        for module in self.settings.extractor(name).imports:
            import_module(module)  # once, for all the workers
        fork = multiprocessing.get_context("fork")
        pool = [
            fork.Process(target=self.work, args=(name, units[i::workers])) for i in range(workers)
        ]
        for process in pool:
            process.start()
        for process in pool:
            process.join()
        sys.exit(any(process.exitcode for process in pool))

    def work(self, name, units):
        encode = self.encoder(name)
        for unit in units:
            for u, features in zip(unit, encode(unit), strict=True):
                if features is not None and np.isfinite(features).all():
                    np.save(place("same-faces" if self.same_faces else name, u.id), features)

    def encoder(self, name):
        """From a dialogue's utterances, or a list of one, to their features."""
        settings, device = self.settings.extractor(name), self.device
        if name == "roberta":
            encode = plain.dialogue(OUT / "finetuned", device)
            return lambda unit: encode([Turn(u.dialogue, u.speaker, u.text) for u in unit])
        folder, smallest = settings.weights and self.weights(name), 20
        if self.same_faces:
            side = min(Image.open(next(OUT.glob("frames/*/*.bmp"))).size)
            smallest = round(settings.min_face * max(1, side / self.settings.video.short_side))
        encode = plain.for_settings(name, settings, folder, device, smallest)
        read = {"text": lambda u: u.text or None, "audio": sound, "video": frames}[settings.input]
        return lambda unit: [None if (found := read(unit[0])) is None else encode(found)]

    def finetune(self):
        import torch

        from affectflow.models.base import Task
        from affectflow.pipeline.training.checkpoint import Checkpoint
        from affectflow.pipeline.training.finetune import Labelled, finetune
        from affectflow.pipeline.training.labels import encode

        torch.set_num_threads(self.workers)
        task, labels = next(iter(self.corpus.tasks.items()))

        def part(split):
            rows = [u for u in self.corpus.utterances if u.split == split and u.text]
            turns = [Turn(u.dialogue, u.speaker, u.text) for u in rows]
            return Labelled(turns, encode([u.labels.get(task) for u in rows], *labels))

        encoder, _ = finetune(
            self.weights("roberta"),
            part("train"),
            part("dev"),
            Task(len(labels.names), labels.multilabel),
            self.settings.extractor("roberta"),
            Runtime("fp32", self.device),
            Checkpoint(OUT / "finetune.pt"),
        )
        encoder.network.save_pretrained(OUT / "finetuned")
        encoder.tokenizer.save_pretrained(OUT / "finetuned")

    def train(self, name):
        import torch

        from affectflow.pipeline.training.checkpoint import Checkpoint
        from affectflow.pipeline.training.experiment import Experiment

        torch.set_num_threads(self.workers if self.device == "cpu" else 1)
        model, rows = self.settings.model(name), self.corpus.utterances
        tasks = dict(list(self.corpus.tasks.items())[: model.default_tasks])
        recipe = {
            "code": f"plain_models:Plain{name.upper()}",
            "architecture": model.architecture(),
            "training": model.training(),
            "tasks": {task: labels._asdict() for task, labels in tasks.items()},
        }
        table = [[u.id, u.split, u.dialogue, u.speaker, [*map(u.labels.get, tasks)]] for u in rows]
        stores = {m: Arrays(getattr(model, m), rows) for m in ("text", "audio", "video")}
        experiment, runtime = Experiment(recipe, table, stores), Runtime("fp32", self.device)
        for seed in self.settings.seeds:
            (folder := OUT / name / f"seed{seed}").mkdir(parents=True)
            experiment.run(
                seed, runtime, Checkpoint(folder / "last.pt"), lambda *_: nullcontext(), folder
            )


class Arrays(dict):
    """An extractor's .npy files, offered as the training code expects a store."""

    def __init__(self, name, rows):
        paths = {u.id: place(name, u.id).with_suffix(".npy") for u in rows}
        super().__init__({key: np.load(path) for key, path in paths.items() if path.exists()})
        self.shards = [SimpleNamespace(settings={})]

    def rows(self, key):
        return len(np.atleast_2d(self[key])) if key in self else 0


def sound(u):
    if not (path := place("wav", u.id).with_suffix(".wav")).exists():
        return None
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16) / np.float32(32768)


def frames(u):
    return [np.array(Image.open(f)) for f in sorted(place("frames", u.id).glob("*.bmp"))] or None


if __name__ == "__main__":
    stage, baseline = sys.argv[1], Baseline(sys.argv[2], int(sys.argv[3]))
    if stage in ("decode", "finetune"):
        getattr(baseline, stage)()
    elif stage in ("odpfa", "delta"):
        baseline.train(stage)
    else:
        baseline.extract(stage)
