"""Captions as cues in spoken order: who speaks, and what they say."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from affectflow.pipeline.errors import UserError
from affectflow.pipeline.transcribe.captions import VOICE, Caption, read_captions, unescaped
from affectflow.pipeline.transcribe.cues import MANNER, SOUNDS, Cue, spoken

SUFFIXES = (".vtt", ".srt", ".ass", ".ssa", ".json")
DASH = re.compile(r"(?:[-–—](?!\d)|>>)+\s*")  # starts another person's turn
CAPITALS = r"(?:Ma?c|De|La)?[^\W\d_a-z][^\Wa-z]*(?:[ .'’#-]+[^\Wa-z]+){0,2}"
REMARK = r"(?: ?[(\[][^)\]]*[)\]])?"  # as in ANA (whispering):
NEXT_TURN = re.compile(
    rf"(?<=[.?!…])(?<!\b[DM][RS]\.)(?<!\bMRS\.) +(?=[-–—] ?[^\d\s-]|{CAPITALS}{REMARK}: )| +(?=>>)"
)
NAMED = re.compile(r"((?:[^:：?!\"“]|(?<=\d):(?=\d)){1,60}?)(?::\s+|：|:$)(.*)")
TAGGED = re.compile(r"[(\[]([^)\]]+)[)\]](:?)\s*(.*)")
DIARISED = re.compile(r"(?i)(speaker|spk)[ _-]?(\d+|[a-z]|\?)")
SPEECH = re.compile(
    r"(?i)\b(I|you|we|it|is|am|are|was|me|my|this|that|said|say|listen|look|remember|wait|please"
    r"|warning|note|no|yes|ok|okay|well|so|but|at|hey)\b"
)


class Line(NamedTuple):
    opens: bool  # a turn
    voice: str
    words: str


def read_subtitles(path: Path) -> tuple[list[Cue], list[str]]:
    """The cues, and sentences on what was amiss with them."""
    captions, unread = read_captions(path)
    timed = [caption for caption in captions if caption.end > caption.start]
    lines = [list(_lines(caption)) for caption in timed]
    names = _display_names(lines)
    turns = [
        [Cue(caption.start, caption.end, *turn) for turn in _turns(found, names)]
        for caption, found in zip(timed, lines, strict=True)
    ]
    given = [group for group in turns if group]
    if not given:
        raise UserError(f"{path} has no cue with both words and a length. Check the subtitles.")
    ordered = sorted(given, key=lambda group: group[0].start)
    ends = accumulate((group[0].end for group in ordered), max)
    overlaps = sum(group[0].start < end for group, end in zip(ordered[1:], ends, strict=False))
    faults = {
        f"have times that cannot be read (first: line {min(unread, default=0)}), and are skipped": (
            len(unread)
        ),
        "do not end after they start, and are skipped": len(captions) - len(timed),
        "hold no speech, and are skipped": len(turns) - len(given),
        "are out of order, and are sorted": sum(
            a is not b for a, b in zip(given, ordered, strict=True)
        ),
        "overlap an earlier one, and keep their own span": overlaps,
    }
    notes = [f"{path}: {count:,} cue(s) {fault}." for fault, count in faults.items() if count]
    return [cue for group in ordered for cue in group], notes


def _lines(caption: Caption) -> Iterator[Line]:
    """A line is divided where another turn starts within it."""
    text = re.sub(r"\n(?=[^(\[\n]*[)\]])", " ", "\n".join(caption.lines))  # within a description
    pieces = ["", *VOICE.split(text)]
    for voice, body in zip(pieces[::2], pieces[1::2], strict=True):
        parts = (x.strip() for line in unescaped(body).splitlines() for x in NEXT_TURN.split(line))
        for i, part in enumerate(filter(None, parts)):
            dash = DASH.match(part)
            yield Line(
                not i or bool(dash), unescaped(voice).strip(), part[dash.end() if dash else 0 :]
            )


def _display_names(captions: list[list[Line]]) -> set[str]:
    """What stands before a colon is a name if most cues open so, as in Zoom's transcripts."""
    firsts = (NAMED.fullmatch(lines[0].words) for lines in captions if lines)
    if 2 * sum(not match[1].isupper() for match in firsts if match) <= len(captions):
        return set()
    opening = (NAMED.fullmatch(x.words) for lines in captions for x in lines if x.opens)
    counts = Counter(match[1] for match in opening if match)

    def is_name(text: str) -> bool:
        words = re.findall(r"[^\W\d]{4,}", _plain(text))
        capitalised = words and not any(word.islower() for word in words)
        return bool(capitalised) or not (SPEECH.search(text) or len(words) > 2 or "'s " in text[:8])

    return {name for name, count in counts.items() if count > 1 or is_name(name)}


def _plain(name: str) -> str:
    """Without pronouns, or a remark on how they speak."""
    return " ".join(re.sub(r"[(\[][^)\]\d]*[)\]]", " ", name).split()).strip(" ,")


def _named(line: Line, names: set[str]) -> tuple[str, str] | None:
    """The speaker that a line starts with, and the rest of it."""
    if tag := TAGGED.fullmatch(line.words):
        name, colon, rest = tag[1].strip(), tag[2], tag[3]
        person = re.fullmatch(r"[^\W\d_][\w.'’-]*( [\w.'’#-]+)?", name) and not SOUNDS.search(name)
        titled = (
            name[:1].isupper() and not name.isupper() and name.istitle() and not MANNER.search(name)
        )
        if DIARISED.fullmatch(name) or (person and (colon or (titled and spoken(rest)))):
            return name, rest
        if found := _named(line._replace(words=rest), names):
            return found
    if match := NAMED.fullmatch(line.words):
        name = _plain(match[1])
        capitals = re.fullmatch(CAPITALS, name) and re.sub("^(Ma?c|De|La)", "", name).isupper()
        if (
            (line.opens and match[1] in names)
            or DIARISED.fullmatch(name)
            or (capitals and not SPEECH.search(name))
        ):
            return name, match[2]
    return None


def _turns(lines: list[Line], names: set[str]) -> list[tuple[str, str]]:
    turns: list[list[str]] = []
    for line in lines:
        if not line.voice and (found := _named(line, names)):
            turns.append([*found])
        elif line.opens:
            turns.append([line.voice, line.words])
        else:
            turns[-1][1] += f" {line.words}"
    return [(speaker, text) for speaker, words in turns if (text := spoken(words))]
