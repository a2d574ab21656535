"""A recording's whole sound, a piece at a time."""

from collections.abc import Iterator

import numpy as np

from affectflow.pipeline.items import SAMPLE_RATE, Clip, Missing
from affectflow.pipeline.media import spans
from affectflow.pipeline.media.pool import decode_all
from affectflow.pipeline.media.settings import AudioSettings
from affectflow.pipeline.media.sound import read_sound
from affectflow.pipeline.media.track import Unreadable
from affectflow.pipeline.transcribe.cues import Source

SECONDS = 30
LONGEST = 7 * 24 * 3600  # headers misstate lengths, so read on until the sound ends
PATIENCE = 20  # or until this many pieces in a row cannot be decoded


def pieces(path: str, source: Source) -> Iterator[np.ndarray]:
    """As float32. Raises `Unreadable` if no part of the sound can be decoded."""
    faults, whole = 0, Clip(path, channel=source.channel, track=source.track)
    clips = {str(t): whole._replace(start=t, end=t + SECONDS) for t in range(0, LONGEST, SECONDS)}
    for start, item in decode_all(
        read_sound, clips, AudioSettings(max_seconds=2 * SECONDS), workers=1
    ):
        faults = faults + 1 if isinstance(item, Missing) and item.fault else 0
        if isinstance(item, Missing):
            if item in (spans.PAST_THE_END, spans.CUT_OFF):
                break
            if faults == PATIENCE:
                if int(start) == SECONDS * (PATIENCE - 1):
                    raise Unreadable(item)
                break
            yield np.zeros(SECONDS * SAMPLE_RATE, np.float32)
        else:
            yield item.data.astype(np.float32) / 32768
