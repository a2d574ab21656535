"""Who speaks when, from the RTTM file that any diariser writes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from affectflow.pipeline.corpora.table import decode
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.transcribe.cues import Cue

SHORTEST = 0.4  # seconds; a diariser's edges are no more exact than this


def read_turns(files: Sequence[Path], recordings: Sequence[Path]) -> list[list[Cue]]:
    """Each recording's, as cues without text. A file may cover several recordings."""
    found = defaultdict(list)
    for path in files:
        for name, turn in _turns(path):
            found[name.casefold()].append(turn)
    if len(found) == len(recordings) == 1:  # whatever the diariser called it
        return [sorted(*found.values())]
    spellings = [
        [x.casefold() for x in (r.stem, r.name, r.stem.replace(" ", "_"))] for r in recordings
    ]
    turns = [sorted(next((found[x] for x in names if x in found), [])) for names in spellings]
    if files and not any(turns):
        raise UserError(
            f"{files[0]} has no turn in a recording such as {recordings[0].stem}. The second field "
            f"of a line must be the recording's name, and it has {', '.join(found) or 'none'}."
        )
    return turns


def _turns(path: Path) -> Iterator[tuple[str, Cue]]:
    try:
        lines = decode(path, path.read_bytes()).splitlines()
    except OSError as error:
        raise UserError(f"Cannot open {path}: {error.strerror}. Check the path.") from None
    for number, line in enumerate(lines, 1):
        if (fields := line.split()) and fields[0].upper() == "SPEAKER":
            try:
                start, length = (float(x.replace(",", ".")) for x in fields[3:5])
                if re.fullmatch(r"[\d.,]+", fields[5]):  # a name with a space has moved the times
                    raise ValueError(line)
                yield fields[1], Cue(start, start + length, fields[7], "")
            except (ValueError, IndexError):
                raise UserError(
                    f"Line {number} of {path} is not RTTM. Write it as `SPEAKER recording 1 start "
                    "length <NA> <NA> name`, with no space in a name."
                ) from None


def speaker_of(cue: Cue, turns: Sequence[Cue]) -> str:
    """Whoever speaks longest during it."""
    seconds: Counter[str] = Counter()
    for turn in turns:
        if turn.start < cue.end and cue.start < turn.end:
            seconds[turn.speaker] += round(
                1000 * (min(cue.end, turn.end) - max(cue.start, turn.start))
            )
    return max(seconds, key=seconds.__getitem__, default="")


def divided(cue: Cue, turns: Sequence[Cue]) -> list[Cue]:
    """A stretch of speech, cut where its speaker changes."""
    near = [turn for turn in turns if turn.start < cue.end and cue.start < turn.end]
    edges = [cue.start]
    for time in sorted(time for turn in near for time in turn[:2]):
        if edges[-1] + SHORTEST <= time <= cue.end - SHORTEST:
            edges.append(time)
    found: list[Cue] = []
    for start, end in pairwise([*edges, cue.end]):
        part = cue._replace(start=start, end=end)
        speaker = speaker_of(part, near)
        if found and speaker in ("", found[-1].speaker):
            found[-1] = found[-1]._replace(end=end)
        else:
            found.append(part._replace(speaker=speaker or speaker_of(cue, near)))
    return found
