from functools import cache
from pathlib import Path

import pytest
from media_kit import OK, Make, ffmpeg


@pytest.fixture(scope="session")
def make(tmp_path_factory: pytest.TempPathFactory) -> Make:
    """Make a file from ffmpeg's arguments, once."""

    @cache
    def make(name: str, arguments: str) -> Path:
        path = tmp_path_factory.mktemp("media") / name
        ffmpeg(arguments, path)
        return path

    return make


@pytest.fixture(scope="session")
def ok(make: Make) -> Path:
    return make("ok.mp4", OK)
