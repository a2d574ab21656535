"""Which stretch of a stream a clip gets, and what reports say about it."""

import math
from typing import NamedTuple

from affectflow.pipeline.items import Clip, Missing

CAPPED = "cut at the length cap"
CLAMPED = "span passes the end of the recording"
TRUNCATED = "file is truncated"
DAMAGED = "partly damaged"

EMPTY = Missing("the span is empty", fault=True)
PAST_THE_END = Missing("the span starts after the recording ends", fault=True)
CUT_OFF = Missing("the file is truncated before the span starts", fault=True)

_SLACK = 0.1  # seconds by which a span may pass the end without a note


class Extent(NamedTuple):
    """The seconds that a stream covers on a player's timeline."""

    start: float
    end: float
    truncated: bool = False  # the file declares more than it holds


class Stretch(NamedTuple):
    """The seconds that a clip gets."""

    start: float
    end: float
    notes: tuple[str, ...]


def window(clip: Clip, stream: Extent, max_seconds: float) -> Stretch | Missing:
    """The clip's span, clamped to the end of the stream and cut at the length cap."""
    start = stream.start if clip.start is None else max(clip.start, 0.0)
    end = math.inf if clip.end is None else clip.end
    if end <= start:
        return EMPTY
    if start >= stream.end:
        return CUT_OFF if stream.truncated else PAST_THE_END
    if min(end, stream.end) > start + max_seconds + 1e-6:
        return Stretch(start, start + max_seconds, (CAPPED,))
    if stream.truncated and end > stream.end:
        return Stretch(start, stream.end, (TRUNCATED,))
    clamped = clip.end is not None and end > stream.end + _SLACK
    return Stretch(start, min(end, stream.end), (CLAMPED,) if clamped else ())
