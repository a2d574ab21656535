"""The plain baseline and affectflow side by side, per stage and from raw files to result.

Both get the same clips, weights, frame rate, epochs and cores. Every repeat starts from empty
folders, and every ratio is of whole commands. Exits with an error if the features disagree. The
corpus needs text, audio and video, and the baseline needs ffmpeg on the PATH.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from sides import (
    EPOCHS,
    HERE,
    SAME_FACES,
    STAGES,
    CommandError,
    Sides,
    baseline_stages,
    processor,
    quietly,
    shared_settings,
    table,
)

from affectflow.pipeline.compute import machine
from affectflow.pipeline.settings import layers
from affectflow.pipeline.training.history import read_history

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
    parser.add_argument("--epochs", type=int, default=EPOCHS, help="of each model, in full")
    parser.add_argument("--quick", action="store_true", help="one repeat, of one or two epochs")
    parser.add_argument("--decode-only", action="store_true")
    parser.add_argument("--cores", type=int, default=machine.usable_cores())
    parser.add_argument("--device", default="cuda" if machine.gpus("auto") else "cpu")
    parser.add_argument("--configfile", type=Path, help="settings for both sides")
    args = parser.parse_args()
    args.precisions = args.precisions or ["bf16", "fp32"][not machine.has_bf16(args.device) :]
    if args.quick:
        args.repeats, args.epochs, args.precisions = 1, 2, args.precisions[:1]
    args.models = [] if args.decode_only else args.models
    args.corpus = args.folder.resolve().name if args.folder else "demo"
    return args


class Bench:
    def __init__(self, args, root):
        self.args = args
        self.seconds = defaultdict(list)  # by side and row, one value per repeat
        self.stages = defaultdict(list)  # the same, within the runs from raw files
        self.agreement, self.scores = {}, {}
        settings = shared_settings(
            args.device,
            args.epochs,
            {"extractors": {"roberta": {"epochs": 1}}} if args.quick else {},
            {"corpora": {args.corpus: {"path": str(args.folder.resolve())}}} if args.folder else {},
            layers.read(args.configfile) if args.configfile else {},
        )
        self.sides = Sides(root, args.corpus, settings, args.cores)

    def baseline(self):
        utterances = self.sides.start("baseline", "fp32")
        for modality in ("text", "audio", "video"):
            if not any(getattr(u, modality) for u in utterances):
                sys.exit(f"{self.args.corpus} has no {modality}, which the benchmark needs.")
        self.clips, rows = len(utterances), baseline_stages(self.args.models)
        stages = dict.fromkeys(stage for needed in rows.values() for stage in needed)
        taken = {stage: self.sides.baseline(stage)[0] for stage in stages}
        for model in self.args.models:
            self.scores["baseline", model] = best_scores(Path("baseline", model))
        self.record("baseline", {row: sum(map(taken.get, rows[row])) for row in rows}, taken)

    def ours(self, precision, check):
        sides, corpus, rows, stages = self.sides, self.args.corpus, defaultdict(float), {}
        rows["decoding"] = sides.decoding(precision)
        for model in self.args.models:
            rows[f"raw to {model}"] = sides.raw(precision, model)
            stages |= stage_seconds(model)
            self.scores[precision, model] = best_scores(Path(f"results/{corpus}_{model}"))
            if check:
                features = sides.root / "baseline/baseline"
                quietly([sys.executable, HERE / "agreement.py", corpus, model, features])
                for name, found in json.loads(Path("agreement.json").read_bytes()).items():
                    self.agreement[precision, name] = found
            rows[f"training {model}"] = sides.training(precision, model)
            rows["neural extractors"] += sides.neural(precision, model)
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
        show(
            [
                "Work",
                "Baseline s",
                *(f"{p} {unit}" for p in args.precisions for unit in ("s", "ratio")),
            ],
            [self.timing(row) for side, row in list(self.seconds) if side == "baseline"],
        )
        sides = ["baseline", *args.precisions]
        show(
            ["Stage of the runs from raw files", *(f"{side} s" for side in sides)],
            [
                [stage, *(f"{statistics.median(self.stages[side, stage]):.1f}" for side in sides)]
                for side, stage in list(self.stages)
                if side == "baseline" and (sides[-1], stage) in self.stages
            ],
        )
        show(
            ["Side", "Peak GB"], [[side, f"{b / 1e9:.1f}"] for side, b in self.sides.peaks.items()]
        )
        show(
            ["Side", "Model", "Dev score over seeds"],
            [
                [*key, f"{statistics.mean(s):.1f} ± {statistics.stdev(s) if s[1:] else 0:.1f}"]
                for key, s in self.scores.items()
            ],
        )
        peak = {p: throughput(args, p) for p in {precision for precision, _ in self.agreement}}
        show(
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


def show(header, rows):
    if rows:
        print(table(header, rows))


def main():
    args = arguments()
    with tempfile.TemporaryDirectory(prefix="affectflow-bench-") as root:
        bench = Bench(args, Path(root))
        try:
            for repeat in range(args.repeats):
                bench.baseline()
                for precision in args.precisions:
                    bench.ours(precision, check=repeat == 0)
        except CommandError as error:
            sys.exit(str(error))
        bench.report()
    if failed := [key for key, found in bench.agreement.items() if not found["passed"]]:
        sys.exit(f"Features differ from the plain call's: {json.dumps(failed)}")


if __name__ == "__main__":
    main()
