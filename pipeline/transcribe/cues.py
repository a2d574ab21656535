"""A stretch of speech in a recording, and which of its words are spoken."""

import re
from typing import NamedTuple

BRACKETED = re.compile(r"\[[^\]]*\]|【[^】]*】|[♪♫]")
ASIDE = re.compile(r"[(（]([^()（）]*)[)）]|(?<![\w*])\*([^*\s][^*]*)\*(?![\w*])")
SOUNDS = re.compile(
    r"(?i)\b(laugh|sob|sigh|gasp|scream|cry|crie|whisper|shout|yell|groan|chuckl|music|applau|cough"
    r"|sniff|sniffl|scoff|grunt|giggl|clear|cheer|snort|growl|moan|whimper|pant|yawn|exhal|inhal"
    r"|stammer|mutter|mumbl|wail|weep|beep|ring|knock|paus|nois|silenc|static|inaudibl|indistinct"
    r"|crosstalk|blank_audio|unintelligibl)(b?ing|e?s|e|ter|se)?\b|[笑泣哭叹]"
)
MANNER = re.compile(r"(?i)([^aiosu]s|ing|ly)$")  # as in "door slams" and "softly"
PERSONAL = re.compile(r"(?i)\b(I|me|my|you|your|we|our|it|is|was|not|don't)\b")


class Source(NamedTuple):
    """One voice's part of a file's sound. None is the default track, or the mix of channels."""

    track: int | None = None
    channel: int | None = None


class Cue(NamedTuple):
    start: float  # seconds
    end: float
    speaker: str
    text: str
    source: Source | None = None
    labels: tuple[tuple[str, str], ...] = ()  # a column and its value, from ELAN or Praat


def spoken(text: str) -> str:
    """The text on one line, without descriptions such as [laughs]. Empty if nothing is said."""
    text = " ".join(ASIDE.sub(_unless_described, BRACKETED.sub(" ", text)).split())
    text = re.sub(r" (?=[,.](?: |$))", "", text)
    return text if any(map(str.isalnum, text)) else ""


def _unless_described(aside: re.Match[str]) -> str:
    """Parentheses and stars also enclose speech, as in "It was (I think) *very* late"."""
    inner = (aside[1] or aside[2] or "").strip()
    before, after = aside.string[: aside.start()].strip(), aside.string[aside.end() :].strip()
    apart = not before or not after or not (before[-1].isalnum() or before[-1] == ",")
    words, talk = inner.split(), PERSONAL.search(inner) or inner.endswith(tuple(".?!…"))
    described: object
    if aside[2]:
        described = SOUNDS.search(inner) and not talk
    elif inner.isupper() and not talk:
        described = apart or SOUNDS.search(inner) or len(inner) > 5  # and is no abbreviation
    else:
        verb = len(words) <= 3 and MANNER.search(inner)
        described = not talk and not inner.isdecimal() and (apart or verb or SOUNDS.search(inner))
    return " " if described else aside[0]
