"""How sound and frames are decoded."""

from typing import Literal

from pydantic import Field

from affectflow.models.settings import Section


class AudioSettings(Section):
    resampler: Literal["librosa", "torchaudio"] = "librosa"  # or torchaudio, an extra
    max_seconds: float = Field(60.0, gt=0)  # a longer utterance is cut here, and counted


class VideoSettings(Section):
    fps: float = Field(1.0, gt=0, le=120)  # frames kept per second, and at least one per clip
    leeway: float = Field(0.0, ge=0, le=0.5)  # share of a period early, to spare decoding
    short_side: int = Field(360, ge=16)  # larger frames are scaled down to this many pixels
    quality: int = Field(95, ge=1, le=100)  # of the JPEG that each frame is kept as
    reader: Literal["av", "decord"] = "av"  # or decord, an extra
    max_seconds: float = Field(60.0, gt=0)  # a longer utterance is cut here, and counted
    # config.yaml turns this off. A stored model that does not name it was trained with it on.
    keep_blank: bool = True  # false masks a clip whose every frame is one flat colour
    max_pixels: int = Field(64_000_000, gt=0)  # a file with larger frames is masked; 8K has 35M
