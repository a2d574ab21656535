import sys

from affectflow.pipeline.jobs import warm


def test_a_broken_library_does_not_stop_the_others_from_loading(tmp_path, monkeypatch):
    (tmp_path / "broken_library.py").write_text("raise OSError('no shared object')")
    (tmp_path / "sound_library.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    warm.preload(["broken_library", "sound_library"])
    assert sys.modules.pop("sound_library")
    assert "broken_library" not in sys.modules  # so a job that needs it meets the error itself
