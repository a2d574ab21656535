"""The settings that every extractor has. An extractor's own are in its file, with their defaults.

Those may not need torch: the planner runs a settings class alone, without the rest of its file.
"""

from typing import Any

from pydantic import Field

from affectflow.models.settings import Modality, Section


class ExtractorSettings(Section):
    modality: Modality
    weights: str | None = None  # a hub name or a local path
    revision: str | None = None  # a commit on the hub

    def defaults(self, size: str, language: str) -> dict[str, Any]:
        """The values that follow the project's `size` and `language` unless they are given."""
        return {}

    @property
    def frozen(self) -> bool:
        """Whether these settings leave out the extractor's `fit`."""
        return False


class FaceSettings(ExtractorSettings):
    """Of the face detector, and so of each extractor that needs faces."""

    modality: Modality = "video"
    min_face: int = Field(40, ge=12)  # the smallest face to look for, in pixels of the kept frame
