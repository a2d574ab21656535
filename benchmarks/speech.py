"""How well transcription finds real lines between gaps of silence, noise and music.

It joins the clips that CLIPS/index.csv lists. Where each line's speech starts and ends is taken
from wav2vec2's recogniser, which has no part in transcription.
"""

import argparse
import csv
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from transformers import Wav2Vec2ForCTC

from affectflow.pipeline.compute.runtime import Runtime
from affectflow.pipeline.corpora.readers.synthetic import write_media
from affectflow.pipeline.items import SAMPLE_RATE as RATE
from affectflow.pipeline.transcribe.cues import Source
from affectflow.pipeline.transcribe.pieces import pieces
from affectflow.pipeline.transcribe.whisper import Whisper

TOLERANCE = 0.5  # seconds


def music(seconds, rng):
    """Plucked chords under a melody, over a drum."""
    time, notes = np.arange(RATE // 4) / RATE, []
    for beat in range(int(4 * seconds) + 1):
        steps = [*(rng.choice([0, 5, 7]) + np.array([-12, 4, 7])), rng.choice([12, 14, 16, 19, 21])]
        tones = (
            np.sin(2 * np.pi * 220 * 2 ** (x / 12) * k * time) / k for x in steps for k in (1, 2, 3)
        )
        drum = rng.normal(0, 1 - beat % 2, len(time)) * np.exp(-40 * time)
        notes.append(0.02 * (sum(tones) * np.exp(-5 * time) + drum))
    return np.concatenate(notes)[: int(seconds * RATE)]


def gap(number, rng):
    seconds = rng.uniform(2, 10)
    noise = rng.normal(0, 0.02, int(seconds * RATE))
    return (0 * noise, noise, music(seconds, rng))[number % 3]


@torch.inference_mode()
def speech_in(sound, recogniser):
    """From its first letter to its last. Ids below 5 are no letters."""
    given = torch.from_numpy((sound - sound.mean()) / sound.std())[None]
    frames = (recogniser(given).logits[0].argmax(1) > 4).nonzero()[:, 0] / 50
    return (frames[0].item(), frames[-1].item() + 0.02) if len(frames) else (0, len(sound) / RATE)


def words(text):
    return re.findall(r"[a-z]+", text.lower())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, metavar="CLIPS")
    parser.add_argument("whispers", nargs="+", metavar="WHISPER")
    parser.add_argument("--seed", type=int, default=0, help="for the order and the gaps")
    parser.add_argument("--misses", action="store_true", help="print what is missed or invented")
    args = parser.parse_args()
    recogniser = Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h").eval()
    with (args.clips / "index.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    rng, parts, lines = np.random.default_rng(args.seed), [], []
    for number, row in enumerate(rng.permutation(rows)):
        parts.append(gap(number, rng))
        sound, at = (
            np.concatenate([*pieces(str(args.clips / row["file"]), Source())]),
            sum(map(len, parts)) / RATE,
        )
        lines.append(
            (
                row["transcript"],
                at,
                at + len(sound) / RATE,
                at + np.array(speech_in(sound, recogniser)),
            )
        )
        parts.append(sound)
    print(
        "| Whisper | Found | Both ends right | Invented | Words heard | Seconds |\n"
        + "| --- " * 6
        + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        write_media(path := Path(folder, "joined.wav"), sound=np.concatenate(parts).astype("f4"))
        for name in args.whispers:
            began = time.process_time()
            cues, _ = Whisper(name, None, Runtime(), fork=False).transcribe(str(path))
            seconds, found, right, heard, placed = time.process_time() - began, 0, 0, [], set()
            for text, start, end, speech in lines:
                own = [cue for cue in cues if start < (cue.start + cue.end) / 2 < end]
                said = " ".join(cue.text for cue in own)
                errors = np.array([own[0].start, own[-1].end] if own else [np.inf] * 2) - speech
                found, right = found + bool(own), right + (hit := all(abs(errors) <= TOLERANCE))
                heard += [word in words(said) for word in words(text)]
                placed.update(own)
                if args.misses and not hit:
                    print(f"  {errors.round(2)} of {end - start:.1f} s: {text!r} as {said!r}")
            for cue in cues:
                if args.misses and cue not in placed:
                    print(f"  in a gap, {cue.start:.1f} to {cue.end:.1f} s: {cue.text!r}")
            cells = found, right, len(cues) - len(placed), f"{np.mean(heard):.0%}", f"{seconds:.0f}"
            print(
                "| {} | {} of {n} | {} of {n} | {} | {} | {} |".format(name, *cells, n=len(lines)),
                flush=True,
            )


if __name__ == "__main__":
    main()
