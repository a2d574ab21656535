"""Where a recording has speech, by Silero's detector, and that speech packed for Whisper."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from affectflow.pipeline.items import SAMPLE_RATE
from affectflow.pipeline.transcribe.cues import Cue, Source
from affectflow.pipeline.transcribe.pieces import pieces
from affectflow.pipeline.transcribe.silero import CHUNK, Silero, package

WINDOW = 28  # seconds. Whisper hears 30 at once, and often drops what ends at the very edge
GAP = 0.5  # seconds of silence between the stretches in a window
DETECTION = {
    "threshold": 0.3,
    "neg_threshold": 0.3,  # a lower one would let laughter prolong the speech
    "min_speech_duration_ms": 120,
    "min_silence_duration_ms": 350,
    "speech_pad_ms": 60,
    "max_speech_duration_s": WINDOW - 1,
}


def find_speech(path: str, source: Source, kept: Path) -> list[Cue]:
    """The stretches, without text. The decoded sound is written to `kept`, as float16."""
    detector, chances = Silero(), list[float]()
    with kept.open("wb") as file:
        for piece in pieces(path, source):
            file.write(piece.astype(np.float16).tobytes())
            chances += detector(torch.from_numpy(piece))
    length = len(chances) * CHUNK
    found = package().get_speech_timestamps_from_probs(
        chances, audio_length_samples=length, **DETECTION
    )
    return [Cue(x["start"] / SAMPLE_RATE, x["end"] / SAMPLE_RATE, "", "", source) for x in found]


class Window(NamedTuple):
    """Stretches of one source, laid end to end with short gaps."""

    stretches: tuple[Cue, ...]
    file: Path  # that `find_speech` wrote

    @property
    def starts(self) -> np.ndarray:
        """Of each stretch within the window, and then the window's length."""
        return np.cumsum([0, *(x.end - x.start + GAP for x in self.stretches)])

    def sound(self) -> np.ndarray:
        parts = []
        for stretch in self.stretches:
            first, last = (round(time * SAMPLE_RATE) for time in stretch[:2])
            parts.append(np.fromfile(self.file, np.float16, last - first, offset=2 * first))
            parts.append(np.zeros(round(GAP * SAMPLE_RATE), np.float16))
        return np.concatenate(parts).astype(np.float32)


def packed(stretches: Sequence[Cue], file: Path) -> Iterator[Window]:
    window = Window((), file)
    for stretch in stretches:
        if window.stretches and window.starts[-1] + stretch.end - stretch.start > WINDOW:
            yield window
            window = Window((), file)
        window = Window((*window.stretches, stretch), file)
    if window.stretches:
        yield window
