"""Recordings, subtitles and a browser for the tests of prediction."""

import csv
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from affectflow.pipeline.corpora.readers.synthetic import MANNERS, face, voice, write_media
from projects import DATA

MOODS = ("neutral", "happy", "angry")
SRT = """1
00:00:00,000 --> 00:00:01,000
ANA: I see the door

2
00:00:01,000 --> 00:00:02,000
BO: What a lovely day

3
00:00:02,000 --> 00:00:03,000
ANA: Stop that now
"""


def talk(path, sound=True, faces=True):
    """Three seconds, with a mood each."""
    wall = Image.linear_gradient("L").resize((96, 96)).convert("RGB")  # a flat picture is absent
    pictures = [face(MANNERS[m], 0, 0) if faces else wall for m in MOODS]
    frames = [] if path.suffix == ".wav" else [p for p in pictures for _ in range(5)]
    samples = np.concatenate([voice(MANNERS[mood], 1.0) for mood in MOODS])
    write_media(path, frames, samples if sound else None)
    return path


def ffmpeg(*arguments):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg")
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def meld_dialogue(folder):
    """MELD's dev dialogue 29 as one video with subtitles, and its rows in the clips' index."""
    clips = DATA / "meld-clips"
    if not clips.is_dir():
        pytest.skip("needs real MELD clips")
    with (clips / "index.csv").open(encoding="utf-8") as file:
        rows = [r for r in csv.DictReader(file) if (r["split"], r["dialogue_id"]) == ("dev", "29")]
    rows.sort(key=lambda row: int(row["utterance_id"]))
    (folder / "list.txt").write_text("".join(f"file '{clips / row['file']}'\n" for row in rows))
    ffmpeg("-f", "concat", "-safe", 0, "-i", folder / "list.txt", "-c", "copy", folder / "d29.mp4")
    times = np.cumsum([0, *(float(row["duration_s"]) for row in rows)])
    cues = (
        f"00:{start:06.3f} --> 00:{end:06.3f}\n<v {row['speaker']}>{row['transcript']}\n\n"
        for row, start, end in zip(rows, times, times[1:], strict=False)
    )
    (folder / "d29.vtt").write_text("WEBVTT\n\n" + "".join(cues), "utf-8")
    return rows
