"""When each frame of a video is shown, read from its packets without decoding them.

A frame's *position* is its place in the order of showing. A packet's *number* is its place in the
file, which differs where frames are predicted from later ones.
"""

import math
from array import array
from itertools import islice
from typing import NamedTuple

import numpy as np

from affectflow.pipeline.items import Missing
from affectflow.pipeline.media.spans import Extent
from affectflow.pipeline.media.track import Track, Unreadable

UNDECODABLE = Missing("the picture cannot be decoded", fault=True)


class Timeline(NamedTuple):
    times: np.ndarray  # by position: seconds
    shown: np.ndarray  # the positions that a player shows; an edit list hides some
    positions: np.ndarray  # by packet number
    numbers: np.ndarray  # by position
    anchors: np.ndarray  # by position: the number of the last key frame *shown* up to there
    setup: list[int]  # the numbers of the packets that configure the decoder
    stamped: bool  # whether packets tell their frames' positions; if not, only decoding does
    extent: Extent
    still: bool  # an image file

    def pick(self, times: np.ndarray, leeway: float) -> list[int]:
        """The position on show at each time, or one at most `leeway` seconds early but cheaper."""
        latest = np.searchsorted(self.shown, np.searchsorted(self.times, times + 1e-6)) - 1
        earliest = np.searchsorted(self.shown, np.searchsorted(self.times, times - leeway))
        picked = []
        for first, last in zip(earliest, latest.clip(0), strict=True):
            choices = self.shown[min(first, last) : last + 1][::-1]
            picked.append(int(choices[np.argmin(self.numbers[choices] - self.anchors[choices])]))
        return picked


def sample_times(start: float, end: float, fps: float) -> np.ndarray:
    """The middle of each period that is at least half covered, or else of the whole stretch."""
    if (end - start) * fps < 1:
        return np.array([(start + end) / 2])
    count = math.floor((end - start) * fps + 0.5)
    return np.minimum(start + (np.arange(count) + 0.5) / fps, end - 2e-6)


def scan(track: Track) -> Timeline:
    """Read through a video stream's packets."""
    name = track.container.format.name
    still = name.endswith("_pipe")  # what follows a photo's first picture is a preview or a map
    # AVI and ASF hold no times of showing, and DivX packs reordered frames into one packet.
    stamped = not (
        track.codec.has_b_frames and (name in ("avi", "asf") or track.codec.name == "mpeg4")
    )
    period = 1 / float(track.stream.guessed_rate or 25) / track.tick
    pts, dts, durations = array("d"), array("d"), array("d")
    keys, setup, hidden = array("q"), array("q", [0]), array("q")
    for number, packet in enumerate(islice(track.packets(), 1 if still else None)):
        durations.append(packet.duration or period)
        following = dts[-1] + durations[-2] if dts else 0
        dts.append(following if packet.dts is None else packet.dts)
        pts.append(math.nan if packet.pts is None else packet.pts)
        if packet.is_keyframe:
            keys.append(number)
        if packet.is_discard:
            hidden.append(number)
        if packet.has_sidedata("new_extradata"):
            setup.append(number)
    if len(hidden) == len(pts):
        raise Unreadable(UNDECODABLE)

    stamped = stamped and not np.isnan(pts).any()
    keys = keys or array("q", [0])
    stamps = np.array(pts) if stamped else np.maximum.accumulate(dts)
    if not stamped and track.stream.start_time is not None:
        stamps += track.stream.start_time - stamps[0]
    numbers = np.argsort(stamps, kind="stable")  # by position
    positions = np.argsort(numbers)
    times = track.seconds(stamps[numbers])
    # A recording may begin in mid-stream, with frames that need others that it lacks.
    shown = np.setdiff1d(np.arange(positions[keys[0]], len(times)), positions[np.array(hidden)])
    if not shown.size:
        raise Unreadable(UNDECODABLE)
    end = times[shown[-1]] + max(durations[numbers[shown[-1]]], 1) * track.tick
    extent = track.extent(float(times[shown[0]]), float(end))
    brand = track.container.metadata.get("major_brand")
    still = still or (len(times) == 1 and (name == "gif" or brand == "avif"))
    key_positions = np.zeros_like(positions)
    key_positions[positions[keys]] = positions[keys]
    anchors = numbers[np.maximum.accumulate(key_positions)]
    return Timeline(
        times, shown, positions, numbers, anchors, setup.tolist(), stamped, extent, still
    )
