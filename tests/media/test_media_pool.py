import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from media_kit import MOVING, comparable, sound, video
from media_stand_ins import Act, read

from affectflow.pipeline.errors import UserError
from affectflow.pipeline.items import Clip
from affectflow.pipeline.media import pool, watchdog
from affectflow.pipeline.media.frames import read_frames
from affectflow.pipeline.media.pool import decode_all
from affectflow.pipeline.media.settings import AudioSettings, VideoSettings
from affectflow.pipeline.media.sound import read_sound


def around(act, folder):
    """A misbehaving clip between two good ones of the same file, and a good file."""
    path = str(folder / "recording")
    return {
        "before": Clip(path, 0),
        "bad": Clip(path, 1, channel=act),
        "after": Clip(path, 2),
        "other": Clip(str(folder / "other")),
    }


def faults(results):
    results = list(results)
    assert sorted(id_ for id_, _ in results) == ["after", "bad", "before", "other"]
    return {id_: item for id_, item in results if item.fault}


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_pool_gives_the_readers_results(ok, tmp_path):
    clips = {"whole": Clip(str(ok)), "span": Clip(str(ok), 1, 2), "gone": Clip(str(tmp_path / "a"))}
    items = dict(decode_all(read_sound, clips, AudioSettings(), workers=2))
    assert {id_: comparable(item) for id_, item in items.items()} == {
        id_: comparable(sound(Path(clip.path), *clip[1:3])) for id_, clip in clips.items()
    }


def test_spare_workers_share_a_recording_without_changing_it(make):
    path = make("moving.mp4", f"{MOVING} -g 20")
    clips = {str(i): Clip(str(path), i / 6, i / 6 + 0.3) for i in range(16)}
    for id_, item in decode_all(read_frames, clips, VideoSettings(), workers=2):
        assert comparable(item) == comparable(video(path, *clips[id_][1:3]))
    assert len({item for _, item in decode_all(read, clips, VideoSettings(), workers=2)}) == 2


def test_the_largest_file_goes_first(tmp_path):
    for size in (2, 3, 1):
        (tmp_path / str(size)).write_bytes(bytes(size))
    clips = {name: Clip(str(tmp_path / name)) for name in "1230"}
    assert [id_ for id_, _ in decode_all(read, clips, None, workers=1)] == list("3210")


def test_a_hang_masks_one_clip(tmp_path):
    results = decode_all(read, around(Act.HANG, tmp_path), None, workers=2, timeout=1)
    assert faults(results) == {"bad": pool.HUNG}


def test_a_stalled_disk_masks_nothing(tmp_path):
    with pytest.raises(UserError, match="recording has stalled"):
        list(decode_all(read, around(Act.STALL, tmp_path), None, workers=1, timeout=0.2))


def test_slow_progress_and_a_slow_consumer_are_no_hang(tmp_path):
    results = decode_all(read, around(Act.SLOW, tmp_path), None, workers=1, timeout=0.12)
    first = next(results)
    time.sleep(1.5)
    assert {item for _, item in results} == {first[1]}  # all from the one process


@pytest.mark.parametrize("read_one", [sound, video])
def test_the_readers_report_progress_between_results(ok, monkeypatch, read_one):
    calls = []
    monkeypatch.setattr(watchdog, "progress", lambda: calls.append(1))
    read_one(ok, 2.5, 3)
    assert len(calls) > 70


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGABRT])
def test_a_crash_masks_one_clip(tmp_path, number):
    results = decode_all(read, around(Act.SIGNAL, tmp_path), number, workers=1)
    assert faults(results) == {"bad": pool.CRASHED}


def test_a_crash_that_does_not_recur_masks_nothing(tmp_path):
    assert not faults(decode_all(read, around(Act.SIGNAL_ONCE, tmp_path), signal.SIGSEGV, 1))


def test_a_file_that_always_crashes_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "_PATIENCE", 1)
    clips = {str(i): Clip(str(tmp_path / "a"), i, channel=Act.SIGNAL) for i in range(50)}
    items = [item for _, item in decode_all(read, clips, signal.SIGSEGV, workers=1)]
    assert items == [pool.CRASHED] + [pool.GIVEN_UP] * 49


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_kill_from_outside_raises(tmp_path, number):
    with pytest.raises(UserError, match=f"recording was killed by signal {number.value}"):
        list(decode_all(read, around(Act.SIGNAL_ONCE, tmp_path), number, workers=1))


def test_a_full_disk_raises_and_ends_the_workers(tmp_path):
    results = decode_all(read, around(Act.FULL_DISK, tmp_path), None, workers=1)
    worker = int(next(results)[1].reason)
    with pytest.raises(OSError, match="No space left"):
        list(results)
    assert not psutil.pid_exists(worker)


@pytest.mark.parametrize(("act", "timeout"), [(Act.STALL, 60), (Act.HANG, 3)])
def test_a_worker_does_not_outlive_its_parent(tmp_path, act, timeout):
    """One that hangs with the interpreter's lock cannot watch its parent, so its timer ends it."""
    mark = tmp_path / "pid"
    program = (
        "import sys; from media_stand_ins import read\n"
        "from affectflow.pipeline.media.pool import Clip, decode_all\n"
        f"list(decode_all(read, dict(a=Clip(sys.argv[1], channel={act:d})), None, 1, {timeout}))"
    )
    with subprocess.Popen([sys.executable, "-c", program, mark], cwd=Path(__file__).parent) as job:
        try:
            eventually(lambda: mark.exists() and mark.read_text())
            worker = psutil.Process(int(mark.read_text()))
        finally:
            job.kill()

    def dead():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(dead)


def test_decoding_imports_no_heavy_library():
    program = (
        "import sys; from affectflow.pipeline.media import frames, pool, sound\n"
        "sys.exit(sorted({'torch', 'librosa', 'decord', 'pandas'} & set(sys.modules)) or None)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
