"""The one utterance table that every reader produces."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel, ConfigDict

from affectflow.pipeline.items import Clip

SPLITS = ("train", "dev", "test")
Kind = Literal[
    "speaker", "participant", "group", "dialogue", "session", "recording", "feature vector",
    "wording",
]  # fmt: skip
KINDS: tuple[Kind, ...] = get_args(Kind)
Columns = dict[str, dict[str, str]]  # names by header, then by id
Ratings = dict[str, list[tuple[str, ...]]]  # by task: the label that each rater gave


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
    ratings: Ratings = field(default_factory=dict)  # from which `labels` were merged


@dataclass(slots=True)
class Example:
    """An utterance as training sees it, without its text and media."""

    id: str
    split: str
    dialogue: str
    speaker: str
    labels: dict[str, tuple[str, ...]]  # none in the test split
    ratings: Ratings = field(default_factory=dict)  # in train, for the tasks with soft labels


class Tie(NamedTuple):
    """Rows that have one thing in common, by which a model could know one from another."""

    kind: Kind
    name: str  # of that thing
    rows: list[Utterance]
    binds: bool = True  # False: it may be a topic or a condition, and is only counted as overlap


@dataclass
class Draw:
    """What splits/{name}.csv must hold once a run has used the corpus."""

    splits: dict[tuple[int, str], str]  # by seed and id
    repair: str = ""  # says why rows have left the split that the file gives them


class LabelSet(NamedTuple):
    names: tuple[str, ...] = ()
    multilabel: bool = False
    neutral: str | None = None  # the class that the task's main score leaves out
    continuous: bool = False  # it has no classes, and each label is a `spelt_value`


def spelt_value(value: float) -> str:
    return f"{value + 0.0:.10g}"


class Protocol(BaseModel):
    """How a corpus was read and split. A reader adds its own choices, such as a label set."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    reader: str = ""
    comparable: bool = False  # with published figures
    tables: dict[str, str] = {}  # the SHA-256 of each, by file name
    drawn: list[str] = []  # the splits that were drawn
    split_seed: int | None = None
    local_speakers: bool = False  # a speaker's name holds only within a dialogue

    @property
    def benchmark(self) -> str:
        """The reader under whose name published figures are filed. An import may be a copy."""
        return getattr(self, "copy_of", "") or self.reader


@dataclass
class Corpus:
    name: str
    root: Path
    utterances: list[Utterance]  # a dialogue's rows are adjacent and in spoken order
    tasks: dict[str, LabelSet]  # the main task comes first
    features: dict[str, list[Path]] = field(default_factory=dict)  # by modality: files to add up
    protocol: Protocol = field(default_factory=Protocol)  # recorded with each result
    caveats: list[str] = field(default_factory=list)  # sentences shown beside every score
    notes: list[str] = field(default_factory=list)  # what the reader skipped or found amiss
    people: Columns = field(default_factory=dict)  # further columns that name people
    sessions: Columns = field(default_factory=dict)  # and those that name meetings or families
    fitted: list[str] = field(default_factory=list)  # modalities of `features` that learnt on train
    soft: list[str] = field(default_factory=list)  # the tasks that train on their `ratings`
    ties: list[Tie] = field(default_factory=list, repr=False)  # found once the reader is done
    unsaved: Draw | None = field(default=None, repr=False)

    def has(self, modality: str) -> bool:
        return modality in self.features or any(getattr(u, modality) for u in self.utterances)

    def contexts(self) -> dict[str, str]:
        """Each utterance's dialogue, by id. One that spans splits is cut, lest context leak."""
        splits = defaultdict(set)
        for u in self.utterances:
            splits[u.dialogue].add(u.split)
        return {
            u.id: u.dialogue if len(splits[u.dialogue]) == 1 else f"{u.dialogue} ({u.split})"
            for u in self.utterances
        }


def by_dialogue(rows: Sequence[Utterance]) -> list[Utterance]:
    first: dict[str, int] = {}
    return sorted(rows, key=lambda row: first.setdefault(row.dialogue, len(first)))
