"""The second frame reader. PyAV still chooses the positions; decord decodes them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

import av
import numpy as np

from affectflow.pipeline.errors import UserError
from affectflow.pipeline.media import watchdog
from affectflow.pipeline.media.av_reader import Decoded
from affectflow.pipeline.media.source import Unreadable
from affectflow.pipeline.media.timeline import UNDECODABLE, Timeline


def load_decord() -> ModuleType:
    try:
        import decord
    except ImportError as error:
        raise UserError(
            f"`video.reader: decord` needs decord ({error}). Install it with "
            "`pip install 'affectflow[decord]'`, or set `video.reader: av`."
        ) from error
    return decord


def decode(
    path: str | Path, timeline: Timeline, wanted: Iterable[int], first: Decoded
) -> Iterator[Decoded]:
    """Each wanted position, once, as stored. `first` is PyAV's reading of the first frame."""
    decord = load_decord()
    assert first.frame is not None
    turns = round(first.frame.rotation / 90)  # decord applies these, but no flip
    try:
        # An absolute name cannot be taken for a URL.
        reader = decord.VideoReader(str(Path(path).absolute()), num_threads=1)
        at = int(timeline.shown[0])
        for position in sorted(wanted):
            while at <= position:  # decord's own seeking can land on the wrong frame
                rgb = reader.next()
                watchdog.progress()
                at += 1
            stored = np.ascontiguousarray(np.rot90(rgb.asnumpy(), -turns))
            frame = av.VideoFrame.from_ndarray(stored, "rgb24")
            yield Decoded(position, frame, first.pixel_aspect)
    except (decord.DECORDError, RuntimeError, StopIteration):
        raise Unreadable(UNDECODABLE) from None
