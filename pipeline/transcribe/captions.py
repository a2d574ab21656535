"""A subtitle file as captions: plain lines of text with their times.

SRT and WebVTT are cut at their time lines here, since pysubs2 takes a line that it cannot read for
words, and `{words}` for markup. It reads the other formats.
"""

import html
import json
import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pysubs2

from affectflow.pipeline.corpora.table import decode
from affectflow.pipeline.errors import CorpusError, UserError

ARROW = r"(?:[-–—] ?)+(?:>|&gt;)|→"
TIME_LINE = re.compile(
    rf"(?m)^[ \t]*((?:\S|(?<=[,:]) ){{0,20}}?) *({ARROW}) *((?:\S|(?<=[,:]) )*)(.*)$"
)
TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+)(?:[.,](\d+)|:(\d{3}))?")
SETTINGS = re.compile(r"(\s+\w+:\S+)*\s*")  # what may follow the times
NO_WORDS = re.compile(r"(?s)\n\n(NOTE|STYLE|REGION)\b.*?(?=\n\n|\Z)")
VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]*)>")
MARKUP = re.compile(
    r"(?i)<rt>.*?</rt>|</?(?:[ibusv]|c|em|strong|ruby|font|span|lang)(?:\.[^\s<>]+)?>|<lang [\w-]+>"
    r"|<(?:font|span) [^<>]*=[^<>]*>|<\d[\d:]+[.,]\d+>|\{\\[^{}]*\}"
)
FLASH = 0.05  # seconds; YouTube shows each finished line once more for less than this


class Caption(NamedTuple):
    start: float
    end: float
    lines: list[str]  # a voice is still a tag, as in <v Ana>


def read_captions(path: Path) -> tuple[list[Caption], list[int]]:
    """Those in the file's order, and the numbers of the time lines that cannot be read."""
    try:
        text = re.sub(r"\r\n?", "\n", decode(path, path.read_bytes()))
        if path.suffix.lower() == ".json":
            return _whisper(json.loads(text)["segments"]), []
        if "[Events]" in text or (
            not (found := _cut(text)) and not text.lstrip().startswith("WEBVTT")
        ):
            return _by_library(text), []
    except OSError as error:
        raise UserError(f"Cannot open {path}: {error.strerror}. Check the path.") from None
    except CorpusError:
        raise UserError(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.") from None
    except (pysubs2.Pysubs2Error, ValueError, KeyError, TypeError):
        raise UserError(f"{path} holds no subtitles. Give an SRT or WebVTT file.") from None
    captions = [x for x in found if isinstance(x, Caption)]
    return _once_each(captions, "<u>" in text), [x for x in found if isinstance(x, int)]


def _whisper(segments: list[dict[str, str]]) -> list[Caption]:
    """As Whisper and WhisperX write them."""
    said = ((x, f"<v {x['speaker']}>" if x.get("speaker") else "") for x in segments)
    return [Caption(float(x["start"]), float(x["end"]), [who + x["text"]]) for x, who in said]


def _by_library(text: str) -> list[Caption]:
    events = pysubs2.SSAFile.from_string(text).get_text_events()
    said = ((x, f"<v {x.name}>" * bool(x.name) + x.plaintext) for x in events)
    return [Caption(x.start / 1000, x.end / 1000, words.splitlines()) for x, words in said]


def _cut(text: str) -> list[Caption | int]:
    found: list[Caption | int] = []
    heads, line = list(filter(_is_time_line, TIME_LINE.finditer(text))), 1
    for i, (head, following) in enumerate(pairwise([*heads, None])):
        assert head
        line += text.count("\n", heads[i - 1].start() if i else 0, head.start())
        body = text[head.end() : following.start() if following else None]
        if following:  # the next cue's name or number
            body = re.sub(
                rf"(\S\s*\n\n.+|\n[ \t]*\n[ \t]*\d+ *|\n{i + 2} *)\n\Z", _before_name, body
            )
        body = ("" if SETTINGS.fullmatch(head[4]) else head[4]) + NO_WORDS.sub("", body)
        body = MARKUP.sub("", re.sub(r"<(?i:br) ?/?>|\\N", "\n", body))
        lines = [tidy for x in body.splitlines() if (tidy := " ".join(x.split()))]
        start, end = _seconds(head[1]), _seconds(head[3])
        found.append(line if start is None or end is None else Caption(start, end, lines))
    return found


def _before_name(match: re.Match[str]) -> str:
    return match[0][0].strip()


def _is_time_line(head: re.Match[str]) -> bool:
    """Speech may hold an arrow too."""
    timed = any(re.search(r"\d[:：]\d|^\d+[.,]\d+$", side) for side in (head[1], head[3]))
    return timed and (head[2] == "-->" or bool(SETTINGS.fullmatch(head[4])))


def _seconds(text: str) -> float | None:
    text = text.replace("：", ":").replace("，", ",").replace(" ", "")
    text = re.sub(r"^(\d+:\d\d):(\d{3})$", r"\1.\2", text)
    if not (time := TIME.fullmatch(text)) or (time[2] and int(time[3]) > 59):
        return None
    hours, minutes, seconds = (int(part or 0) for part in time.groups()[:3])
    fraction = time[4] or time[5] or "0"
    if time[1] and len(time[2]) == 1:  # Teams pads no part, so 0:0:5.30 has 30 milliseconds
        fraction = fraction.zfill(3)
    return round(3600 * hours + 60 * minutes + seconds + float(f".{fraction}"), 3)


def _once_each(captions: list[Caption], highlighted: bool) -> list[Caption]:
    """Rolling captions show a line again above the next. WhisperX can repeat one for each word."""

    def repeated(before: Caption, now: Caption) -> int:
        most = max(1, len(now.lines) - 1) if now.start - before.end < 0.1 else 0
        return next((n for n in range(most, 0, -1) if before.lines[-n:] == now.lines[:n]), 0)

    pairs = list(pairwise(captions))
    rolls = [bool(repeated(*pair)) for pair in pairs if len(pair[1].lines) > 1]
    flashes = any(
        0 < now.end - now.start < FLASH and repeated(before, now) for before, now in pairs
    )
    rolling = (flashes and not highlighted) or 2 <= sum(rolls) >= len(rolls) / 2
    found = captions[:1]
    for before, now in pairs:
        if highlighted and now.lines == before.lines and now.start - before.end < 0.1:
            found[-1] = found[-1]._replace(end=now.end)
        elif not (rolling and (count := repeated(before, now))):
            found.append(now)
        elif now.lines[count:]:
            found.append(now._replace(lines=now.lines[count:]))
    return found


def unescaped(text: str) -> str:
    return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text)
