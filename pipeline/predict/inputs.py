"""What a user names, recordings or tables, as utterances."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from affectflow.pipeline.corpora import table
from affectflow.pipeline.corpora.check import RECORDINGS
from affectflow.pipeline.corpora.corpus import Columns, Utterance
from affectflow.pipeline.corpora.npz import read_features
from affectflow.pipeline.corpora.readers.utterances import read_rows
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.items import Clip, Missing
from affectflow.pipeline.media.track import Kind, Unreadable, open_track
from affectflow.pipeline.transcribe import annotations, subtitles, tiers
from affectflow.pipeline.transcribe.cues import Cue, Source
from affectflow.pipeline.transcribe.diarisation import read_turns, speaker_of
from affectflow.pipeline.transcribe.pairing import pair
from affectflow.pipeline.transcribe.tracks import Choice, choose_sources

# From a path, its sources and a diariser's turns, to cues and notes
Transcribe = Callable[[str, Sequence[Source], Sequence[Cue]], tuple[list[Cue], list[str]]]


class Hints(NamedTuple):
    """What a user knows about recordings."""

    subtitles: Sequence[Path] = ()
    speakers: Sequence[Path] = ()  # RTTM files
    tiers: Sequence[str] = ()  # those of speech
    audio_track: int | None = None
    language: str | None = None


@dataclass
class Gathered:
    rows: list[Utterance] = field(default_factory=list)
    features: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)  # by modality and id
    notes: list[str] = field(default_factory=list)
    people: Columns = field(default_factory=dict)


class Recording(NamedTuple):
    path: Path
    missing: dict[str, Missing]  # by modality
    seconds: float  # as its header says; 0 where it does not


def is_table(path: Path) -> bool:
    return path.suffix.lower() in table.SUFFIXES


def is_annotated(path: Path) -> bool:
    return path.suffix.lower() in tiers.SUFFIXES


def gather(
    paths: Sequence[Path], hints: Hints, transcribe: Transcribe, imported: Sequence[str] = ()
) -> Gathered:
    """`imported` names the modalities to read from features/*.npz beside a table.

    A recording that gives no utterance is skipped with a note, unless none gives any.
    """
    if not paths:
        raise UserError("Name at least one recording.")
    for path in paths:
        if not path.is_file():
            raise UserError(f"{path} is not a file. Name recordings, or a table of utterances.")
        if path.suffix.lower() in subtitles.SUFFIXES:
            raise UserError(f"{path} holds subtitles. Name the recording, and add --subtitles.")
    if any(map(is_table, paths)):
        return _from_table(paths, hints, imported)

    found, problems = Gathered(), []
    files = pair(paths, hints.subtitles, hints.language, found.notes)
    paths, given = zip(*(_read(*x, hints) for x in zip(paths, files, strict=True)), strict=True)
    diarised = read_turns(hints.speakers, paths)
    for path, name, read, turns in zip(paths, _names(paths), given, diarised, strict=True):
        recording = read_header(path)
        if len(recording.missing) == 2:
            problems.append(f"{path} cannot be read: {recording.missing['audio'].reason}.")
            continue
        choice = _choose(recording, hints.audio_track)
        try:
            cues, notes = read or _transcribe(recording, transcribe, choice, turns)
        except Unreadable as error:
            why = error.missing.reason
            problem = f"{path} cannot be transcribed: {why}. Give --subtitles or a table."
            problems.append(" ".join([problem, *choice.notes]))
            continue
        cues = [cue._replace(speaker=cue.speaker or speaker_of(cue, turns)) for cue in cues]
        if hints.speakers and (count := sum(not cue.speaker for cue in cues)):
            notes = [*notes, f"{path}: --speakers has no turn for {count:,} utterance(s)."]
        found.rows += _rows(recording, name, list(map(choice.place, cues)))
        found.notes += choice.notes
        found.notes += [*notes, *(f"{path}: {why.reason}." for why in recording.missing.values())]
    if not found.rows:
        raise UserError(" ".join(problems))
    found.notes += [f"Skipped: {problem}" for problem in problems]
    return found


def _from_table(paths: Sequence[Path], hints: Hints, imported: Sequence[str]) -> Gathered:
    if len(paths) > 1 or hints.subtitles or hints.speakers:
        raise UserError("A table lists its own utterances. Give it alone, without subtitles.")
    if hints.audio_track is not None:
        raise UserError("A table names its sound tracks itself, in a column `audio_track`.")
    files = {m: paths[0].parent / "features" / f"{m}.npz" for m in imported}
    found = Gathered(features={m: dict(read_features(x)) for m, x in files.items() if x.is_file()})
    found.rows = read_rows(paths[0], found.notes, found.people)
    return found


def _read(
    path: Path, file: Path | None, hints: Hints
) -> tuple[Path, tuple[list[Cue], list[str]] | None]:
    """The recording, with the cues and notes that a file gives for it."""
    file = path if is_annotated(path) else file
    if not (file and is_annotated(file)):
        return path, subtitles.read_subtitles(file) if file else None
    annotated = tiers.read_tiers(file)
    path = _recording_of(path, list(annotated.media)) if file == path else path
    return path, annotations.read_cues(file, annotated, hints.tiers, path)


def _recording_of(path: Path, linked: list[Path]) -> Path:
    """The one that an annotated file links, or else one of the same name beside it."""
    beside = (x for x in sorted(path.parent.iterdir()) if x.stem == path.stem)
    found = [x for x in (*linked, *beside) if x.suffix.lower() in RECORDINGS and x.is_file()]
    if not found:
        raise UserError(
            f"The recording of {path} cannot be found. Put it beside that file under the same "
            f"name, or name it and add `--subtitles {path}`."
        )
    return min(found, key=lambda x: "video" in read_header(x).missing)


def check_turns(rows: Sequence[Utterance], limit: int) -> None:
    """A model that reads context takes a dialogue at once, so its memory grows with the turns."""
    turns = Counter(row.dialogue for row in rows)
    if crowded := [name for name, count in turns.items() if count > limit]:
        raise UserError(
            f"{len(crowded):,} dialogue(s) have over {limit:,} utterances (first: {crowded[0]}, "
            f"with {turns[crowded[0]]:,}). Divide them in a table's `dialogue` column; "
            "`affectflow transcribe` writes a recording's table. Or, with memory to spare, raise "
            "--max-dialogue-turns (in Python, max_dialogue_turns)."
        )


def read_header(path: Path) -> Recording:
    missing: dict[str, Missing] = {}
    seconds = 0.0
    kinds: tuple[Kind, ...] = ("audio", "video")
    for kind in kinds:
        try:
            with open_track(path, kind) as track:
                seconds = (track.container.duration or 0) / av.time_base
        except Unreadable as error:
            missing[kind] = error.missing
    return Recording(path, missing, seconds)


def _choose(recording: Recording, asked: int | None) -> Choice:
    if "audio" in recording.missing:
        return Choice([Source()], [], {})
    try:
        return choose_sources(str(recording.path), asked)
    except Unreadable as error:
        raise UserError(
            f"Sound track {asked} of {recording.path} cannot be read: {error.missing.reason}. "
            "Tracks are counted from 0. Without --audio-track, a note lists them."
        ) from None


def _transcribe(
    recording: Recording, transcribe: Transcribe, choice: Choice, turns: Sequence[Cue]
) -> tuple[list[Cue], list[str]]:
    if "audio" in recording.missing:
        raise Unreadable(recording.missing["audio"])
    cues, notes = transcribe(str(recording.path), choice.sources, turns)
    if not (own := [cue for cue in cues if not choice.is_echo(cue)]):
        raise Unreadable(Missing("no speech was heard"))
    if count := len(cues) - len(own):
        notes.append(f"{recording.path}: {count:,} echo(es) in another microphone are left out.")
    return own, notes


def _names(paths: Sequence[Path]) -> list[str]:
    """Each recording is a dialogue, named after its file and numbered where names repeat."""
    names: list[str] = []
    repeats: Counter[str] = Counter()
    for path in paths:
        name = path.stem
        while name in names:
            repeats[path.stem] += 1
            name = f"{path.stem} ({repeats[path.stem] + 1})"
        names.append(name)
    return names


def _rows(recording: Recording, name: str, cues: list[Cue]) -> list[Utterance]:
    rows = []
    for number, cue in enumerate(cues, 1):
        clip = Clip(str(recording.path), cue.start, cue.end)
        heard = clip._replace(**(cue.source or Source())._asdict())
        audio = None if "audio" in recording.missing else heard
        video = None if "video" in recording.missing else clip
        id_ = f"{name}-{number}"
        row = Utterance(id_, "test", name, name, cue.speaker, cue.text, audio, video)
        row.labels = {column: (value,) for column, value in cue.labels}
        rows.append(row)
    return rows
