"""The commands that compare.py and gpu.py time: the baseline's stages, and affectflow's runs."""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import yaml
from baseline import SKIPPED

import affectflow
from affectflow.pipeline.cache import contents
from affectflow.pipeline.settings import layers
from affectflow.pipeline.settings.project import Project
from affectflow.pipeline.stages import decode, extract
from affectflow.pipeline.stages.planner import Planner
from measure import AFFECTFLOW, measure

HERE = Path(__file__).resolve().parent
STAGES = {
    "odpfa": ["opensmile", "visextnet", "finetune", "roberta", "odpfa"],
    "delta": ["wav2vec2", "swin", "bert", "delta"],
}
NEURAL = ["visextnet", "roberta", "wav2vec2", "swin", "bert"]
NEURAL_OUTPUTS = ["work/faces", *(f"work/{m}_features" for m in ("text", "audio", "video"))]
SAME_FACES = "raw to odpfa, if the baseline skips the same small faces"
MEDIA = ("audio", "video")
EPOCHS = 8


class CommandError(Exception):
    """Holds the end of what the command printed."""


def baseline_stages(models):
    """The baseline's commands whose times add up to each row of a report."""
    rows = {"decoding": ["decode"]}
    for model in models:
        rows[f"raw to {model}"] = ["decode", *STAGES[model]]
        rows[f"training {model}"] = [model]
    if "odpfa" in models:
        rows[SAME_FACES] = [s.replace("visextnet", "same-faces") for s in rows["raw to odpfa"]]
    if models:
        rows["neural extractors"] = [s for model in models for s in neural_of(model)]
    return rows


def neural_of(model):
    return [stage for stage in STAGES[model] if stage in NEURAL]


def shared_settings(device, epochs, *more):
    training = {"epochs": epochs, "patience": 0}
    common = {"size": "small", "device": device, "models": dict.fromkeys(STAGES, training)}
    return layers.merge(common, *more, {"folds": 0})


class Sides:
    """Each timing method runs one whole command in a folder under `root`, and gives its seconds."""

    def __init__(self, root, corpus, settings, cores):
        self.root, self.corpus, self.settings, self.cores = root, corpus, settings, cores
        self.peaks = defaultdict(int)  # bytes, by side
        self.complete = set()  # the models whose folders hold all that leads to their result

    def start(self, name, precision):
        """Enter an empty project folder, and return the corpus's utterances."""
        folder = self.root / name
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "config").mkdir(parents=True)
        (folder / "config/config.yaml").write_text(
            yaml.safe_dump(self.settings | {"precision": precision})
        )
        os.chdir(folder)
        return affectflow.read_corpus(self.corpus).utterances  # unpacks, untimed

    def baseline(self, stage, parts=0):
        """The seconds measured, and those that a sample of two of the `parts` leaves out."""
        os.chdir(self.root / "baseline")
        SKIPPED.unlink(missing_ok=True)
        command = [sys.executable, HERE / "baseline.py", stage, self.corpus, self.cores, parts]
        seconds = self.timed("baseline", stage, command)
        return seconds, sum(map(float, SKIPPED.read_text().split())) if SKIPPED.exists() else 0

    def decoding(self, precision):
        self.start("decoding", precision)
        targets = planned(
            self.corpus, ("sound", "frames"), lambda p: [decode.plan(p, m) for m in MEDIA]
        )
        return self.run(precision, "decoding", targets)

    def fine_tuning(self, precision):
        self.start("fine-tuning", precision)
        targets = planned(self.corpus, ("finetune",), lambda p: extract.plan(p, "roberta", 0))
        return self.run(precision, "fine-tuning", targets)

    def raw(self, precision, model):
        self.start(model, precision)
        seconds = self.run(precision, f"raw to {model}", [f"results/{self.corpus}_{model}.json"])
        self.complete.add(model)
        return seconds

    def training(self, precision, model):
        targets = [f"results/{self.corpus}_{model}.json"]
        return self.again(precision, model, "training", targets, ["results", "work/train"])

    def neural(self, precision, model):
        targets = [f"features/{self.corpus}/{name}.json" for name in neural_of(model)]
        outputs = ["features", *NEURAL_OUTPUTS]
        return self.again(precision, model, "neural extractors of", targets, outputs)

    def again(self, precision, model, title, targets, outputs):
        """One stage of `raw` as a command of its own, so that it pays for starting up."""
        if model not in self.complete:
            raise CommandError(f"An earlier run of {model} failed, and this one needs its files.")
        self.complete.remove(model)
        os.chdir(self.root / model)
        for folder in outputs:
            shutil.rmtree(folder, ignore_errors=True)
        seconds = self.run(precision, f"{title} {model}", targets)
        self.complete.add(model)
        return seconds

    def run(self, precision, title, targets):
        return self.timed(precision, title, [*AFFECTFLOW, "run", *targets, "--cores", self.cores])

    def timed(self, side, title, command):
        cost = quietly(command)
        self.peaks[side] = max(self.peaks[side], cost.peak_bytes)
        print(f"{side}, {title}: {cost.seconds:.1f} s", file=sys.stderr)
        return cost.seconds


def quietly(command):
    with Path("output.txt").open("w") as output:
        try:
            return measure(command, stdout=output, stderr=output)
        except subprocess.CalledProcessError:
            raise CommandError(Path("output.txt").read_text()[-4000:]) from None


def planned(corpus, rules, plan):
    """As targets, the outputs of those `rules` among the jobs that `plan` adds."""
    planner = Planner(Project(), wait_for=lambda job: None)  # the corpus is already unpacked
    plan(planner.corpus(corpus))
    planner.save()
    contents.FILE_HASHES.unlink(missing_ok=True)  # so that the timed command hashes files itself
    return [job.output for job in planner.jobs.values() if job.rule in rules]


def processor():
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return named[1] if named else platform.machine()


def table(header, rows):
    """In Markdown, and empty without rows."""
    lines = (header, ["---"] * len(header), *rows) if rows else ()
    return "".join("| " + " | ".join(map(str, cells)) + " |\n" for cells in lines)
