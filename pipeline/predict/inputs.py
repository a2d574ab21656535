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
from affectflow.pipeline.transcribe.cues import Cue
from affectflow.pipeline.transcribe.tracks import Choice, choose_tracks

Transcribe = Callable[[str, float, Sequence[int | None]], list[Cue]]  # path, length, tracks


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
    paths: Sequence[Path],
    subtitle_paths: Sequence[Path],
    transcribe: Transcribe,
    imported: Sequence[str] = (),
    audio_track: int | None = None,
    speech_tiers: Sequence[str] = (),
) -> Gathered:
    """`imported` names the modalities to read from features/*.npz beside a table.

    A recording that gives no utterance is skipped with a note, unless none gives any.
    """
    for path in paths:
        if not path.is_file():
            raise UserError(f"{path} is not a file. Name recordings, or a table of utterances.")
        if path.suffix.lower() in subtitles.SUFFIXES:
            raise UserError(f"{path} holds subtitles. Name the recording, and add --subtitles.")
    if any(map(is_table, paths)):
        if len(paths) > 1 or subtitle_paths:
            raise UserError("A table lists its own utterances. Give it alone, without subtitles.")
        if audio_track is not None:
            raise UserError("A table names its sound tracks itself, in a column `audio_track`.")
        files = {m: paths[0].parent / "features" / f"{m}.npz" for m in imported}
        features = {m: dict(read_features(file)) for m, file in files.items() if file.is_file()}
        found = Gathered(features=features)
        found.rows = read_rows(paths[0], found.notes, found.people)
        return found

    given: list[tuple[list[Cue], list[str]] | None] = []
    for path, file in zip(paths := list(paths), _pair(paths, subtitle_paths), strict=True):
        file = path if is_annotated(path) else file
        if file and is_annotated(file):
            annotated = tiers.read_tiers(file)
            if file == path:
                paths[len(given)] = path = _recording_of(path, list(annotated.media))
            given.append(annotations.read_cues(file, annotated, speech_tiers, path))
        else:
            given.append(subtitles.read_subtitles(file) if file else None)
    found, problems = Gathered(), []
    for path, name, read in zip(paths, _names(paths), given, strict=True):
        recording = read_header(path)
        if len(recording.missing) == 2:
            problems.append(f"{path} cannot be read: {recording.missing['audio'].reason}.")
            continue
        choice = _choose(recording, audio_track)
        try:
            cues, notes = read or (_transcribe(recording, transcribe, choice), [])
        except Unreadable as error:
            why = error.missing.reason
            problem = f"{path} cannot be transcribed: {why}. Give --subtitles or a table."
            problems.append(" ".join([problem, *choice.notes]))
            continue
        found.rows += _rows(recording, name, list(map(choice.place, cues)))
        found.notes += choice.notes
        found.notes += [*notes, *(f"{path}: {why.reason}." for why in recording.missing.values())]
    if not found.rows:
        raise UserError(" ".join(problems) or "Name at least one recording.")
    found.notes += [f"Skipped: {problem}" for problem in problems]
    return found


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
        return Choice([None], [], {})
    try:
        return choose_tracks(str(recording.path), asked)
    except Unreadable as error:
        raise UserError(
            f"Sound track {asked} of {recording.path} cannot be read: {error.missing.reason}. "
            "Tracks are counted from 0. Without --audio-track, a note lists them."
        ) from None


def _transcribe(recording: Recording, transcribe: Transcribe, choice: Choice) -> list[Cue]:
    if "audio" in recording.missing:
        raise Unreadable(recording.missing["audio"])
    if not (cues := transcribe(str(recording.path), recording.seconds, choice.tracks)):
        raise Unreadable(Missing("no speech was heard"))
    return cues


def _pair(recordings: Sequence[Path], given: Sequence[Path]) -> Sequence[Path | None]:
    """Each recording's subtitles: by position, or by name within one folder."""
    if len(given) == 1 and given[0].is_dir():
        files = {(x.stem, x.suffix.lower()): x for x in given[0].iterdir() if x.is_file()}
        suffixes = (*subtitles.SUFFIXES, *tiers.SUFFIXES)
        options = ((files.get((r.stem, suffix)) for suffix in suffixes) for r in recordings)
        found = [next(filter(None, option), None) for option in options]
        if not any(found):
            raise UserError(
                f"{given[0]} has no subtitles named after a recording, such as "
                f"{recordings[0].stem}.srt. Rename them, or name each file."
            )
        return found
    if given and len(given) != len(recordings):
        raise UserError(
            f"There are {len(recordings)} recording(s) and {len(given)} subtitle file(s). Give "
            "one for each, in the same order, or a folder in which they have the same names."
        )
    return given or [None] * len(recordings)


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
        audio = None if "audio" in recording.missing else clip._replace(track=cue.track)
        video = None if "video" in recording.missing else clip
        id_ = f"{name}-{number}"
        row = Utterance(id_, "test", name, name, cue.speaker, cue.text, audio, video)
        row.labels = {column: (value,) for column, value in cue.labels}
        rows.append(row)
    return rows
