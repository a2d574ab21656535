"""Predictions and transcripts, at the terminal and in files. A suffix chooses the format."""

import html
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import chain, groupby, starmap
from pathlib import Path
from typing import Any

from pysubs2.time import ms_to_times

from affectflow.pipeline.corpora.corpus import Utterance
from affectflow.pipeline.corpora.readers.utterances import COLUMNS
from affectflow.pipeline.corpora.table import header_key
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.files import as_text, replacing, write_csv, write_json, write_text
from affectflow.pipeline.predict.answers import Answer, Prediction
from affectflow.pipeline.predict.destinations import relative
from affectflow.pipeline.transcribe.captions import MARKUP

FORMAT = 1
SUFFIXES = (".csv", ".xlsx", ".json", ".srt", ".vtt", ".html")
CAVEAT_SECONDS = 10
EACH = "{name}"  # in an output's path: one file per recording or dialogue


@dataclass
class Predictions:
    """All that one command labelled. Its fields are those of the JSON output."""

    model: str
    precision: str
    tasks: dict[str, list[str]]
    predictions: list[Prediction]
    notes: list[str]
    caveats: list[str] = field(default_factory=list)  # those notes that are about the model
    calibrated: bool = True

    def dialogues(self) -> list[tuple[str, list[Prediction]]]:
        return [
            (name, list(rows)) for name, rows in groupby(self.predictions, lambda p: p.dialogue)
        ]


def plan(outputs: Sequence[Path], rows: Sequence[Utterance]) -> list[tuple[Path, str | None]]:
    """Each file to write for these utterances, with its dialogue, or None for all of them."""
    names = list(dict.fromkeys(row.dialogue for row in rows))
    files: list[tuple[Path, str | None]] = []
    for path in outputs:
        each = EACH in str(path)
        if path.suffix.lower() in (".srt", ".vtt"):
            if len(names) > 1 and not each:
                raise UserError(
                    f"{path} can hold the subtitles of one recording, and there are {len(names)} "
                    f"dialogues. Write a file for each with -o '{EACH}{path.suffix}'."
                )
            if untimed := [row.id for row in rows if not _timed(row)]:
                raise UserError(
                    f"{path} needs a recording and an end time for each utterance (first without: "
                    f"{untimed[0]}). Write .csv, .json or .html."
                )
        if each:
            safe = {name: re.sub(r"[/\\\0]|^\.", "_", name) for name in names}
            files += [(Path(str(path).replace(EACH, safe[name])), name) for name in names]
        else:
            files.append((path, None))
    if len({path for path, _ in files}) < len(files):
        raise UserError("Two outputs would have the same name. Give each its own.")
    return files


def _timed(row: Utterance) -> bool:
    return any(clip and clip.end is not None for clip in (row.audio, row.video))


def write(path: Path, dialogue: str | None, labelled: Predictions) -> None:
    if dialogue is not None:
        rows = [p for p in labelled.predictions if p.dialogue == dialogue]
        labelled = replace(labelled, predictions=rows)
    match path.suffix.lower():
        case ".csv" | ".xlsx" as suffix:
            caveats = {"caveats": " ".join(labelled.caveats)}
            records = [_record(prediction) | caveats for prediction in labelled.predictions]
            cells = (list(record.values()) for record in records)
            (write_csv if suffix == ".csv" else _write_workbook)(path, list(records[0]), cells)
        case ".json":
            write_json(path, {"format": FORMAT, **asdict(labelled)})
        case ".html":
            from affectflow.pipeline.predict.page import render

            write_text(path, render(labelled, path))
        case suffix:
            write_text(path, _subtitles(labelled, suffix[1:]))


def _record(p: Prediction) -> dict[str, Any]:
    names = ("id", "dialogue", "speaker", "text", "recording", "start", "end")
    record = {name: getattr(p, name) for name in names}
    for task, answer in p.answers.items():
        record[f"{task}_predicted"] = answer.label
        if answer.confidence is not None:
            record[f"{task}_confidence"] = round(answer.confidence, 6)
    for task, answer in p.answers.items():
        record |= {f"{task}_p_{k}": round(v, 6) for k, v in answer.probabilities.items()}
    return record | {"modalities": "|".join(p.used)}


def _write_workbook(path: Path, header: list[str], rows: Iterable[list[Any]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")
    sheet.freeze_panes = "A2"

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            value = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
            value.data_type = "s"  # never a formula
        return value

    for row in chain([header], rows):
        sheet.append(list(map(cell, row)))
    with replacing(path) as draft:
        book.save(draft)


def _subtitles(labelled: Predictions, kind: str) -> str:
    """SRT has no comments, so there the caveats are a last cue, in brackets like the labels."""
    vtt, cues = kind == "vtt", []
    for p in sorted(labelled.predictions, key=lambda p: (p.start or 0, p.end or 0)):
        text = f"{one_line(p.text)} [{', '.join(starmap(brief, p.answers.items()))}]".strip()
        if vtt:
            text = html.escape(text, quote=False)
        if name := one_line(p.speaker):
            text = f"<v {html.escape(name, False)}>{text}" if vtt else f"{name}: {text}"
        cues.append((p.start or 0, p.end or 0, text))
    head, caveats = "WEBVTT\n\n" * vtt, one_line(" ".join(labelled.caveats)).replace("-->", "→")
    if caveats and vtt:
        head += f"NOTE {caveats}\n\n"
    elif caveats:
        last = max(end for _, end, _ in cues)
        cues.append((last, last + CAVEAT_SECONDS, f"[{caveats.replace(']', ')')}]"))

    def stamp(seconds: float) -> str:
        return "{:02}:{:02}:{:02}{point}{:03}".format(
            *ms_to_times(round(1000 * seconds)), point=",."[vtt]
        )

    # Nor can SRT escape a tag, so a space of no width breaks one.
    cues = (
        cues
        if vtt
        else [
            (a, b, MARKUP.sub(lambda x: f"{x[0][0]}\u200b{x[0][1:]}", text)) for a, b, text in cues
        ]
    )
    blocks = (
        f"{i}\n{stamp(a)} --> {stamp(b)}\n{text}\n\n" for i, (a, b, text) in enumerate(cues, 1)
    )
    return head + "".join(blocks)


def write_transcript(path: Path, rows: Sequence[Utterance]) -> None:
    """A corpus's table, with the labels that the rows have, or else an empty column for some."""
    header = ["id", "dialogue", "speaker", "text", "audio", "video", "start", "end"]
    tasks = list(dict.fromkeys(task for u in rows for task in u.labels)) or ["emotion"]
    header += [
        f"{task} tier" if header_key(task) in map(header_key, COLUMNS) else task for task in tasks
    ]
    records: list[tuple[object, ...]] = []
    for u in rows:
        clip = u.video or u.audio
        assert clip
        file = relative(clip.path, path)
        file = file if as_text(file) == file else f"./{file}"  # an apostrophe would spoil a path
        media = ("", file) if u.video else (file, "")
        labels = ("|".join(u.labels.get(task, ())) for task in tasks)
        records.append((u.id, u.dialogue, u.speaker, u.text, *media, clip.start, clip.end, *labels))
    for column, field_name in (("audio_track", "track"), ("channel", "channel")):
        given = [getattr(u.audio, field_name, None) for u in rows]
        if any(number is not None for number in given):
            header.append(column)
            records = [(*record, number) for record, number in zip(records, given, strict=True)]
    write_csv(path, header, records)


def describe(labelled: Predictions) -> str:
    """A line for each utterance, under the name of its recording where there are several."""
    columns = [
        [clock(p.start) if p.start is not None else "" for p in labelled.predictions],
        [clock(p.end) if p.end is not None else "" for p in labelled.predictions],
        *([brief(task, p.answers[task]) for p in labelled.predictions] for task in labelled.tasks),
    ]
    widths = [max(map(len, column)) for column in columns]
    headed = 1 < len(labelled.dialogues()) < len(labelled.predictions)
    lines, before = [], None
    for p, *cells in zip(labelled.predictions, *columns, strict=True):
        if headed and p.dialogue != before:
            lines += ["", one_line(p.dialogue)]
        before = p.dialogue
        said = (f"{p.speaker}: " if p.speaker else "") + (p.text or p.recording or p.id)
        padded = [one_line(c).ljust(width) for c, width in zip(cells, widths, strict=True) if width]
        lines.append("  ".join([*padded, one_line(said)]))
    return "\n".join(lines).lstrip("\n")


def brief(task: str, answer: Answer) -> str:
    if answer.value is not None:
        return f"{task} {answer.value:.2f} ± {answer.error:.2f}"
    return f"{answer.label or 'none'} {answer.confidence:.0%}"


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{hours}:{tenths / 10:04.1f}"


def one_line(text: str) -> str:
    """Without line breaks, or the control characters that a terminal would obey."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()
