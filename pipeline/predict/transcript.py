"""Utterances as a corpus's table, with an empty column for a user's labels."""

from collections.abc import Sequence
from pathlib import Path

from affectflow.pipeline.corpora.corpus import Utterance
from affectflow.pipeline.predict.destinations import relative
from affectflow.pipeline.tables import as_text, write_csv

HEADER = ("id", "dialogue", "speaker", "text", "audio", "video", "start", "end", "emotion")


def write_transcript(path: Path, rows: Sequence[Utterance]) -> None:
    records = []
    for row in rows:
        clip = row.video or row.audio
        assert clip
        file = relative(clip.path, path)
        file = file if as_text(file) == file else f"./{file}"  # an apostrophe would spoil a path
        media = ("", file) if row.video else (file, "")
        records.append(
            (row.id, row.dialogue, row.speaker, row.text, *media, clip.start, clip.end, "")
        )
    write_csv(path, HEADER, records)
