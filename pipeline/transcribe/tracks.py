"""Which of a recording's sound tracks and channels to hear.

Those that take turns are speakers with a microphone each. Those that sound at the same time are
versions of one another: a mix, a copy, a dub, a commentary, or the sides of a stereo picture.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from av.stream import Disposition

from affectflow.pipeline.items import SAMPLE_RATE
from affectflow.pipeline.media.track import Unreadable, open_track
from affectflow.pipeline.transcribe.cues import Cue, Source
from affectflow.pipeline.transcribe.pieces import pieces

RATE = 20  # levels per second
FRAME = SAMPLE_RATE // RATE
FLOOR = 1e-4  # a level below this is inaudible
ECHO = 1 / 3  # a channel that is this much quieter than another only overhears it
FAINT = 1 / 30  # of a track's loud moments; echoes and a codec's noise lie below it
TOGETHER = 0.5  # tracks take turns if less of the quieter one's time is shared
UNHEARD = 0.5  # the most seconds of sound that a mix may have beyond its parts
VERSION = (
    Disposition.dub
    | Disposition.comment
    | Disposition.karaoke
    | Disposition.hearing_impaired
    | Disposition.visual_impaired
)


class Choice(NamedTuple):
    sources: list[Source]
    notes: list[str]
    sounding: dict[Source, np.ndarray]  # when each is, where there are several

    def place(self, cue: Cue) -> Cue:
        """A subtitle belongs to the source that sounds longest in its span."""
        if not self.sounding:
            return cue._replace(source=self.sources[0])
        source = cue.source or max(self.sounding, key=lambda x: self.share(cue, x))
        name = f"track {source.track}" if source.channel is None else f"channel {source.channel}"
        return cue._replace(source=source, speaker=cue.speaker or name)

    def share(self, cue: Cue, source: Source) -> float:
        found = self.sounding[source][int(cue.start * RATE) : int(cue.end * RATE) + 1]
        return found.sum() / max(1, len(found))

    def is_echo(self, cue: Cue) -> bool:
        """Whether Whisper has heard one speaker through another's microphone."""
        if not (self.sounding and cue.source):
            return False
        return self.share(cue, cue.source) < 0.25 * max(self.share(cue, x) for x in self.sounding)


def choose_sources(path: str, asked: int | None) -> Choice:
    """Raises `Unreadable` if the track that is asked for cannot be opened."""
    with open_track(path, "audio", asked) as opened:
        streams = opened.container.streams.audio
        default, names = (
            streams.index(opened.stream),
            list(map(_name, range(len(streams)), streams)),
        )
        versions = len(set(map(_language, streams)) - {""}) > 1 or any(map(_is_version, streams))
        stereo = [stream.codec_context.layout.nb_channels == 2 for stream in streams]
    if asked is not None or len(names) == 1:
        return _channels(path, asked, stereo[default], [])
    levels = {} if versions else {i: _levels(path, Source(i)) for i in range(len(names))}
    sounding = _sounding(levels)
    if sounding and default not in sounding:
        default = max(sounding, key=lambda i: sounding[i].sum())
    heard = _speakers(sounding) or [default]
    note = f"{path} has {len(names)} sound tracks. Heard: {', '.join(names[i] for i in heard)}."
    if others := [name for i, name in enumerate(names) if i not in heard]:
        note += f" Not heard: {', '.join(others)}."
    note += " To pick one, add --audio-track N (in Python, audio_track)."
    if len(heard) == 1:
        return _channels(path, default, stereo[default], [note])
    return Choice(list(map(Source, heard)), [note], {Source(i): sounding[i] for i in heard})


def _channels(path: str, track: int | None, stereo: bool, notes: list[str]) -> Choice:
    """A telephone call often has a speaker on each side."""
    sides = [Source(track, channel) for channel in (0, 1) if stereo]
    levels = [_levels(path, side) for side in sides]
    if sides and len(levels[0]) == len(levels[1]):
        own = {i: x * (x > ECHO * levels[1 - i]) for i, x in enumerate(levels)}
        if _speakers(sounding := _sounding(own)):
            note = f"{path}: its two channels take turns, and are heard as two speakers."
            return Choice(sides, [*notes, note], {x: sounding[i] for i, x in enumerate(sides)})
    return Choice([Source(track)], notes, {})


def _language(stream: Any) -> str:
    return "" if stream.language in (None, "und") else stream.language


def _is_version(stream: Any) -> bool:
    title = stream.metadata.get("title", "").lower()
    return bool(stream.disposition & VERSION) or "commentary" in title


def _name(number: int, stream: Any) -> str:
    tags = ", ".join(filter(None, (stream.metadata.get("title"), _language(stream))))
    return f"track {number} ({tags})" if tags else f"track {number}"


def _levels(path: str, source: Source) -> np.ndarray:
    """The loudness of each 50 ms. Differences between samples leave out rumble."""
    found = [np.zeros(0)]
    with suppress(Unreadable):
        for piece in pieces(path, source):
            steps = np.diff(piece, append=piece[-1:])
            frames = steps[: len(steps) // FRAME * FRAME].reshape(-1, FRAME)
            found.append(np.sqrt(np.square(frames).mean(1)))
    return np.concatenate(found)


def _sounding(levels: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """For each source that is not level throughout, whether it sounds in each 50 ms."""
    found = {}
    for i, x in levels.items():
        if len(x) and (swelling := x > max(FLOOR, 2 * np.percentile(x, 10))).any():
            found[i] = swelling & (x > FAINT * np.percentile(x[swelling], 95))
    length = max(map(len, found.values()), default=0)
    return {track: np.pad(x, (0, length - len(x))) for track, x in found.items()}


def _speakers(sounding: dict[int, np.ndarray]) -> list[int]:
    """The tracks that take turns, if there are several and the others add nothing to them."""
    chosen: list[int] = []
    for track in sorted(sounding, key=lambda i: sounding[i].sum()):  # a mix comes after its parts
        shared = ((sounding[track] & sounding[i]).sum() / sounding[i].sum() for i in chosen)
        if all(share < TOGETHER for share in shared):
            chosen.append(track)
    if len(chosen) < 2:
        return []
    near = np.convolve(np.any([sounding[i] for i in chosen], axis=0), np.ones(5))[2:-2] > 0
    whole = all((x & ~near).sum() <= UNHEARD * RATE for x in sounding.values())
    return sorted(chosen) if whole else []
