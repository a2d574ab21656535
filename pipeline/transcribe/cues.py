"""A stretch of speech in a recording, and which of its words are spoken."""

import re
from typing import NamedTuple

BRACKETED = re.compile(r"[\[［【][^][［］【】]*[\]］】]")
ASIDE = re.compile(r"[(（]([^()（）]*)[)）]|(?<![\w*])[*<{♪♫]([^*<>{}♪♫]{1,60})[*>}♪♫](?![\w*])")
SOUNDS = re.compile(
    r"(?i)\b(laugh|sob|sigh|gasp|scream|cry|crie|whisper|shout|yell|groan|chuckl|music|applau|cough"
    r"|sniff|sniffl|scoff|grunt|giggl|clear|cheer|snort|growl|moan|whimper|pant|yawn|exhal|inhal"
    r"|stammer|mutter|mumbl|wail|weep|beep|ring|knock|slam|thunder|paus|nois|silenc|static|voice"
    r"|inaudibl|indistinct|crosstalk|blank_audio|unintelligibl|rire|risa|lacht)"
    r"([bm]?ing|e?s|e|ter|se)?\b|[笑泣哭叹]"
)
TONE = re.compile(  # people say these words too, so they describe only when they stand alone
    r"(?i)(angr[iy]|sad|happ[iy]|excited|nervous|sarcastic|soft|quiet|loud|furious|tearful|annoyed"
    r"|spanish|french)((al)?ly)?"
)
MANNER = re.compile(r"(?i)([^aiosu]s|ing|ly)$")  # as in "door slams" and "softly"
PERSONAL = re.compile(r"(?i)\b(I|me|my|you|your|we|us|our|don't)\b")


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
    text = ASIDE.sub(_unless_described, " ".join(BRACKETED.sub(" ", text).split()))
    text = re.sub(r" (?=[,.](?: |$))", "", " ".join(re.sub("[♪♫]", " ", text).split()))
    return text if any(map(str.isalnum, text)) else ""


def _unless_described(aside: re.Match[str]) -> str:
    """Parentheses and stars also enclose speech, as in "It was (I think) *very* late"."""
    inner = (aside[1] or aside[2] or "").strip()
    before, words = aside.string[max(0, aside.start() - 2) : aside.start()].strip(), inner.split()
    if PERSONAL.search(inner):
        return aside[0]
    described = len(words) <= 6 and bool(SOUNDS.search(inner))
    if aside[0][0] in "♪♫":  # lyrics are words
        described = described and "music" in inner.lower()
    if aside[1] and not inner.endswith(tuple(".?!…")):
        action = len(words) > 1 and bool(MANNER.search(inner))
        apart = not (before[-1:].isalnum() or before.endswith(","))
        sentence = len(words) > 1 and inner[0].isupper() and not inner.isupper()
        described |= bool(TONE.fullmatch(inner))
        described |= (action and len(words) <= 3) or (apart and (action or not sentence))
    return " " if described else aside[0]
