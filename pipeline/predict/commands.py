"""`affectflow predict`, `transcribe`, `export`, `export-features` and `import-features`."""

import argparse
import os
import signal
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from affectflow.pipeline.errors import UserError
from affectflow.pipeline.predict import destinations
from affectflow.pipeline.transcribe import DEFAULT_WHISPER

if TYPE_CHECKING:
    from affectflow.pipeline.predict.inputs import Hints

MODEL_DIR = "a trained model, such as results/meld_odpfa/seed0"


def add(commands: Any) -> None:
    sub = commands.add_parser("predict", help="label recordings or a table with a trained model")
    sub.add_argument("model", type=Path, metavar="MODEL_DIR", help=MODEL_DIR)
    sub.add_argument(
        "inputs", type=Path, nargs="+", metavar="INPUT", help="video or sound files, or one table"
    )
    sub.add_argument(
        "-o",
        "--output",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help=".csv, .xlsx, .json, .srt, .vtt or .html; repeatable; {name} makes one per recording",
    )
    _add_speech_options(sub)
    sub.add_argument(
        "--precision",
        choices=["auto", "bf16", "fp32"],
        default="auto",
        help="of the encoders (default: the model's own, where the hardware has it)",
    )
    sub.add_argument(
        "--max-dialogue-turns",
        type=int,
        metavar="N",
        help="refuse a dialogue or a recording with more utterances (default: as in a corpus)",
    )
    sub.add_argument("--trust-code", action="store_true", help="run a model's own Python classes")
    sub.add_argument("-q", "--quiet", action="store_true", help="do not print the utterances")
    sub.set_defaults(command=predict)

    sub = commands.add_parser("transcribe", help="write recordings' utterances as a table to label")
    sub.add_argument(
        "inputs",
        type=Path,
        nargs="+",
        metavar="RECORDING",
        help="video or sound, or its ELAN or Praat file",
    )
    sub.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("utterances.csv"),
        metavar="FILE",
        help="the table (default: %(default)s)",
    )
    _add_speech_options(sub)
    sub.set_defaults(command=transcribe)

    sub = commands.add_parser("export", help="copy a model with all the weights that it needs")
    sub.add_argument("model", type=Path, metavar="MODEL_DIR", help=MODEL_DIR)
    sub.add_argument("output", type=Path, metavar="FOLDER", help="a new folder")
    sub.add_argument("--force", action="store_true", help="replace an earlier export")
    sub.set_defaults(command=export)

    sub = commands.add_parser("export-features", help="write a pickle for DialogueRNN's scripts")
    sub.add_argument("corpus", help="its name, such as meld")
    sub.add_argument("output", type=Path, metavar="FILE.pkl", help="FILE.json is written beside it")
    sub.add_argument(
        "--layout",
        choices=["iemocap", "meld", "meld-no-video"],
        help="whose loader reads it (default: iemocap for that corpus, and otherwise meld)",
    )
    for modality, name in (("text", "roberta"), ("audio", "opensmile"), ("video", "visextnet")):
        sub.add_argument(
            f"--{modality}", default=name, metavar="EXTRACTOR", help=f"default: {name}"
        )
    sub.add_argument("--task", help="the labels to write (default: the corpus's first task)")
    sub.add_argument("--unscaled", action="store_true", help="do not standardise the features")
    sub.add_argument("--force", action="store_true", help="replace existing files")
    sub.set_defaults(command=export_features)

    sub = commands.add_parser("import-features", help="make a corpus from such a pickle")
    sub.add_argument("pickle", type=Path, metavar="FILE.pkl", help="nothing in it is run")
    sub.add_argument("name", metavar="NAME", help="of the new corpus, which becomes raw/NAME")
    sub.add_argument(
        "--fine-tuned",
        nargs="*",
        choices=["text", "audio", "video"],
        metavar="MODALITY",
        help="whose features learnt from train's labels; alone it means none (default: text)",
    )
    sub.set_defaults(command=import_features)


def _add_speech_options(sub: argparse.ArgumentParser) -> None:
    sub.add_argument(
        "--subtitles",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE",
        help="SRT, WebVTT, ELAN or Praat: a file for each recording, or a folder of namesakes",
    )
    sub.add_argument(
        "--speakers",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE.rttm",
        help="who speaks when, from any diariser",
    )
    sub.add_argument(
        "--tiers",
        nargs="+",
        default=[],
        metavar="NAME",
        help="the tiers of ELAN or Praat that hold speech (default: judged by their names)",
    )
    sub.add_argument(
        "--whisper",
        default=DEFAULT_WHISPER,
        metavar="NAME",
        help="a hub name or a folder, for recordings without subtitles (default: %(default)s)",
    )
    sub.add_argument("--language", help="the speech's code, such as en (default: detected)")
    sub.add_argument(
        "--audio-track",
        type=int,
        metavar="N",
        help="the one sound track to hear, from 0 (default: each speaker's, or the main one)",
    )
    sub.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    sub.add_argument("--threads", type=int, help="the cores to use (default: all)")
    sub.add_argument("--force", action="store_true", help="replace existing output files")


def predict(args: argparse.Namespace) -> None:
    from affectflow.pipeline.compute.runtime import prepare_process

    prepare_process()
    from affectflow.pipeline.predict import outputs

    def check(path: Path) -> None:
        destinations.refuse_raw(path)
        destinations.check_file(path, args.force, [*args.inputs, *args.subtitles, *args.speakers])

    for path in args.output:
        if path.suffix.lower() not in outputs.SUFFIXES:
            raise UserError(f"{path} names no format. End it in {', '.join(outputs.SUFFIXES)}.")
        check(path)

    from affectflow.pipeline.predict.answers import remarks
    from affectflow.pipeline.predict.inputs import gather
    from affectflow.pipeline.predict.predictor import Predictor
    from affectflow.pipeline.transcribe.whisper import Whisper

    model = Predictor(
        args.model,
        device=args.device,
        precision=args.precision,
        threads=args.threads,
        trust_code=args.trust_code,
        max_dialogue_turns=args.max_dialogue_turns,
        fork=True,
    )
    whisper = Whisper(args.whisper, args.language, model.runtime, model.fork)
    with model.runtime.borrowing():
        found = gather(args.inputs, _hints(args), whisper.transcribe, model.folder.imported)
    del whisper  # its memory is free for the extractors
    files = outputs.plan(args.output, found.rows)
    for path, _ in files:
        check(path)

    predictions = model.predict_utterances(found.rows, found.features, found.people)
    caveats = model.misfit(row.text for row in found.rows) + model.caveats
    notes = caveats + found.notes + remarks(predictions)
    labelled = outputs.Predictions(
        str(args.model), model.runtime.precision, model.tasks, predictions, notes, caveats
    )
    labelled.calibrated = model.calibrated
    for path, dialogue in files:
        outputs.write(path, dialogue, labelled)
    _print_notes(map(outputs.one_line, notes))
    if not args.quiet:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly under `| head`
        print(outputs.describe(labelled))
    sys.stdout.flush()
    os._exit(0)  # unloading torch takes half a second, and every file is closed


def transcribe(args: argparse.Namespace) -> None:
    from affectflow.pipeline.compute.runtime import prepare_process

    prepare_process()
    from affectflow.pipeline.predict.inputs import gather, is_table
    from affectflow.pipeline.predict.outputs import one_line, write_transcript

    if args.output.suffix.lower() != ".csv":
        raise UserError(f"The table is written as CSV. End {args.output} in .csv.")
    if args.output.exists() and destinations.in_raw(args.output):
        raise UserError(f"{args.output} exists, and may hold a corpus's labels. Use another name.")
    if any(map(is_table, args.inputs)):
        raise UserError("`transcribe` reads recordings, not tables. Name video or sound files.")
    destinations.check_file(args.output, args.force)

    @cache
    def whisper() -> Any:  # with subtitles, torch is never imported
        from affectflow.pipeline.predict.predictor import runtime_for
        from affectflow.pipeline.transcribe.whisper import Whisper

        return Whisper(args.whisper, args.language, runtime_for(args.device, args.threads), True)

    found = gather(args.inputs, _hints(args), lambda *given: whisper().transcribe(*given))
    write_transcript(args.output, found.rows)
    _print_notes(map(one_line, found.notes))
    advice = "" if any(row.labels for row in found.rows) else " Label them in `emotion`."
    print(f"Wrote {len(found.rows):,} utterances to {args.output}.{advice}")


def export(args: argparse.Namespace) -> None:
    from affectflow.pipeline.predict.export import export

    _print_notes(export(args.model, args.output, args.force))
    size = sum(file.stat().st_size for file in args.output.rglob("*") if file.is_file())
    print(f"Wrote {args.output} ({size / 1e6:,.0f} MB).")


def export_features(args: argparse.Namespace) -> None:
    if args.output.suffix not in (".pkl", ".pickle"):
        raise UserError(f"The features are written as a pickle. End {args.output} in .pkl.")
    about = args.output.with_suffix(".json")
    for path in (args.output, about):
        destinations.refuse_raw(path)
        destinations.check_file(path, args.force)

    from affectflow.pipeline.api import read_corpus
    from affectflow.pipeline.predict.pickles import export_features

    corpus = read_corpus(args.corpus, args.configfile)
    layout = args.layout or ("iemocap" if corpus.protocol.reader == "iemocap" else "meld")
    extractors = {modality: getattr(args, modality) for modality in ("text", "audio", "video")}
    export_features(corpus, extractors, args.output, layout, args.task, not args.unscaled)
    print(f"Wrote {args.output}, with its label names and widths in {about}.")


def import_features(args: argparse.Namespace) -> None:
    from affectflow.pipeline.predict.importing import import_features
    from affectflow.pipeline.predict.outputs import one_line

    print("\n".join(map(one_line, import_features(args.pickle, args.name, args.fine_tuned))))


def _hints(args: argparse.Namespace) -> "Hints":
    from affectflow.pipeline.predict.inputs import Hints

    return Hints(args.subtitles, args.speakers, args.tiers, args.audio_track, args.language)


def _print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
