"""Bad files are masked with a reason; a failing machine is not a bad file."""

import errno
import io
import os
import random
import select
import shutil
import socket
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from media_kit import (
    MOVING,
    OK,
    RAMP,
    TONE,
    comparable,
    first_half,
    frames,
    sound,
    sounds,
    video,
    videos,
)

from affectflow.pipeline.errors import UserError
from affectflow.pipeline.items import Clip, Missing, Value
from affectflow.pipeline.media import spans, track
from affectflow.pipeline.media.frames import TOO_LARGE, read_frames
from affectflow.pipeline.media.pool import decode_all
from affectflow.pipeline.media.settings import VideoSettings

both = pytest.mark.parametrize("read", [sound, video])
NOT_MEDIA = "the file is damaged or is not media"


@pytest.mark.parametrize(
    ("create", "reason"),
    [
        pytest.param(lambda path, ok: None, "no such file", id="absent"),
        pytest.param(lambda path, ok: path.symlink_to(path), "no such file", id="link loop"),
        pytest.param(lambda path, ok: path.touch(), "the file is empty", id="empty"),
        pytest.param(lambda path, ok: path.mkdir(), "not a regular file", id="folder"),
        pytest.param(lambda path, ok: os.mkfifo(path), "not a regular file", id="pipe"),
        pytest.param(lambda path, ok: path.write_text("<html>404</html>"), NOT_MEDIA, id="page"),
        pytest.param(lambda path, ok: path.write_bytes(bytes(9000)), NOT_MEDIA, id="zeros"),
        pytest.param(
            lambda path, ok: path.write_bytes(ok.read_bytes()[:4000]), NOT_MEDIA, id="no index"
        ),
        pytest.param(
            lambda path, ok: path.write_bytes(b"\0\0\0\x18ftypheic"),
            "HEIC photos cannot be read; save as JPEG",
            id="heic",
        ),
        pytest.param(
            lambda path, ok: path.write_text("1\n00:00:01,000 --> 00:00:02,000\nHi\n"),
            "the file holds neither sound nor picture",
            id="subtitles",
        ),
    ],
)
def test_a_file_that_does_not_open_masks_every_clip(tmp_path, ok, create, reason):
    create(path := tmp_path / "clip.mp4", ok)
    for read in (sounds, videos):
        assert read(path, [(), (1, 2)]) == [Missing(reason, fault=True)] * 2


def test_an_absent_stream_is_no_fault(make, ok):
    mute = make("mute.mp4", f"-i {ok} -an -c copy")
    assert sound(mute) == Missing("no sound track")
    assert len(frames(video(mute))) == 3
    silent = make("silent.wav", "-f lavfi -i anullsrc -t 1")
    assert video(silent) == Missing("no picture")
    assert sound(silent) == Missing("the sound is digital silence")


@both
@pytest.mark.parametrize(
    ("name", "options"), [("front.mp4", "-c copy -movflags +faststart"), ("whole.mkv", "-c copy")]
)
def test_a_truncated_file_gives_what_it_holds(make, ok, tmp_path, read, name, options):
    whole = make(name, f"-i {ok} {options}")
    half = first_half(whole, tmp_path / name)
    assert read(whole).notes == ()
    assert spans.TRUNCATED in read(half).notes
    assert 0.5 < read(half).seconds < 2
    assert read(half, 2.5, 3) == spans.CUT_OFF
    assert comparable(read(half, 0, 0.5)) == comparable(read(whole, 0, 0.5))


def test_a_truncated_avi_is_noticed(make, tmp_path):
    half = first_half(make("whole.avi", f"{MOVING} -c:v mpeg4"), tmp_path / "half.avi")
    assert spans.TRUNCATED in video(half).notes


def test_damaged_video_keeps_its_sound_and_its_neighbours(make, ok):
    damaged = make("damaged.mp4", f"-i {ok} -c copy -bsf:v noise=amount=40")
    assert comparable(sound(damaged)) == comparable(sound(ok))
    after = shutil.copy(ok, damaged.with_name("after.mp4"))
    clips = {"before": Clip(str(ok)), "bad": Clip(str(damaged)), "after": Clip(str(after))}
    items = dict(decode_all(read_frames, clips, VideoSettings(), workers=1))
    assert comparable(items["before"]) == comparable(items["after"]) == comparable(video(ok))
    bad = items["bad"]
    assert bad.fault if isinstance(bad, Missing) else spans.DAMAGED in bad.notes


def test_damage_to_the_picture_touches_only_its_own_stretch(make):
    good = make("good.mp4", f"{MOVING} -g 25 -sc_threshold 0")
    bad = make("bad.mp4", f"-i {good} -c copy -bsf:v 'noise=amount=30*between(n\\,28\\,33)'")
    asked = [(0, 1), (1.5, 2), (2, 3)]
    before, inside, after = videos(bad, asked)
    assert spans.DAMAGED in inside.notes
    assert comparable(inside) == comparable(video(bad, 1.5, 2))
    assert [*map(comparable, (before, after))] == [*map(comparable, videos(good, asked[::2]))]


def test_damage_to_the_sound_shifts_nothing_after_it(make):
    good = make("good.m4a", f"{TONE} -aac_pns 0")
    bad = make("bad.m4a", f"-i {good} -c copy -bsf:a 'noise=amount=3*between(n\\,60\\,62)'")
    assert sound(bad).notes == (spans.DAMAGED,)
    assert sound(bad).seconds == sound(good).seconds
    assert comparable(sound(bad, 2, 3)) == comparable(sound(good, 2, 3))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts", "a.flv"])
def test_random_damage_never_raises(make, tmp_path, name):
    data = make(name, f"{OK} -t 1 -ar 44100").read_bytes()
    rng = random.Random(0)
    outcomes = set()
    for _ in range(10):
        broken = bytearray(data)
        for _ in range(rng.choice([3, 30, 300])):
            broken[rng.randrange(len(data))] = rng.randrange(256)
        (path := tmp_path / name).write_bytes(broken)
        for item in (*sounds(path, [(), (0.2, 0.8)]), *videos(path, [(), (0.2, 0.8)])):
            outcomes.add(item.fault if isinstance(item, Missing) else bool(item.notes))
    assert True in outcomes


def test_a_long_clip_is_cut_at_the_cap(make):
    path = make(
        "long.mp4",
        "-f lavfi -i color=s=64x36:r=5:d=305 -f lavfi -i sine=r=16000:d=305 "
        "-preset ultrafast -aac_coder fast",
    )
    assert (sound(path).data.size, sound(path).notes) == (60 * 16_000, (spans.CAPPED,))
    assert (len(frames(video(path))), video(path).notes) == (60, (spans.CAPPED, "blank frames"))
    assert sound(path, 100, 160).notes == ()


def test_very_short_clips_are_kept(make, ok):
    short = make("short.mp4", f"-i {ok} -t 0.064")
    assert len(frames(video(short))) == 1
    assert sound(short).seconds == pytest.approx(0.064, abs=0.022)
    assert sound(make("tiny.wav", "-f lavfi -i sine=f=220:r=16000:d=0.02")).data.size == 320


@pytest.mark.parametrize("name", ["large.mp4", "large.png"])
def test_frames_over_the_limit_are_refused(make, name):
    path = make(name, f"{RAMP} -frames:v 1")
    assert video(path, max_pixels=64 * 48 - 1) == TOO_LARGE
    assert isinstance(video(path, max_pixels=64 * 48), Value)


@both
@pytest.mark.parametrize(
    "name", ["concat:a.mp4", "pipe:0", "-", "50%d.png", 'it\'s "so" $x.mp4', "对话 ü.mp4", "a.txt"]
)
def test_a_name_is_only_a_name(ok, tmp_path, monkeypatch, read, name):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ok, name)
    assert comparable(read(Path(name))) == comparable(read(ok))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.ffconcat", "ffconcat version 1.0\nfile ok.mp4\n"),
        ("local.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nok.mp4\n#EXT-X-ENDLIST\n"),
        ("remote.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{}\n#EXT-X-ENDLIST\n"),
    ],
    ids=["concat", "local", "remote"],
)
def test_a_playlist_opens_nothing(ok, tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ok, "ok.mp4")
    with socket.create_server(("127.0.0.1", 0)) as server:
        Path(name).write_text(text.format(f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"))
        assert sound(Path(name)) == video(Path(name)) == Missing(NOT_MEDIA, fault=True)
        assert not select.select([server], [], [], 0)[0]


@both
@pytest.mark.parametrize("good_reads", [0, 3])
def test_a_failing_disk_raises(make, monkeypatch, read, good_reads):
    path = make("raw.nut", f"{RAMP} {TONE} -c:v rawvideo -c:a pcm_s16le")

    class Failing(io.FileIO):
        def read(self, size):
            if self.tell() >= good_reads * 100_000:
                raise OSError(errno.EIO, "Input/output error")
            return super().read(size)

    monkeypatch.setattr(track, "_open_file", Failing)
    with pytest.raises(OSError, match=r"Input/output error.*raw.nut"):
        read(path)


@both
@pytest.mark.parametrize("error", [OSError(errno.EMFILE, "Too many open files"), MemoryError()])
def test_exhausted_resources_raise(ok, monkeypatch, read, error):
    def fail(path):
        raise error

    with monkeypatch.context() as patch, pytest.raises(type(error)):
        patch.setattr(io, "FileIO", fail)
        read(ok)


def test_an_absurd_size_is_a_bad_file_unless_memory_is_short(ok, tmp_path, monkeypatch):
    data = bytearray(ok.read_bytes())
    struct.pack_into(">I", data, data.index(b"stts") + 8, 0x1FFF_FFF0)  # its number of entries
    (path := tmp_path / "absurd.mp4").write_bytes(data)
    assert video(path) == Missing(NOT_MEDIA, fault=True)
    empty = np.empty
    monkeypatch.setattr(np, "empty", lambda size, dtype: empty(size << 30, dtype))
    with pytest.raises(MemoryError):
        video(path)


def test_a_missing_library_names_its_extra(ok, monkeypatch):
    for module in ("decord", "torch"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=r"affectflow\[decord\]"):
        video(ok, reader="decord")
    with pytest.raises(UserError, match=r"affectflow\[torchaudio\]"):
        sound(ok, resampler="torchaudio")
