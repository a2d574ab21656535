"""Makes media files with the ffmpeg program, and reads them back in one call."""

import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pytest

from affectflow.pipeline.items import SAMPLE_RATE, Clip, Item, Value
from affectflow.pipeline.media.frames import read_frames
from affectflow.pipeline.media.pictures import unpack
from affectflow.pipeline.media.settings import AudioSettings, VideoSettings
from affectflow.pipeline.media.sound import read_sound

Make = Callable[[str, str], Path]

# A frame's brightness tells its time: black at 0 s, and 50 levels of luma more each second.
RAMP = "-f lavfi -i color=s=64x48:r=10:d=4,format=yuv420p,geq=16+50*T:128:128"
TONE = "-f lavfi -i sine=r=48000:d=4"
MOVING = "-f lavfi -i testsrc2=s=96x64:r=25:d=3"
OK = (
    "-f lavfi -i testsrc=s=160x90:r=24000/1001:d=3 -f lavfi -i sine=r=48000:d=3 "
    "-pix_fmt yuv420p -ac 2"
)


def ffmpeg(arguments: str, output: Path | str) -> bytes:
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the ffmpeg program")
    command = ["ffmpeg", "-nostdin", "-v", "error", "-y", *shlex.split(arguments)]
    return subprocess.run(
        [*command, "-threads", "1", output], check=True, stdout=subprocess.PIPE
    ).stdout


def real_clips(pattern: str) -> list[Path]:
    paths = sorted((Path(__file__).parents[3] / "shared/data").glob(pattern))
    if not paths:
        pytest.skip("needs real clips")
    return paths


def in_order(results: Iterable[tuple[int, Item]], count: int) -> list[Item]:
    results = sorted(results, key=lambda result: result[0])
    assert [index for index, _ in results] == list(range(count))
    return [item for _, item in results]


def sounds(path: Path, spans: list[tuple], **settings: object) -> list[Item]:
    clips = [Clip(str(path), *span) for span in spans]
    return in_order(read_sound(path, clips, AudioSettings(**settings)), len(clips))


def videos(path: Path, spans: list[tuple], **settings: object) -> list[Item]:
    clips = [Clip(str(path), *span) for span in spans]
    return in_order(read_frames(path, clips, VideoSettings(**settings)), len(clips))


def sound(path: Path, *span: float, channel: int | None = None, **settings: object) -> Item:
    return sounds(path, [Clip("", *span, channel=channel)[1:]], **settings)[0]


def video(path: Path, *span: float, crop: tuple | None = None, **settings: object) -> Item:
    return videos(path, [Clip("", *span, crop=crop)[1:]], **settings)[0]


def frames(item: Item) -> list[np.ndarray]:
    assert isinstance(item, Value), item
    return unpack(item.data)


def ramp_times(item: Item) -> list[float]:
    """The times of frames from `RAMP`."""
    return [frame.mean() * 219 / 255 / 50 for frame in frames(item)]


def pitch(samples: np.ndarray) -> float:
    return np.abs(np.fft.rfft(samples)).argmax() * SAMPLE_RATE / len(samples)


def comparable(item: Item) -> tuple:
    return (item.data.tobytes(), *item[1:]) if isinstance(item, Value) else item


def first_half(path: Path, output: Path) -> Path:
    output.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return output
