"""The `affectflow` command. Each subcommand imports what it needs, so that --help is instant."""

import argparse
import json
import os
import runpy
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from affectflow.pipeline.compute.machine import collect_rarely
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.predict import commands as predict_commands
from affectflow.pipeline.settings.arguments import TYPED, settings_flags

SNAKEFILE = Path(__file__).parents[1] / "Snakefile"
FULL = "--full-output"
RUN_HELP = """\
usage: affectflow run --cores N [TARGET ...] [OPTION ...]

Ask for a file by its name, and affectflow makes it with all that it needs.

targets:
  demo                               both models on a generated corpus (the default)
  results/CORPUS_MODEL.json          scores on dev and test, with the trained models
  results/dev/CORPUS_MODEL.json      scores on dev alone, while you choose settings
  results/CORPUS_comparison.md       several models side by side
  results/CORPUS_MODEL_table.md      a table for a paper: one model against its rivals
  results/CORPUS_MODEL_ablations.md  the model without each of its parts
  results/CORPUS_MODEL_sweeps.md     one setting varied at a time, on dev
  results/CORPUS_MODEL_tuning.md     a search for the best settings, on dev
  results/CORPUS_MODEL_errors.md     test scores by speaker, shift, length and missing modality
  results/CORPUS_MODEL_robustness.md test scores as modalities go missing
  results/report.html                one page about every result
  features/CORPUS/EXTRACTOR.json     the features alone
  paper                              every study of every corpus under raw/

options:
  --cores N               how many cores to use, or all
  -n, --dry-run           only list what would be done
  --full-output           show all that Snakemake and the jobs print
  --config KEY=VALUE ...  change settings, as in size=small; put it after the targets
  --configfile FILE ...   read settings from files; put it after the targets
  --profile FOLDER        where jobs run: profiles/gpus or profiles/slurm

Every other option of Snakemake works too, and `snakemake --help` lists them.
"""


def main() -> None:
    if sys.argv[1:2] == ["run"]:
        run(sys.argv[2:])
    args = parser().parse_args()
    try:
        args.command(args)
    except UserError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


class Version(argparse.Action):
    def __call__(self, *_: object, **__: object) -> None:
        from importlib.metadata import version  # which would double the time of --help

        print(f"affectflow {version('affectflow')}")
        sys.exit()


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="affectflow", description="Raw conversation corpora to result tables."
    )
    top.add_argument("--version", action=Version, nargs=0, help="show the version and exit")
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("run", help="run the workflow here; `run --help` lists its targets")

    sub = commands.add_parser("check", help="report a corpus's counts, labels, files and overlap")
    sub.add_argument("corpus", help="its name, such as meld for raw/meld")
    sub.set_defaults(command=check)

    sub = commands.add_parser("settings", help="list every setting with its value and a comment")
    sub.add_argument("names", nargs="*", metavar="NAME", help="only these models or extractors")
    sub.add_argument("--corpus", default="", help="as they apply to this corpus")
    sub.set_defaults(command=settings)

    sub = commands.add_parser(
        "compare", help="give B's difference from A on test, with an interval"
    )
    sub.add_argument("a", metavar="A", help="a result: results/meld_odpfa.json, or meld_odpfa")
    sub.add_argument("b", metavar="B", help="another, made from the same data")
    sub.set_defaults(command=compare)

    sub = commands.add_parser("evaluate", help="score a result's models on any corpus's test split")
    sub.add_argument("result", metavar="RESULT", help="results/meld_odpfa.json, or meld_odpfa")
    sub.add_argument("corpus", metavar="CORPUS", help="its name, such as emorynlp")
    sub.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.json")
    many: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    paired: dict[str, Any] = many | {"type": pairs, "metavar": "A=B"}
    sub.add_argument("--labels", **paired, help="classes that mean the same, as in anger=angry")
    sub.add_argument("--tasks", **paired, help="tasks that mean the same, as in V=valence")
    modalities = ["text", "audio", "video"]
    sub.add_argument("--without", **many, type=str.lower, choices=modalities, help="hide this")
    sub.add_argument(
        "--allow-overlap", action="store_true", help="also score rows that the model was trained on"
    )
    sub.add_argument("--trust-code", action="store_true", help="run a model's own Python classes")
    sub.add_argument("--force", action="store_true", help="replace an earlier evaluation")
    sub.set_defaults(command=evaluate)

    sub = commands.add_parser("debug", help="train a model for a few steps here, and check it")
    sub.add_argument("corpus", help="its name, such as demo")
    sub.add_argument("model", help="its name under `models`")
    sub.add_argument("--steps", type=int, default=5, help="how many batches (default: 5)")
    sub.add_argument("--config", **many, help="settings, as in size=small")
    sub.set_defaults(command=debug)

    sub = commands.add_parser("download", help="fetch a corpus's archive and verify its hash")
    sub.add_argument("corpus", choices=["meld"])
    sub.add_argument("--folder", type=Path, help="where to put it (default: raw/CORPUS)")
    sub.add_argument("--url", help="a mirror of the archive")
    sub.set_defaults(command=download)

    sub = commands.add_parser("clean", help="delete what no feature or result file needs")
    sub.add_argument("-n", "--dry-run", action="store_true", help="only say how much would go")
    sub.add_argument("--media", action="store_true", help="delete decoded sound and frames too")
    sub.add_argument("--unfinished", action="store_true", help="and the work of unfinished runs")
    sub.set_defaults(command=clean)

    predict_commands.add(commands)
    for name in ("check", "settings", "compare", "evaluate", "debug", "clean", "export-features"):
        sub = commands.choices[name]
        sub.add_argument("--configfile", type=Path, **many, help="settings to apply")
    return top


def pairs(word: str) -> list[tuple[str, str]]:
    found = [pair.partition("=") for pair in word.split(",") if pair.strip()]
    if not all(a.strip() and b.strip() for a, _, b in found):
        raise argparse.ArgumentTypeError(f"`{word}` is not two names with = between them")
    return [(a.strip(), b.strip()) for a, _, b in found]


def run(arguments: list[str]) -> None:
    """Become Snakemake. `--profile profiles/slurm` falls back on the package's own profiles."""
    if {"-h", "--help"} & set(arguments):
        print(RUN_HELP, end="")
        sys.exit()
    from affectflow.pipeline.terminal.calm import calm

    arguments = [
        part for a in arguments for part in (a.split("=", 1) if a.startswith("--profile=") else [a])
    ]
    typed, arguments = settings_flags().parse_known_args(arguments)
    typed.configfile = [str(Path(file).absolute()) for file in typed.configfile]
    os.environ[TYPED] = json.dumps(vars(typed))
    for i, name in enumerate(arguments[1:], 1):
        packaged = SNAKEFILE.with_name("profiles") / Path(name).name
        if arguments[i - 1] == "--profile" and not Path(name).exists() and packaged.is_dir():
            arguments[i] = str(packaged)
    collect_rarely()
    sys.argv[1:] = ["--snakefile", str(SNAKEFILE), *(a for a in arguments if a != FULL)]
    with nullcontext() if FULL in arguments else calm():
        runpy.run_module("snakemake", run_name="__main__", alter_sys=True)
    sys.exit()


def check(args: argparse.Namespace) -> None:
    from affectflow.pipeline.api import read_corpus
    from affectflow.pipeline.corpora.check import describe

    print(describe(read_corpus(args.corpus, args.configfile)))


def settings(args: argparse.Namespace) -> None:
    from affectflow.pipeline.settings.printout import printout
    from affectflow.pipeline.settings.project import Project

    print("\n".join(printout(Project(args.configfile).of(args.corpus), args.names)))


def compare(args: argparse.Namespace) -> None:
    from affectflow.pipeline.reports.comparison import pair
    from affectflow.pipeline.reports.formats import terminal
    from affectflow.pipeline.reports.result import find
    from affectflow.pipeline.settings.project import Project

    a, b = find(args.a), find(args.b)
    document = pair(a, b, Project(args.configfile).of(a.corpus).studies.bootstrap)
    print(terminal(document, document.tables[0]))


def evaluate(args: argparse.Namespace) -> None:
    from affectflow.pipeline.compute.runtime import prepare_process

    prepare_process()
    from affectflow.pipeline.predict.destinations import check_evaluation
    from affectflow.pipeline.reports.result import find
    from affectflow.pipeline.reports.summary import describe

    result = find(args.result)
    check_evaluation(args.output, args.force)
    from affectflow.pipeline.evaluate.scoring import Request, evaluate

    tasks, labels = ([pair for word in x for pair in word] for x in (args.tasks, args.labels))
    flags = args.without, args.allow_overlap, args.trust_code, args.configfile
    card = evaluate(result, Request(args.corpus, tasks, labels, *flags), args.output)
    print(describe(card, card.unreadable))
    print(f"Wrote {args.output}, and the predictions in {args.output.with_suffix('')}/.")


def debug(args: argparse.Namespace) -> None:
    from affectflow.pipeline.debug import debug

    if args.steps < 1:
        raise UserError(f"--steps is {args.steps}. Give 1 or more.")
    debug(args.corpus, args.model, args.steps, args.configfile, args.config)


def download(args: argparse.Namespace) -> None:
    from affectflow.pipeline.corpora.download import download

    mirror = {"url": args.url} if args.url else {}
    download(args.corpus, args.folder or Path("raw", args.corpus), **mirror)


def clean(args: argparse.Namespace) -> None:
    from affectflow.pipeline.clean import clean
    from affectflow.pipeline.settings.project import Project

    print("\n".join(clean(Project(args.configfile), args.dry_run, args.media, args.unfinished)))
