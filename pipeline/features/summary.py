"""features/{corpus}/{extractor}.json, which names an extractor's shards and says what they lack."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from affectflow.pipeline.extractors.card import Weights
from affectflow.pipeline.features.coverage import Masked
from affectflow.pipeline.files import Card, digest


@dataclass
class LengthDifference:
    id: str
    stated: float  # seconds, in the table
    decoded: float


class Summary(Card):
    model_config = ConfigDict(extra="allow")  # the other fields of the extractor's card

    format: int = 1
    corpus: str
    extractor: str
    key: str
    weights: Weights | None = None
    asked_for: dict[str, Any] = {}  # the settings, as a settings file spells them
    split: str | None = None  # the `split_hash` of what the extractor was fitted on
    shards: list[str]
    counts: dict[str, int]
    missing: list[Masked]
    notes: dict[str, list[str]]  # by id
    length_differs: list[LengthDifference]

    def paths(self, file: Path) -> list[Path]:
        """Of the shards, given that of this summary."""
        return [file.with_suffix("") / name for name in self.shards]


def split_hash(splits: Mapping[str, str]) -> str:
    """Of each utterance's split, by id."""
    return digest(splits)
