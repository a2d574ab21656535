"""The frames of a file's clips: sampled by time, upright, cropped, scaled down and compressed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from affectflow.pipeline.items import Clip, Item, Missing, Value
from affectflow.pipeline.media import av_reader, decord_reader, pictures, spans
from affectflow.pipeline.media.render import Box, Renderer
from affectflow.pipeline.media.settings import VideoSettings
from affectflow.pipeline.media.timeline import UNDECODABLE, Timeline, sample_times, scan
from affectflow.pipeline.media.track import (
    Unreadable,
    mask_unreadable,
    open_track,
    raise_if_out_of_memory,
)

BLANK = "blank frames"
ALL_BLANK = Missing("the picture is blank")
TOO_LARGE = Missing("the frames are larger than video.max_pixels", fault=True)


def read_frames(
    path: str | Path, clips: Sequence[Clip], settings: VideoSettings
) -> Iterator[tuple[int, Item]]:
    """Each clip's index and packed frames, once, as soon as its last frame is decoded."""
    return mask_unreadable(_read(path, clips, settings), len(clips))


class _Picture(NamedTuple):
    jpeg: bytes
    blank: bool
    damaged: bool


@dataclass
class _Take:
    """Collects one clip's pictures."""

    index: int
    crop: Box | None
    positions: list[int]  # a frame that stays on show is sampled more than once
    notes: tuple[str, ...] = ()
    seconds: float | None = None
    found: dict[int, _Picture | None] = field(default_factory=dict)

    def finish(self, settings: VideoSettings) -> Item:
        found = [picture for at in self.positions if (picture := self.found[at])]
        if not found:
            return UNDECODABLE
        notes = self.notes
        if len(found) < len(self.positions) or any(picture.damaged for picture in found):
            notes += (spans.DAMAGED,)
        if all(picture.blank for picture in found) and not settings.keep_blank:
            return UNDECODABLE if spans.DAMAGED in notes else ALL_BLANK
        if any(picture.blank for picture in found):
            notes += (BLANK,)
        jpegs = pictures.same_size([picture.jpeg for picture in found], settings.quality)
        return Value(pictures.pack(jpegs), notes, self.seconds)


def _read(
    path: str | Path, clips: Sequence[Clip], settings: VideoSettings
) -> Iterator[tuple[int, Item]]:
    if settings.reader == "decord":
        decord_reader.load_decord()
    with open_track(path, "video") as track:
        if track.codec.width * track.codec.height > settings.max_pixels:
            raise Unreadable(TOO_LARGE)
        timeline = scan(track)

    takers: dict[int, list[_Take]] = defaultdict(list)  # by position
    for index, clip in enumerate(clips):
        take = _plan(index, clip, timeline, settings)
        if isinstance(take, Missing):
            yield index, take
            continue
        for position in set(take.positions):
            takers[position].append(take)
    if not takers:
        return

    renderer = None
    reader = decord_reader if settings.reader == "decord" else av_reader
    for decoded in reader.decode(path, timeline, list(takers), settings.max_pixels):
        takes = takers.pop(decoded.position)
        made = {}
        if decoded.frame is not None:
            renderer = renderer or Renderer(decoded.frame, settings.short_side)
            crops = {take.crop for take in takes}
            made = {crop: _picture(decoded, crop, renderer, settings) for crop in crops}
        for take in takes:
            take.found[decoded.position] = made.get(take.crop)
            if len(take.found) == len(set(take.positions)):
                yield take.index, take.finish(settings)


def _plan(index: int, clip: Clip, timeline: Timeline, settings: VideoSettings) -> _Take | Missing:
    if timeline.still:
        return _Take(index, clip.crop, [0])
    window = spans.window(clip, timeline.extent, settings.max_seconds)
    if isinstance(window, Missing):
        return window
    if window.end <= timeline.extent.start:
        return Missing("the span ends before the picture starts")
    seconds = window.end - window.start
    times = sample_times(window.start, window.end, settings.fps)
    positions = timeline.pick(times, settings.leeway * min(1 / settings.fps, seconds))
    return _Take(index, clip.crop, positions, window.notes, seconds)


def _picture(
    decoded: av_reader.Decoded, crop: Box | None, renderer: Renderer, settings: VideoSettings
) -> _Picture | None:
    frame = decoded.frame
    if frame is None or frame.width * frame.height > settings.max_pixels:
        return None
    try:
        rgb = renderer.render(frame, decoded.pixel_aspect, crop)
    except av.FFmpegError as error:  # a damaged header can name colours that have no conversion
        raise_if_out_of_memory(error)
        return None
    return _Picture(pictures.compress(rgb, settings.quality), _is_blank(rgb), decoded.damaged)


def _is_blank(rgb: np.ndarray) -> bool:
    """One colour, but for a codec's noise and a rim that a neighbouring picture may bleed into."""
    top, left = len(rgb) // 8, rgb.shape[1] // 8
    inner = rgb[top : len(rgb) - top : 8, left : rgb.shape[1] - left : 8]
    return bool(np.ptp(inner.reshape(-1, 3), axis=0).max() <= 8)
