"""A stretch of speech in a recording, as subtitles and Whisper both give it."""

import re
from typing import NamedTuple

DESCRIPTION = re.compile(r"\[[^\]]*\]|[♪♫]|^\s*\([^)]*\)")


class Cue(NamedTuple):
    start: float  # seconds
    end: float
    speaker: str
    text: str
    track: int | None = None  # of the file's sound tracks
    labels: tuple[tuple[str, str], ...] = ()  # a column and its value, from ELAN or Praat


def spoken(text: str) -> str:
    """The text on one line, without descriptions such as [laughs]. Empty if nothing is said."""
    text = " ".join(DESCRIPTION.sub(" ", text).split())
    return text if any(map(str.isalnum, text)) else ""
