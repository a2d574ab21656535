"""Captions as cues in spoken order: who speaks, and what they say."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from affectflow.pipeline.errors import UserError
from affectflow.pipeline.transcribe.captions import VOICE, Caption, read_captions, unescaped
from affectflow.pipeline.transcribe.cues import MANNER, SOUNDS, TONE, Cue, spoken

SUFFIXES = (".vtt", ".srt", ".ass", ".ssa", ".json")
DASH = re.compile(r"(?:[-‐–—](?!\d)|>{2,})+\s*")  # starts another person's turn
CAPITALS = r"(?:Ma?c|De|La)?[^\W\d_a-z][^\Wa-z]{0,30}(?:[ .'’#-]{1,2}[^\Wa-z]{1,30}){0,2}"
REMARK = r"(?: ?[(\[][^()\[\]]*[)\]])?"  # as in ANA (whispering):
NEXT_TURN = re.compile(
    rf"(?<=[.?!…\u3002-\u9fff？！])(?<!\b[DM][RS]\.)(?<!\bMRS\.) "
    rf"(?=[-‐–—] ?[^\d\s-]|{CAPITALS}{REMARK}: )| (?=>>)"
)
NAMED = re.compile(r"((?:[^:：?!\"“]|(?<=\d):(?=\d)){1,60}?)(?::\s+|：|:$)(.*)")
TAGGED = re.compile(r"[(\[]([^()\[\]]+)[)\]](:?)\s*")
PERSON = re.compile(r"[^\W\d_][\w.'’-]*( [\w.'’#-]+){0,2}")
ROLE = re.compile(r"(?i)(speaker|spk)[ _-]?(\d+|[a-z]|\?)|((wo)?man|boy|girl|narrator)( #?\d+)?")
SPEECH = re.compile(
    r"(?i)\b(I|you|we|it|is|am|are|was|me|my|this|that|said|say|listen|look|remember|wait|please"
    r"|warning|note|no|yes|ok|okay|well|so|but|at|hey|\w+'s the)\b"
)


class Line(NamedTuple):
    first: bool  # of its caption, or of a voice in it
    dashed: bool
    voice: str
    words: str


class Habits(NamedTuple):
    """How a file names its speakers."""

    names: set[str]  # that stand before a colon
    always: bool  # most of its captions open with one, as in Zoom's transcripts
    shouts: bool  # its speech is in capitals too


def read_subtitles(path: Path) -> tuple[list[Cue], list[str]]:
    """The cues, and sentences on what was amiss with them."""
    captions, unread = read_captions(path)
    timed = [caption for caption in captions if caption.end > caption.start]
    lines = [list(_lines(caption)) for caption in timed]
    habits = _habits(lines)
    turns = [
        [Cue(caption.start, caption.end, *turn) for turn in _turns(found, habits)]
        for caption, found in zip(timed, lines, strict=True)
    ]
    given = [group for group in turns if group]
    if not given:
        raise UserError(f"{path} has no cue with both words and a length. Check the subtitles.")
    ordered = sorted(given, key=lambda group: group[0].start)
    ends = accumulate((group[0].end for group in ordered), max)
    overlaps = sum(group[0].start < end for group, end in zip(ordered[1:], ends, strict=False))
    faults = {
        f"have times that cannot be read (first: {''.join(unread[:1])}), and are skipped": len(
            unread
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
                not i, bool(dash), unescaped(voice).strip(), part[dash.end() if dash else 0 :]
            )


def _habits(captions: list[list[Line]]) -> Habits:
    named = [(x, m[1]) for lines in captions for x in lines if (m := NAMED.fullmatch(x.words))]
    opening = [(line, name) for line, name in named if line.first or line.dashed]
    counts = Counter(name for _, name in opening)
    mixed = sum(line.first and not name.isupper() for line, name in opening)
    always = 2 * mixed > len(captions) > 1
    shouting = (line.words.rpartition(":")[2].isupper() for lines in captions for line in lines)
    names = set()
    for line, name in opening:
        words = re.findall(r"[^\W\d]{4,}", _plain(name))
        titled = (
            PERSON.fullmatch(_plain(name)) and _plain(name).istitle() and not SPEECH.search(name)
        )
        if always:
            capitalised = words and not any(word.islower() for word in words)
            is_name = counts[name] > 1 or capitalised or not (SPEECH.search(name) or len(words) > 2)
        else:
            is_name = bool(titled) and (counts[name] > 1 or line.dashed or len(captions) == 1)
        repeated = name.isupper() and counts[name] > 1 and not SPEECH.search(name)
        names |= {name} if is_name or repeated else set()
    return Habits(names, always, 2 * sum(shouting) > sum(map(len, captions)))


def _plain(name: str) -> str:
    """Without pronouns, or a remark on how they speak."""
    return " ".join(re.sub(r"[(\[][^)\]\d]*[)\]]", " ", name).split()).strip(" ,")


def _named(line: Line, habits: Habits, last: bool) -> tuple[str, str] | None:
    """The speaker that a line starts with, after any descriptions, and the rest of it."""
    at = 0
    while tag := TAGGED.match(line.words, at):
        name, at = tag[1].strip(), tag.end()
        person = PERSON.fullmatch(name) and not (SOUNDS.search(name) or TONE.fullmatch(name))
        action = MANNER.search(name) and (" " in name or name.endswith("ing"))
        followed = at < len(line.words) or not last
        if ROLE.fullmatch(name) or (
            person and (tag[2] or (name.istitle() and followed and not action))
        ):
            return name, line.words[at:]
    if not (match := NAMED.fullmatch(line.words, at)):
        return None
    name, opens = _plain(match[1]), line.first or line.dashed
    capitals = re.fullmatch(CAPITALS, name) and re.sub("^(Ma?c|De|La)", "", name).isupper()
    # In such files, capitals alone say little.
    doubtful = (habits.shouts and " " in name and not line.dashed) or (habits.always and not opens)
    if (opens and match[1] in habits.names) or ROLE.fullmatch(name):
        return name, match[2]
    return (name, match[2]) if capitals and not (doubtful or SPEECH.search(name)) else None


def _is_sound(text: str) -> bool:
    """The BBC describes sounds in bare capitals, as in HE SOBS."""
    words = [word for word in text.split() if word not in ("HE", "SHE", "THEY", "AND")]
    return text.isupper() and bool(words) and all(map(SOUNDS.fullmatch, words))


def _turns(lines: list[Line], habits: Habits) -> list[tuple[str, str]]:
    turns: list[list[str]] = []
    for line in lines:
        words = "" if not habits.shouts and _is_sound(line.words) else line.words
        if not line.voice and (found := _named(line, habits, line is lines[-1])):
            turns.append([*found])
        elif line.first or line.dashed:
            turns.append([line.voice, words])
        else:
            turns[-1][1] += f" {words}"
    return [(speaker, text) for speaker, words in turns if (text := spoken(words))]
