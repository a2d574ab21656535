"""A subtitle file as captions: plain lines of text with their times.

SRT and WebVTT are cut at their time lines here, since pysubs2 takes a line that it cannot read for
words, and `{words}` for markup. It reads the other formats.
"""

import html
import json
import re
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import pysubs2

from affectflow.pipeline.corpora.table import decode
from affectflow.pipeline.errors import CorpusError, UserError

STAMP = r"(-?[\w:.,]*)"
TIME_LINE = re.compile(
    rf"(?:\d+ (?=\d+:))?\[?{STAMP}( ?(?:[-–—=] ?)+(?:>|&gt;) ?| ?[-–—→]+ ?| ){STAMP}\]?(.*)"
)
TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+)(?:[.,](\d+)|:(\d{3}))?")
UNPADDED = re.compile(r"\d+:(\d:\d+|\d+:\d)[.,]\d+")
SETTINGS = re.compile(r"( \w+:\S+)*")  # what may follow the times
NO_WORDS = re.compile(r"(?s)\n\n(NOTE|STYLE|REGION)\b.*?(?=\n\n|\Z)")
VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>")
MARKUP = re.compile(
    r"(?i)<rt>[^<]*</rt>|</?(?:[ibusv]|c|em|strong|ruby|font|span|lang)(?:\.[^\s<>]+)?>"
    r"|<lang [\w-]+>|<(?:font|span) [^<>=]*=[^<>]*>|<\d[\d:]+[.,]\d+>|\{\\[^{}]*\}"
)
DIRECTION = re.compile("[\u200e\u200f\u202a-\u202e]")
FLASH = 0.05  # seconds; YouTube shows each finished line once more for less than this


class Caption(NamedTuple):
    start: float
    end: float
    lines: list[str]  # a voice is still a tag, as in <v Ana>
    lit: bool = False  # a word of it is underlined


class Head(NamedTuple):
    """A time line."""

    line: int  # from 0
    start: str
    end: str
    words: str


def read_captions(path: Path) -> tuple[list[Caption], list[str]]:
    """Those in the file's order, and the place of each one whose times cannot be read."""
    try:
        text = re.sub(r"\r\n?", "\n", decode(path, path.read_bytes()))
        found = _whisper(json.loads(text)) if path.suffix.lower() == ".json" else _cut(text)
        if "[Events]" in text or not (found or text.lstrip().startswith("WEBVTT")):
            return _by_library(text), []
    except OSError as error:
        raise UserError(f"Cannot open {path}: {error.strerror}. Check the path.") from None
    except CorpusError:
        raise UserError(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.") from None
    except (pysubs2.Pysubs2Error, ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f"{path} holds no subtitles. Give an SRT or WebVTT file.") from None
    captions = [x for x in found if isinstance(x, Caption)]
    return _once_each(captions), [x for x in found if isinstance(x, str)]


def _whisper(transcript: Any) -> list[Caption | str]:
    """As Whisper and WhisperX write them."""
    found: list[Caption | str] = []
    for number, x in enumerate(transcript["segments"], 1):
        lines = [f"<v {x.get('speaker')}>" * bool(x.get("speaker")) + x["text"]]
        timed = None not in (x.get("start"), x.get("end"))
        found.append(
            Caption(float(x["start"]), float(x["end"]), lines) if timed else f"segment {number}"
        )
    return found


def _by_library(text: str) -> list[Caption]:
    events = pysubs2.SSAFile.from_string(text).get_text_events()
    said = ((x, f"<v {x.name}>" * bool(x.name) + x.plaintext) for x in events)
    return [Caption(x.start / 1000, x.end / 1000, words.splitlines()) for x, words in said]


def _cut(text: str) -> list[Caption | str]:
    lines, vtt = [" ".join(x.split()) for x in text.split("\n")], text.lstrip().startswith("WEBVTT")
    heads = [head for i in range(len(lines)) if (head := _head(lines, i))]
    unpadded = any(UNPADDED.fullmatch(time) for head in heads for time in head[1:3])
    found: list[Caption | str] = []
    for head, stop in zip(heads, [*(head.line for head in heads[1:]), None], strict=False):
        body, number = lines[head.line + 1 : stop], lines[head.line - 1]
        if stop and body:  # the next cue's name or number is no speech
            counted = (
                body[-1].isdecimal() and number.isdecimal() and int(body[-1]) == int(number) + 1
            )
            if counted or (body[-2:-1] == [""] and (vtt or body[-1].isdecimal())):
                body.pop()
        words = "\n".join([head.words, *body])
        words = re.sub(r"<(?i:br) ?/?>|\\N", "\n", NO_WORDS.sub("", words) if vtt else words)
        said = [tidy for line in MARKUP.sub("", words).splitlines() if (tidy := line.strip())]
        start, end = _seconds(head.start, unpadded), _seconds(head.end, unpadded)
        unread = f"line {head.line + 1}"
        found.append(
            unread if start is None or end is None else Caption(start, end, said, "<u>" in words)
        )
    return found


def _head(lines: list[str], i: int) -> Head | None:
    """Speech may hold times or an arrow too, but hardly both, or where a cue begins."""
    line = re.sub(r" ?([:,]) ?(?=\d)", r"\1", lines[i][:200].replace("：", ":").replace("，", ","))
    if not (match := TIME_LINE.fullmatch(line)):
        return None
    start, between, end, rest = match.groups()
    bare = bool(SETTINGS.fullmatch(rest))
    opens = not i or not lines[i - 1] or lines[i - 1].isdecimal()
    timed = any(re.search(r"\d:\d|^\d+[.,]\d+$", time) for time in (start, end))
    exact = all(re.search(r"\d:\d+[:.,]\d", time) for time in (start, end))
    if (exact and bare) or ("-->" in between and (timed or (opens and bare))):
        return Head(i, start, end, "" if bare else rest + lines[i][200:])
    return Head(i, start, end, "") if ">" in between and timed and opens and bare else None


def _seconds(text: str, unpadded: bool) -> float | None:
    """Teams pads no part of a time, so its 0:0:5.30 has 30 milliseconds."""
    text = re.sub(r"^(\d+:\d\d):(\d{3})$", r"\1.\2", text)
    text = re.sub(r"^(\d+)\.(\d\d)\.(?=\d\d[.,])", r"\1:\2:", text)
    if not (time := TIME.fullmatch(text)) or (time[2] and int(time[3]) > 59):
        return None
    hours, minutes, seconds = (int(part or 0) for part in time.groups()[:3])
    fraction = (time[4] or time[5] or "0").zfill(3 * unpadded)
    return round(3600 * hours + 60 * minutes + seconds + float(f".{fraction}"), 3)


def _once_each(captions: list[Caption]) -> list[Caption]:
    """Rolling captions show a line again above the next. WhisperX can repeat one for each word."""

    def repeated(before: Caption, now: Caption) -> int:
        most = min(4, max(1, len(now.lines) - 1)) if now.start - before.end < 0.1 else 0
        return next((n for n in range(most, 0, -1) if before.lines[-n:] == now.lines[:n]), 0)

    pairs = [pair for pair in pairwise(captions) if not (pair[0].lit or pair[1].lit)]
    rolls = [bool(repeated(*pair)) for pair in pairs if len(pair[1].lines) > 1]
    flashes = any(
        0 < now.end - now.start < FLASH and repeated(before, now) for before, now in pairs
    )
    rolling = flashes or 3 <= sum(rolls) >= len(rolls) / 2
    found = captions[:1]
    for before, now in pairwise(captions):
        same = now.lines == before.lines and now.start - before.end < 0.1
        if same and (now.lit or before.lit):
            found[-1] = found[-1]._replace(end=now.end)
        elif not (rolling and (count := repeated(before, now))):
            found.append(now)
        elif now.lines[count:]:
            found.append(now._replace(lines=now.lines[count:]))
    return found


def unescaped(text: str) -> str:
    return DIRECTION.sub("", re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text))
