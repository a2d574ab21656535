"""The one utterance table that every reader produces."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from affectflow.pipeline.items import Clip

SPLITS = ("train", "dev", "test")


@dataclass(slots=True)
class Utterance:
    id: str  # unique in the corpus
    split: str  # one of SPLITS
    dialogue: str  # unique in the corpus; an utterance outside any dialogue is its own
    group: str  # what a drawn split or a fold keeps together
    speaker: str = ""
    text: str = ""
    audio: Clip | None = None
    video: Clip | None = None
    labels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # no entry: context only
    seconds: float | None = None  # the length that the table states, where clips come cut


class LabelSet(NamedTuple):
    names: tuple[str, ...]
    multilabel: bool = False


@dataclass
class Corpus:
    name: str
    root: Path
    utterances: list[Utterance]  # a dialogue's rows are adjacent and in spoken order
    tasks: dict[str, LabelSet]  # the main task comes first
    features: dict[str, Path] = field(default_factory=dict)  # .npz files, by modality
    protocol: dict[str, Any] = field(default_factory=dict)  # JSON; recorded with each result
    caveats: list[str] = field(default_factory=list)  # sentences shown beside every score
    notes: list[str] = field(default_factory=list)  # what the reader skipped or found amiss
