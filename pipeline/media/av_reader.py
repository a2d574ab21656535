"""Decodes the frames at given positions, with the pixels of a full decode and less of its work."""

from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.frame import PictureType

from affectflow.pipeline.media.timeline import Timeline
from affectflow.pipeline.media.track import Track, open_track

# Codecs whose key frames carry all that later frames need. GIF's, for one, do not.
_RESTARTABLE = {"h264", "hevc", "mpeg1video", "mpeg2video", "mpeg4", "vp8", "vp9", "av1", "vp6f"}
_STALE = 1.0  # seconds for which a frame may stand in for later ones that are damaged


class Decoded(NamedTuple):
    position: int
    frame: av.VideoFrame | None  # None if it cannot be decoded
    pixel_aspect: Fraction
    damaged: bool = False


def decode(
    path: str | Path, timeline: Timeline, wanted: Iterable[int], max_pixels: int
) -> Iterator[Decoded]:
    """Each wanted position, once. A full decode supplies any that skipping could not."""
    left = set(wanted)
    for method in (decode_skipping, decode_fully):
        if left:
            with open_track(path, "video") as track:
                # A decoder counts its padding, so the exact limit is left to the caller.
                track.codec.options = {"max_pixels": str(min(2 * max_pixels, 2**31 - 1))}
                for decoded in method(track, timeline, sorted(left)):
                    left.remove(decoded.position)
                    yield decoded


def decode_skipping(track: Track, timeline: Timeline, wanted: list[int]) -> Iterator[Decoded]:
    """The wanted frames that come out sound when only the packets that they need are decoded."""
    codec = track.codec
    paletted = codec.format is not None and codec.format.has_palette
    restartable = codec.codec.canonical_name in _RESTARTABLE or codec.codec.intra_only
    if not (timeline.stamped and restartable) or paletted:
        return
    unwanted = "NONREF" if _can_drop_unreferenced(track) else "DEFAULT"
    packets = enumerate(track.packets())
    runs = _runs(timeline, wanted)
    held: deque[tuple[int, av.Packet]] = deque()  # read by one run, and needed by the next too
    for i, (first, last, targets) in enumerate(runs):
        next_first = runs[i + 1][0] if i + 1 < len(runs) else last + 1
        replay, held = held, deque(item for item in held if item[0] >= next_first)
        sound = True
        for number, packet in chain(replay, packets):
            if number >= next_first and not (held and held[-1][0] >= number):
                held.append((number, packet))
            if number >= first and sound:
                packet.pts = position = int(timeline.positions[number])
                codec.skip_frame = "DEFAULT" if position in targets else unwanted
                frames = track.decode(packet)
                if number == last and frames is not None:
                    rest = track.decode(None)
                    frames = None if rest is None else frames + rest
                sound = not (frames is None or packet.is_corrupt)
                for frame in frames or ():
                    sound = sound and not frame.is_corrupt
                    if sound and frame.pts in targets:
                        targets.remove(frame.pts)
                        yield Decoded(frame.pts, frame, pixel_aspect(track))
            if number == last:
                break
        codec.flush_buffers()


def decode_fully(track: Track, timeline: Timeline, wanted: list[int]) -> Iterator[Decoded]:
    """Every wanted position. Where it has no frame, the one before stays on show."""
    left = deque(wanted)
    last = Decoded(0, None, Fraction(1))
    broken = False  # whether a packet failed since `last`

    def stand_in(position: int) -> Decoded:
        stale = broken and timeline.times[position] - timeline.times[last.position] > _STALE
        frame = None if stale else last.frame
        return Decoded(position, frame, last.pixel_aspect, last.damaged or broken)

    for decoded in _all_frames(track, timeline):
        if decoded is None:
            broken = True
            continue
        while left and left[0] <= decoded.position:
            position = left.popleft()
            yield decoded if position == decoded.position else stand_in(position)
        if not left:
            return
        last, broken = decoded, False
    yield from map(stand_in, left)


def pixel_aspect(track: Track) -> Fraction:
    """A pixel's width over its height. The container overrules the codec, as in players."""
    ratio = track.stream.sample_aspect_ratio or track.codec.sample_aspect_ratio
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(1)


def _all_frames(track: Track, timeline: Timeline) -> Iterator[Decoded | None]:
    """Each frame in the order of showing, and None for each packet that fails."""
    count = len(timeline.positions)
    latest = np.maximum.accumulate(timeline.positions)
    hurt: set[int] = set()  # damaged references: frames inherit from them until a key frame
    delay, position, inherited = None, -1, False
    for number, packet in enumerate(chain(islice(track.packets(), count), [None])):
        if packet is not None:
            packet.pts, packet.dts = int(timeline.positions[number]), number
        frames = track.decode(packet)
        if packet is not None and (frames is None or packet.is_corrupt):
            if packet.pts == latest[number]:
                hurt.add(int(latest[number]))
            yield None
        for frame in frames or ():
            if timeline.stamped and frame.pts is not None:
                position = frame.pts
            elif packet is None:
                position += 1
            else:  # a decoder hands out frames a fixed number of packets late
                delay = number - (frame.pts or 0) if delay is None else delay
                position = max(position + 1, number - delay)
            position = min(position, count - 1)
            passed = {at for at in hurt if at <= position}
            hurt -= passed
            inherited = position in passed if frame.key_frame else inherited or bool(passed)
            inherited |= frame.is_corrupt and frame.pict_type != PictureType.B
            yield Decoded(position, frame, pixel_aspect(track), inherited or frame.is_corrupt)


def _runs(timeline: Timeline, wanted: list[int]) -> list[tuple[int, int, set[int]]]:
    """The first and last packet of each stretch to decode, and the positions wanted from it.

    In an open group of pictures, a stretch may reach past the next key frame.
    """
    runs = {number: (number, set[int]()) for number in timeline.setup}
    for position in wanted:
        first, number = int(timeline.anchors[position]), int(timeline.numbers[position])
        if first <= number:
            last, targets = runs.get(first, (first, set()))
            targets.add(position)
            runs[first] = max(last, number), targets
    return [(first, *runs[first]) for first in sorted(runs)]


def _can_drop_unreferenced(track: Track) -> bool:
    if track.codec.name == "hevc":
        # HEVC's "unreferenced" holds only within a temporal layer; the header counts the layers.
        header = track.codec.extradata or b""
        return len(header) > 21 and header[0] == 1 and header[21] >> 3 & 7 == 1
    return track.codec.name in ("h264", "mpeg1video", "mpeg2video", "mpeg4")
