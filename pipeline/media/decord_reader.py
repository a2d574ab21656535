"""The second frame reader. PyAV still chooses the positions; decord decodes them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

import av

from affectflow.pipeline.errors import UserError
from affectflow.pipeline.media import av_reader, watchdog
from affectflow.pipeline.media.av_reader import Decoded
from affectflow.pipeline.media.timeline import UNDECODABLE, Timeline
from affectflow.pipeline.media.track import Unreadable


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
    path: str | Path, timeline: Timeline, wanted: Iterable[int], max_pixels: int
) -> Iterator[Decoded]:
    """Each wanted position, once."""
    decord = load_decord()
    (first,) = av_reader.decode(path, timeline, timeline.shown[:1].tolist(), max_pixels)
    # decord ignores flips and EXIF, and can return a turned frame in the wrong shape.
    if timeline.still or first.frame is None or first.frame.side_data.get("DISPLAYMATRIX"):
        yield from av_reader.decode(path, timeline, wanted, max_pixels)
        return
    try:
        # An absolute name cannot be taken for a URL.
        reader = decord.VideoReader(str(Path(path).absolute()), num_threads=1)
        at = int(timeline.shown[0])
        for position in sorted(wanted):
            while at <= position:  # decord's own seeking can land on the wrong frame
                rgb = reader.next()
                watchdog.progress()
                at += 1
            frame = av.VideoFrame.from_ndarray(rgb.asnumpy(), "rgb24")
            yield Decoded(position, frame, first.pixel_aspect)
    except (decord.DECORDError, RuntimeError, StopIteration):
        raise Unreadable(UNDECODABLE) from None
