"""Time `affectflow predict` on a 5 s clip and on a long recording, with its peak memory.

Both are made by looping the given clips without re-encoding, so the clips must share their
codecs and sizes. Needs ffmpeg on the PATH, and psutil.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import pysubs2

from affectflow.pipeline.predict.inputs import read_header
from measure import AFFECTFLOW, measure

CUE_SECONDS = 3.2  # the mean length of an utterance in MELD
WORDS = ("You know I was there for you.", "Who was that?", "I wish I could, but I have made plans.")


def join(clips: list[Path], seconds: float, output: Path) -> None:
    lengths = {clip: read_header(clip).seconds for clip in clips}
    if not all(lengths.values()):
        sys.exit(f"{min(lengths, key=lengths.__getitem__)} is not a recording of known length.")
    lines, total = [], 0.0
    for clip in itertools.cycle(clips):
        if total >= seconds:
            break
        lines.append("file '{}'\n".format(str(clip.resolve()).replace("'", r"'\''")))
        total += lengths[clip]
    listing = output.with_suffix(".txt")
    listing.write_text("".join(lines))
    concat = ["-f", "concat", "-safe", "0", "-i", str(listing), "-t", str(seconds), "-c", "copy"]
    subprocess.run(["ffmpeg", "-v", "error", *concat, str(output)], check=True)


def write_subtitles(seconds: float, output: Path) -> None:
    """Cues with no gap between them, so that the whole recording is read."""
    file, count = pysubs2.SSAFile(), max(1, round(seconds / CUE_SECONDS))
    for i in range(count):
        start, end = (round(1000 * seconds * n / count) for n in (i, i + 1))
        file.append(pysubs2.SSAEvent(start, end, f"{('ANA', 'BO')[i % 2]}: {WORDS[i % 3]}"))
    file.save(str(output))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL_DIR")
    parser.add_argument("clips", type=Path, nargs="+", metavar="CLIP")
    parser.add_argument("--minutes", type=float, nargs="+", default=[60])
    parser.add_argument("--whisper", metavar="NAME", help="transcribe, instead of using subtitles")
    args, passed_on = parser.parse_known_args()

    print("| Recording | Wall s | CPU s | × real time | Peak GB |\n| --- | --- | --- | --- | --- |")
    for name, seconds in [("5 s", 5), *((f"{m:g} min", 60 * m) for m in args.minutes)]:
        with tempfile.TemporaryDirectory() as folder:
            recording = Path(folder, f"recording{args.clips[0].suffix}")
            subtitles = recording.with_suffix(".srt")
            join(args.clips, seconds, recording)
            write_subtitles(seconds, subtitles)
            speech = (
                ["--whisper", args.whisper] if args.whisper else ["--subtitles", str(subtitles)]
            )
            output = ["--quiet", "-o", f"{folder}/labels.csv"]
            wall, cpu, peak = measure(
                [*AFFECTFLOW, "predict", args.model, str(recording), *speech, *output, *passed_on]
            )
        cells = f"{wall:.1f} | {cpu:.1f} | {seconds / wall:.1f} | {peak / 1e9:.2f}"
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
