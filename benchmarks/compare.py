"""The plain baseline and affectflow side by side, per stage and from raw files to result.

Both get the same clips, weights, frame rate, epochs and cores. Every repeat starts from empty
folders, and every ratio is of whole commands. Exits with an error if the features disagree. The
corpus needs text, audio and video, and the baseline needs ffmpeg on the PATH.
"""

import argparse
import json
import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import yaml

import affectflow
from affectflow.pipeline.cache import contents
from affectflow.pipeline.compute import machine
from affectflow.pipeline.settings import layers
from affectflow.pipeline.settings.project import Project
from affectflow.pipeline.stages import decode
from affectflow.pipeline.stages.planner import Planner
from affectflow.pipeline.training.history import read_history
from measure import AFFECTFLOW, measure

HERE = Path(__file__).resolve().parent
STAGES = {
    "odpfa": ["opensmile", "visextnet", "finetune", "roberta", "odpfa"],
    "delta": ["wav2vec2", "swin", "bert", "delta"],
}
NEURAL = ["visextnet", "roberta", "wav2vec2", "swin", "bert"]
NEURAL_OUTPUTS = ["work/faces", *(f"work/{m}_features" for m in ("text", "audio", "video"))]
SAME_FACES = "raw to odpfa, if the baseline skips the same small faces"
THROUGHPUT = """
import sys, torch
from torch.utils.benchmark import Timer
n = 8192 if sys.argv[1] == "cuda" else 2048
dtype = torch.bfloat16 if sys.argv[2] == "bf16" else torch.float
a = torch.randn(n, n, device=sys.argv[1], dtype=dtype)
timer = Timer("a @ a", globals={"a": a}, num_threads=int(sys.argv[3]))
print(2 * n**3 / timer.blocked_autorange(min_run_time=1).median)
"""


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="a corpus (default: the demo)")
    parser.add_argument("--models", nargs="+", default=list(STAGES), choices=list(STAGES))
    parser.add_argument("--precisions", nargs="+", choices=["bf16", "fp32"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=8, help="of each model, with no early stop")
    parser.add_argument("--quick", action="store_true", help="one repeat, of one or two epochs")
    parser.add_argument("--decode-only", action="store_true")
    parser.add_argument("--cores", type=int, default=machine.usable_cores())
    parser.add_argument("--device", default="cuda" if machine.gpus("auto") else "cpu")
    parser.add_argument("--configfile", type=Path, help="settings for both sides")
    args = parser.parse_args()
    args.precisions = args.precisions or ["bf16", "fp32"][not machine.has_bf16(args.device) :]
    if args.quick:
        args.repeats, args.epochs, args.precisions = 1, 2, args.precisions[:1]
    args.corpus = args.folder.resolve().name if args.folder else "demo"
    return args


class Bench:
    def __init__(self, args, root):
        self.args, self.root = args, root
        self.seconds = defaultdict(list)  # by side and row, one value per repeat
        self.stages = defaultdict(list)  # the same, within the runs from raw files
        self.peaks = defaultdict(int)
        self.agreement, self.scores = {}, {}
        training = {"epochs": args.epochs, "patience": 0}
        self.settings = layers.merge(
            {"size": "small", "device": args.device, "models": dict.fromkeys(STAGES, training)},
            {"extractors": {"roberta": {"epochs": 1}}} if args.quick else {},
            {"corpora": {args.corpus: {"path": str(args.folder.resolve())}}} if args.folder else {},
            layers.read(args.configfile) if args.configfile else {},
            {"folds": 0},
        )

    def project(self, name, precision):
        folder = self.root / name
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "config").mkdir(parents=True)
        (folder / "config/config.yaml").write_text(
            yaml.safe_dump(self.settings | {"precision": precision})
        )
        os.chdir(folder)
        rows = affectflow.read_corpus(self.args.corpus).utterances  # unpacks, untimed
        for modality in ("text", "audio", "video"):
            if not any(getattr(row, modality) for row in rows):
                sys.exit(f"{self.args.corpus} has no {modality}, which the benchmark needs.")
        self.clips = len(rows)
        return folder

    def timed(self, command):
        with Path("output.txt").open("w") as output:
            try:
                return measure(command, stdout=output, stderr=output)
            except subprocess.CalledProcessError:
                sys.exit(Path("output.txt").read_text()[-4000:])

    def baseline(self):
        args, taken = self.args, {}
        self.project("baseline", "fp32")
        models = [] if args.decode_only else args.models
        stages = ["decode", *(stage for model in models for stage in STAGES[model])]
        for stage in stages + ["same-faces"] * ("odpfa" in models):
            cost = self.timed(
                [sys.executable, HERE / "baseline.py", stage, args.corpus, args.cores]
            )
            taken[stage] = cost.seconds
            self.peaks["baseline"] = max(self.peaks["baseline"], cost.peak_bytes)
            print(f"baseline, {stage}: {cost.seconds:.1f} s", file=sys.stderr)
        rows = {"decoding": taken["decode"]}
        for model in models:
            rows[f"raw to {model}"] = sum(taken[stage] for stage in ["decode", *STAGES[model]])
            rows[f"training {model}"] = taken[model]
            self.scores["baseline", model] = best_scores(Path("baseline", model))
        if "odpfa" in models:
            rows[SAME_FACES] = rows["raw to odpfa"] - taken["visextnet"] + taken["same-faces"]
        if models:
            rows["neural extractors"] = sum(taken.get(stage, 0) for stage in NEURAL)
        self.record("baseline", rows, taken)

    def ours(self, precision, check):
        args, rows, stages = self.args, defaultdict(float), {}

        def run(row, targets, without=()):
            for folder in without:
                shutil.rmtree(folder, ignore_errors=True)
            cost = self.timed([*AFFECTFLOW, "run", *targets, "--cores", args.cores])
            print(f"{precision}, {row}: {cost.seconds:.1f} s", file=sys.stderr)
            self.peaks[precision] = max(self.peaks[precision], cost.peak_bytes)
            rows[row] += cost.seconds

        self.project("affectflow", precision)
        run("decoding", decoded(args.corpus))
        for model in [] if args.decode_only else args.models:
            self.project("affectflow", precision)
            result = f"results/{args.corpus}_{model}"
            run(f"raw to {model}", [f"{result}.json"])
            stages |= stage_seconds(model)
            self.scores[precision, model] = best_scores(Path(result))
            if check:
                features = self.root / "baseline/baseline"
                self.timed([sys.executable, HERE / "agreement.py", args.corpus, model, features])
                for name, found in json.loads(Path("agreement.json").read_bytes()).items():
                    self.agreement[precision, name] = found
            # Each stage again as a command of its own, so that it pays for starting up.
            run(f"training {model}", [f"{result}.json"], ["results", "work/train"])
            neural = [f"features/{args.corpus}/{e}.json" for e in STAGES[model] if e in NEURAL]
            run("neural extractors", neural, ["features", *NEURAL_OUTPUTS])
        if "raw to odpfa" in rows:
            rows[SAME_FACES] = rows["raw to odpfa"]
        self.record(precision, rows, stages)

    def record(self, side, rows, stages):
        for repeats, taken in ((self.seconds, rows), (self.stages, stages)):
            for row, seconds in taken.items():
                repeats[side, row].append(seconds)

    def report(self):
        args = self.args
        print(f"\n{args.corpus}: {self.clips:,} utterances, {args.epochs} epochs, ", end="")
        print(f"{args.repeats} repeat(s), {args.cores} cores of {processor()}, {args.device}\n")
        table(
            [
                "Work",
                "Baseline s",
                *(f"{p} {unit}" for p in args.precisions for unit in ("s", "ratio")),
            ],
            [self.timing(row) for side, row in list(self.seconds) if side == "baseline"],
        )
        sides = ["baseline", *args.precisions]
        table(
            ["Stage of the runs from raw files", *(f"{side} s" for side in sides)],
            [
                [stage, *(f"{statistics.median(self.stages[side, stage]):.1f}" for side in sides)]
                for side, stage in list(self.stages)
                if side == "baseline" and (sides[-1], stage) in self.stages
            ],
        )
        table(["Side", "Peak GB"], [[side, f"{b / 1e9:.1f}"] for side, b in self.peaks.items()])
        table(
            ["Side", "Model", "Dev score over seeds"],
            [
                [*key, f"{statistics.mean(s):.1f} ± {statistics.stdev(s) if s[1:] else 0:.1f}"]
                for key, s in self.scores.items()
            ],
        )
        peak = {p: throughput(args, p) for p in {precision for precision, _ in self.agreement}}
        table(
            ["Precision", "Extractor", "Largest error", "Lowest cosine", "Within tolerance",
             "Cosine to baseline", "Utterances (baseline)", "Share of matrix throughput"],
            [
                [p, name, f"{found['error']:.0e}", f"{found['lowest']:.4f}", found["passed"],
                 f"{found['end_to_end']:.3f}", "{1} ({0})".format(*found["counts"]),
                 f"{found['flop'] / statistics.median(self.stages[p, name]) / peak[p]:.0%} "
                 f"of {peak[p] / 1e12:.2f} TFLOP/s" if "flop" in found else ""]
                for (p, name), found in self.agreement.items()
            ],
        )  # fmt: skip

    def timing(self, row):
        theirs = self.seconds["baseline", row]
        cells = [row, f"{statistics.median(theirs):.1f}"]
        for precision in self.args.precisions:
            ours = self.seconds[precision, row]
            ratios = [a / b for a, b in zip(theirs, ours, strict=True)]
            spread = f" ({min(ratios):.1f} to {max(ratios):.1f})" * (len(ratios) > 1)
            cells += [f"{statistics.median(ours):.1f}", f"{statistics.median(ratios):.1f}×{spread}"]
        return cells


def best_scores(folder):
    histories = map(read_history, folder.glob("seed*/history.json"))
    return [max(epoch.score for epoch in history) for history in histories]


def decoded(corpus):
    """The shards of decoded media, as targets."""
    planner = Planner(Project(), wait_for=lambda job: None)  # the corpus is already unpacked
    plans = [decode.plan(planner.corpus(corpus), modality) for modality in ("audio", "video")]
    planner.save()
    contents.FILE_HASHES.unlink(
        missing_ok=True
    )  # so that the timed command hashes the clips itself
    return [path for plan in plans for path in plan.shards]


def stage_seconds(model):
    """For how long some job of each stage was running. Loading counts; shared imports do not."""
    spans = defaultdict(list)
    stages = {"sound": "decode", "frames": "decode", "faces": "visextnet", "train": model}
    for log in Path("logs").glob("*/*/*.log"):
        rule, end = log.parent.name, log.stat().st_mtime
        stage = (
            log.stem.rpartition("-")[0] if rule.endswith("_features") else stages.get(rule, rule)
        )
        seconds = float(re.findall(r"done in (\S+) s", log.read_text())[-1])
        spans[stage].append((end - seconds, end))
    taken = {}
    for stage, found in spans.items():
        taken[stage] = reached = 0
        for start, end in sorted(found):
            taken[stage] += max(0, end - max(start, reached))
            reached = max(reached, end)
    return taken


def throughput(args, precision):
    command = [sys.executable, "-c", THROUGHPUT, args.device, precision, str(args.cores)]
    return float(subprocess.check_output(command))


def processor():
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return named[1] if named else platform.machine()


def table(header, rows):
    if rows:
        for cells in (header, ["---"] * len(header), *rows):
            print("| " + " | ".join(map(str, cells)) + " |")
        print()


def main():
    args = arguments()
    with tempfile.TemporaryDirectory(prefix="affectflow-bench-") as root:
        bench = Bench(args, Path(root))
        for repeat in range(args.repeats):
            bench.baseline()
            for precision in args.precisions:
                bench.ours(precision, check=repeat == 0)
        bench.report()
    if failed := [key for key, found in bench.agreement.items() if not found["passed"]]:
        sys.exit(f"Features differ from the plain call's: {json.dumps(failed)}")


if __name__ == "__main__":
    main()
