"""Write a corpus of hour-long recordings with spans, as interviews come, by looping real clips.

Its labels and text are made up, so it is for timing only.
"""

import argparse
import csv
import random
from pathlib import Path

from predict import WORDS, join

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("clips", type=Path, nargs="+")
parser.add_argument("--recordings", type=int, default=2)
parser.add_argument("--minutes", type=float, default=60)
parser.add_argument("--gap", type=float, default=2, help="mean seconds between utterances")
args = parser.parse_args()

args.folder.mkdir(parents=True)
chance, rows = random.Random(0), [["dialogue", "split", "text", "video", "start", "end", "emotion"]]
for n in range(args.recordings):
    join(chance.sample(args.clips, len(args.clips)), 60 * args.minutes, args.folder / f"{n}.mp4")
    (args.folder / f"{n}.txt").unlink()
    end = 0.0
    while end < 60 * args.minutes - 2 * args.gap - 8:
        start = round(end + chance.uniform(0, 2 * args.gap), 2)
        end, minute = round(start + chance.uniform(1, 8), 2), int(start // 60)
        split = ("train", "train", "dev", "test")[minute % 4]
        said = [f"{n}-{minute}", split, chance.choice(WORDS), f"{n}.mp4"]
        rows.append([*said, start, end, chance.choice("abc")])
with (args.folder / "utterances.csv").open("w", newline="") as file:
    csv.writer(file).writerows(rows)
