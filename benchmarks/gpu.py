"""Every ratio on a GPU, in under eight minutes, with no network, weights or data.

It generates a corpus and random weights. affectflow does all of the work, and the baseline does a
sample of the same work. The report is written anew after each figure, most important first, so a
run that is cut short still reports. Exits with an error unless every figure was measured.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import psutil
import stand_in
from baseline import place
from sides import (
    EPOCHS,
    HERE,
    NEURAL,
    SAME_FACES,
    STAGES,
    CommandError,
    Sides,
    baseline_stages,
    processor,
    shared_settings,
    table,
)

import affectflow
from affectflow.pipeline.compute import machine
from affectflow.pipeline.files import write_text
from affectflow.pipeline.settings import layers
from affectflow.pipeline.settings.project import Project

WINDOWS = "fine-tuning, dialogues against windows"
TARGETS = {
    "raw to odpfa": 10,
    "raw to delta": 10,
    "neural extractors": 8,
    "training odpfa": 10,
    "training delta": 10,
    "decoding": 3.5,
    WINDOWS: 10,
    SAME_FACES: None,
}
EXTRACTORS = ["opensmile", *NEURAL]
# The side that runs first must not pay for a cold disk, or for what librosa compiles on first use.
WARM_UP = """
import sys, av, facenet_pytorch, h5py, opensmile, snakemake.cli, torch, torch._dynamo
import librosa
librosa.resample(torch.zeros(480).numpy(), orig_sr=48_000, target_sr=16_000)
for dtype in (torch.float32, torch.bfloat16) if sys.argv[1] == "cuda" else ():
    x = torch.ones(8, 8, 8, device="cuda", dtype=dtype)
    for layer in (torch.nn.Linear(8, 8), torch.nn.Conv2d(8, 8, 3), torch.nn.RNN(8, 8)):
        layer.to(x)(x)[0].sum().backward()
name = torch.cuda.get_device_name() if sys.argv[1] == "cuda" else "no GPU"
print(f"{name} and PyTorch {torch.__version__}")
"""


class Size(NamedTuple):
    dialogues: tuple[int, ...]  # the turns of each, in one part
    parts: int
    text_parts: int  # of the corpus on which the two ways to fine-tune are compared
    longest: float  # seconds of a clip
    epochs: int
    settings: dict


FULL = Size(stand_in.DIALOGUES, 12, 54, 12, EPOCHS, {})
ONE_EPOCH = {name: {"epochs": 1} for name in ("roberta", "roberta-window")}
REHEARSAL = Size((1, 2), 3, 3, 1, 1, {"seeds": [0, 1, 2], "extractors": ONE_EPOCH})


class OutOfTime(BaseException):
    pass


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/bench-gpu.md"))
    parser.add_argument("--rehearse", action="store_true", help="at a tiny size, on any machine")
    parser.add_argument("--models", nargs="+", default=list(STAGES), choices=list(STAGES))
    parser.add_argument("--parts", type=int, help=f"of 128 clips each (default: {FULL.parts})")
    parser.add_argument("--minutes", type=float, default=7.6, help="stop after this long")
    parser.add_argument("--cores", type=int, default=machine.usable_cores())
    parser.add_argument("--configfile", type=Path, help="settings that name weights to use instead")
    args = parser.parse_args()
    args.out, args.device = args.out.resolve(), "cuda" if machine.gpus("auto") else "cpu"
    args.size = REHEARSAL if args.rehearse else FULL
    if args.device == "cpu" and not args.rehearse:
        parser.error("this machine has no GPU. Add --rehearse to try the benchmark at a tiny size.")
    if not shutil.which("ffmpeg"):
        parser.error("the baseline needs ffmpeg on the PATH.")
    if args.minutes <= 0:
        parser.error("--minutes must be above 0.")
    if args.parts is not None:
        if args.parts < 3:
            parser.error("--parts must be at least 3, which is one for each split.")
        args.size = args.size._replace(parts=args.parts)
    return args


class Bench:
    def __init__(self, args, root):
        self.args, self.root, self.started = args, root, time.monotonic()
        self.precision = "bf16" if machine.has_bf16(args.device) else "fp32"
        self.figures, self.failures, self.stages, self.method = {}, {}, {}, []
        self.needs = baseline_stages(args.models) | {WINDOWS: ["window"]}
        self.wanted = [row for row in TARGETS if row in self.needs]
        self.raw = cache(self.raw)

    def prepare(self):
        """All that is not timed. The clips, the weights and the warm-up go on side by side."""
        args, root, size = self.args, self.root, self.args.size
        stand_in.write_table(root / "words", size.text_parts, size.dialogues, None)
        seconds = stand_in.write_table(root / "clips", size.parts, size.dialogues, size.longest)
        with ThreadPoolExecutor() as pool:
            hardware = pool.submit(printed, "-c", WARM_UP, args.device)
            weights = pool.submit(self.weights)
            stand_in.write_clips(root / "clips", seconds)
        corpora = {name: {"path": str(root / name)} for name in ("clips", "words")}
        settings = shared_settings(
            args.device, size.epochs, size.settings, weights.result(), {"corpora": corpora}
        )
        self.sides, self.text = (
            Sides(root / f"on-{name}", name, settings, args.cores) for name in corpora
        )
        self.text.start("baseline", "fp32")
        self.rows = self.sides.start("baseline", "fp32")
        self.method = self.describe(hardware.result(), sum(seconds.values()))

    def weights(self):
        if not (file := self.args.configfile):
            printed(HERE / "random_weights.py", self.root / "words", self.root / "weights")
        return layers.read(file or self.root / "weights/settings.yaml")

    def describe(self, hardware, seconds):
        args, size, settings = self.args, self.args.size, Project().of("clips")
        part, tuning = sum(size.dialogues), settings.extractor("roberta").settings.epochs
        weights = "Both sides use random weights of the real `size: small` architectures."
        return [
            *["**This is a rehearsal at a tiny size, so its ratios mean nothing.**"]
            * args.rehearse,
            f"The machine has {args.cores} cores of {processor()}, {hardware}. affectflow computes "
            f"in {self.precision} and the baseline in fp32. Each figure is one run of whole "
            "commands, start-up included.",
            f"The weights are those in {args.configfile.name}." if args.configfile else weights,
            f"The corpus is generated: {len(self.rows):,} clips of 720p H.264, "
            f"{seconds / len(self.rows):.1f} s long on average. Fine-tuning takes {tuning} "
            f"epoch(s), and each model {len(settings.seeds)} seed(s) of {size.epochs} epoch(s). "
            f"Dialogues are set against windows on {size.text_parts * part:,} utterances of text.",
            f"affectflow does all of the work, and the baseline is timed on a sample: {2 * part} "
            "clips, two seeds, and a few steps of fine-tuning with windows. The first half of the "
            "clips, the first seed and the first step warm up, and only the time of the others is "
            "scaled to the work left out. Start-up and loading count once.",
        ]

    def baseline(self, stage):
        if stage not in self.stages:
            sides = self.text if stage == "window" else self.sides
            taken = sides.baseline(stage, self.args.size.parts)
            if stage in (*EXTRACTORS, "same-faces"):
                self.fill_in(stage)
            self.stages[stage] = taken
            self.write()
        return sum(self.stages[stage])

    def fill_in(self, name):
        """Give the clips outside the sample their twins' features, so training reads them all."""
        paths = [place(name, u.id).with_suffix(".npy") for u in self.rows]
        part = sum(self.args.size.dialogues)
        if not all(path.exists() for path in paths[: 2 * part]):
            raise CommandError(f"The baseline's {name} left some clips without features.")
        for index in range(2 * part, len(paths)):
            shutil.copyfile(paths[index % part], paths[index])

    def raw(self, model):
        seconds = self.sides.raw(self.precision, model)
        for name in set(STAGES[model]) & set(EXTRACTORS):
            if len(affectflow.features("clips", name)) != len(self.rows):
                raise CommandError(f"affectflow's {name} left some clips without features.")
        return seconds

    def measure(self):
        sides, precision, models = self.sides, self.precision, self.args.models
        ours = {
            **{f"raw to {model}": partial(self.raw, model) for model in models},
            **{f"training {model}": partial(sides.training, precision, model) for model in models},
            "neural extractors": lambda: sum(sides.neural(precision, model) for model in models),
            "decoding": partial(sides.decoding, precision),
            WINDOWS: partial(self.text.fine_tuning, precision),
            SAME_FACES: partial(self.raw, "odpfa"),
        }
        for row in self.wanted:
            try:
                seconds = ours[row]()  # first, since later rows start from its files
                self.figures[row] = sum(map(self.baseline, self.needs[row])), seconds
                print(f"{row}: {self.cells(row)[0]}", file=sys.stderr)
            except CommandError as error:
                self.failures[row] = str(error)
                print(f"{row} failed:\n{error}", file=sys.stderr)
            self.write()

    def cells(self, row):
        target = f"{TARGETS[row]}×" if TARGETS[row] else ""
        if row not in self.figures:
            return ["failed" if row in self.failures else "not reached", target, "", ""]
        theirs, ours = self.figures[row]
        return [f"{theirs / ours:.1f}×", target, f"{theirs:.1f}", f"{ours:.1f}"]

    def write(self):
        figures = [[row, *self.cells(row)] for row in self.wanted]
        stages = [[stage, *(f"{s:.1f}" for s in taken)] for stage, taken in self.stages.items()]
        blocks = [
            *self.method,
            table(["Work", "Ratio", "Target", "Baseline s, scaled", "affectflow s"], figures),
            table(["Baseline command", "Measured s", "Added for the work left out, s"], stages),
            *(f"{row} failed:\n\n```\n{error}\n```" for row, error in self.failures.items()),
            f"Written {time.monotonic() - self.started:.0f} s after the start.",
        ]
        write_text(self.args.out, "\n\n".join(block.strip() for block in blocks if block) + "\n")


def printed(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise CommandError(done.stderr[-4000:])
    return done.stdout.strip()


def stop(*_):
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    raise OutOfTime


def main():
    args = arguments()
    os.environ["HF_HUB_OFFLINE"] = "1"
    with tempfile.TemporaryDirectory(prefix="affectflow-", ignore_cleanup_errors=True) as root:
        bench = Bench(args, Path(root))
        bench.write()
        signal.signal(signal.SIGALRM, stop)
        signal.setitimer(signal.ITIMER_REAL, 60 * args.minutes)
        try:
            bench.prepare()
            bench.measure()
        except CommandError as error:
            bench.failures["Preparing"] = str(error)
        except OutOfTime:
            bench.method.append(
                f"**The run was stopped at its limit of {args.minutes:g} minutes.**"
            )
        signal.setitimer(signal.ITIMER_REAL, 0)
        bench.write()
    print(f"\n{args.out.read_text('utf-8')}\nThis report is in {args.out}.")
    sys.exit(len(bench.figures) < len(bench.wanted))


if __name__ == "__main__":
    main()
