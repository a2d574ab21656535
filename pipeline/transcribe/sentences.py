"""Whisper's words as utterances. Pauses give their ends, and punctuation says which pauses."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from affectflow.pipeline.transcribe.cues import Cue, spoken
from affectflow.pipeline.transcribe.speech import GAP, Window

FULL_STOP = re.compile(r"(?<!\bMr)(?<!\bMs)(?<!\bDr)(?<!\bMrs)(?<!\.)[.?!。？！][\"'”)]*\s*$")
SHORTEST = 1.0  # seconds; a shorter sentence stays with its neighbour, unless a pause parts them
LONGEST = 15.0  # a sentence goes on over no pause once it is this long
RELEASE = 0.15  # for which a word still sounds once Whisper has moved on
BREATH = 1.0  # nor over a longer pause than this


class Word(NamedTuple):
    text: str  # with the space before it
    start: float  # seconds into its window
    end: float


def by_stretch(window: Window, words: Sequence[Word]) -> list[list[Cue]]:
    """The sentences in each of a window's stretches. A word goes where most of it lies.

    The first word of a sentence goes where it ends, since its time takes in the pause before it.
    """
    starts = window.starts
    found: list[list[Word]] = [[] for _ in window.stretches]
    for before, word in pairwise([Word("", 0, 0), *words]):
        opens = FULL_STOP.search(before.text) and not FULL_STOP.search(word.text)
        start = word.end if opens else word.start
        shared = np.minimum(starts[1:] - GAP, word.end) - np.maximum(starts[:-1], start)
        found[int(shared.argmax())].append(word)
    parts = zip(window.stretches, found, starts.tolist(), strict=False)
    return [list(_sentences(stretch, own, offset)) for stretch, own, offset in parts]


def _sentences(stretch: Cue, words: list[Word], offset: float) -> Iterator[Cue]:
    """Laughter and echo keep the detector going, so the last word gives the end."""
    start, text = stretch.start, ""
    for word in words:
        time = stretch.start + word.start - offset
        if FULL_STOP.search(text) and start + SHORTEST <= time <= stretch.end - SHORTEST:
            yield stretch._replace(start=start, end=time, text=text)
            start, text = time, ""
        text += word.text
    if text:
        end = max(start + RELEASE, stretch.start + words[-1].end - offset) + RELEASE
        yield stretch._replace(start=start, end=min(end, stretch.end), text=text)


def utterances(cues: Sequence[Cue]) -> list[Cue]:
    """A sentence that goes on after a breath becomes one. `cues` come source by source."""
    found: list[Cue] = []
    for cue in cues:
        last = found[-1] if found else None
        near = last and cue.start - last.end < BREATH and cue.end - last.start < LONGEST
        same = last and (last.speaker, last.source) == (cue.speaker, cue.source)
        if last and near and same and not FULL_STOP.search(last.text):
            found[-1] = last._replace(end=cue.end, text=last.text + cue.text)
        else:
            found.append(cue)
    tidy = (
        Cue(
            round(x.start, 2),
            round(x.end, 2),
            x.speaker,
            spoken(re.sub(r"^ *-(?!\d)", "", x.text)),
            x.source,
        )
        for x in found
    )
    return sorted((cue for cue in tidy if cue.text), key=lambda cue: cue.start)
