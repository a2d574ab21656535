"""Blank pictures, odd tags, and the library that resamples."""

import signal
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
from media_kit import OK, frames, sound, video

from affectflow.pipeline.items import Missing
from affectflow.pipeline.media import watchdog
from affectflow.pipeline.media.settings import VideoSettings
from affectflow.pipeline.settings.project import Project

DEFAULTS = Project().top.video.model_dump()
BLANK = Missing("the picture is blank", fault=False)


@pytest.mark.parametrize("colour", ["black", "0x2040ff"])
def test_a_blank_half_of_the_picture_is_absent(make, colour):
    hidden = f"drawbox=x=82:w=78:c={colour}:t=fill,noise=c0s=3:allf=t"
    path = make("half.mp4", f"{OK} -vf {hidden} -crf 18")
    assert video(path, crop=(0.5, 0, 1, 1), **DEFAULTS) == BLANK
    assert video(path, crop=(0, 0, 0.5, 1), **DEFAULTS).notes == ()


def test_a_clip_that_is_only_partly_blank_or_dim_is_kept(make):
    path = make(
        "late.mp4", f"{OK} -vf \"lutyuv=y=16+val/12:u=128:v=128,drawbox=t=fill:enable='lt(t,1)'\""
    )
    assert video(path, 0, 1, **DEFAULTS) == BLANK
    assert (len(frames(whole := video(path, **DEFAULTS))), whole.notes) == (3, ("blank frames",))


def test_a_model_that_was_trained_on_blank_pictures_still_gets_them(make):
    stored = VideoSettings.model_validate_json('{"fps": 1.0, "leeway": 0.5}').model_dump()
    assert len(frames(video(make("black.mp4", "-f lavfi -i color=d=2"), **stored))) == 2


def test_tags_that_are_not_utf8_do_no_harm(make, tmp_path):
    tagged = make("tagged.mkv", f"{OK} -metadata title=cafXX -metadata:s title=cafXX").read_bytes()
    (path := tmp_path / "latin.mkv").write_bytes(tagged.replace(b"cafXX", b"caf\xe9s"))
    assert (len(frames(video(path))), sound(path).seconds) == (3, pytest.approx(3, abs=0.1))


def test_a_later_pyav_is_given_no_option_that_it_lacks(ok):
    program = f"""if True:
        import av, sys
        real, av.__version__ = av.open, "19.0.0"
        av.open = lambda file, mode, options: real(file, mode, options=options)
        from affectflow.pipeline.media.sound import open_track
        with open_track({str(ok)!r}, "audio"):
            assert "librosa" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", program], check=True)


def test_librosa_resamples_and_its_import_is_no_hang(ok, make, monkeypatch):
    timers, resample = [], Mock(return_value=np.full(8000, 0.5, np.float32))

    class Librosa:
        @property
        def resample(self):
            timers.append(signal.getitimer(signal.ITIMER_PROF)[0])
            return resample

    monkeypatch.setitem(sys.modules, "librosa", Librosa())
    with watchdog.watch(60):
        assert sound(ok).data.tolist() == [16_384] * 8000
        assert timers == [0] and signal.getitimer(signal.ITIMER_PROF)[0] > 0
    sound(make("16k.wav", "-f lavfi -i sine=r=16000:d=1"))
    assert [call.kwargs for call in resample.mock_calls] == [
        {"orig_sr": 48_000, "target_sr": 16_000}
    ]
