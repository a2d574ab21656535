"""Which utterances lack a modality, and why.

A few bad files are masked. Many mean a wrong folder or a broken copy, and stop the run.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from affectflow.models.settings import MODALITIES, Modality
from affectflow.pipeline.errors import CorpusError
from affectflow.pipeline.files import Record
from affectflow.pipeline.items import Missing

UNEVEN = 0.1  # by which the share of a split that lacks a modality may pass that of train


@dataclass(slots=True)
class Masked:
    """An utterance without features."""

    id: str
    reason: str
    unreadable: bool  # its file is at fault, unlike a clip without a face
    file: str | None


class Cause(Record):
    """One reason why utterances of a split lack a modality."""

    reason: str
    split: str  # empty in cross-validation
    count: int
    first: list[str]  # ids


class Listing(Record):
    """What the corpus says of one modality."""

    modality: Modality
    files: dict[str, str | None]  # by id, for every utterance
    seconds: dict[str, float]  # by id, where the table states a clip's length
    splits: dict[str, str] = {}  # by id. Empty in cross-validation, which tests on every row

    def masked(self, missing: Mapping[str, Missing], limit: float) -> list[Masked]:
        """Stops the run if more than the share `limit` of the files is unreadable."""
        found = [
            Masked(id_, why.reason, why.fault, file)
            for id_, file in self.files.items()
            if (why := missing.get(id_))
        ]
        faults = {row.id: f"{row.file}: {row.reason}" for row in found if row.unreadable}
        named = [id_ for id_, file in self.files.items() if file] or self.files
        check_share(self.modality, {i: self.splits.get(i, "") for i in named}, faults, limit)
        return found

    def causes(self, masked: list[Masked]) -> list[Cause]:
        ids: dict[tuple[str, str], list[str]] = {}
        for row in masked:
            reason = "its file cannot be read" if row.unreadable else row.reason
            ids.setdefault((reason, self.splits.get(row.id, "")), []).append(row.id)
        return [
            Cause(reason=reason, split=split, count=len(found), first=found[:5])
            for (reason, split), found in sorted(ids.items())
        ]

    def caveats(self, masked: list[Masked], scored: Sequence[str]) -> list[str]:
        """On files that cannot be read, and on a scored split that lacks far more than train."""
        sizes, found = Counter(self.splits.get(id_, "") for id_ in self.files), []

        def among(counts: Counter[str], splits: Iterable[str]) -> str:
            parts = (f"{counts[s]:,} of the {sizes[s]:,} {s}".strip() for s in splits if counts[s])
            return " and ".join(parts)

        faults = Counter(self.splits.get(row.id, "") for row in masked if row.unreadable)
        if text := among(faults, ["", "train", *scored]):
            found.append(f"The {self.modality} of {text} utterances cannot be read.")
        lacks = Counter(self.splits.get(row.id, "") for row in masked if not row.unreadable)
        usual = lacks["train"] / (sizes["train"] or 1)
        if text := among(lacks, (s for s in scored if lacks[s] > (usual + UNEVEN) * sizes[s] + 1)):
            found.append(
                f"{text} utterances have no {self.modality}, against {usual:.0%} in train."
            )
        return found


def check_share(
    modality: str, files: Mapping[str, str], faults: Mapping[str, str], limit: float
) -> None:
    """`files` gives each one's split, and `faults` the reason for each that cannot be read.

    The limit holds for all, and for each split. There, one file is never too many.
    """
    sizes = Counter(files.values())
    by_split = [(s, [name for name in faults if files.get(name) == s], sizes[s]) for s in sizes]
    for split, bad, size in [("", list(faults), len(files)), *by_split]:
        if len(bad) > max(limit * size, bool(split)):
            first, where = min(bad), f" of the {split} split" * bool(split)
            whole = len(faults) == len(files)
            others = "text" if whole else ",".join(m for m in MODALITIES if m != modality)
            raise CorpusError(
                f"{len(bad):,} of the {size:,} {modality} files{where} cannot be read (first: "
                f"{first}: {faults[first]}). Put the media at that path, run without it "
                f"(`--config 'modalities=[{others}]'`), or raise `max_unreadable` above {limit:g}."
            )


def describe_masked(modality: str, masked: list[Masked]) -> str:
    """The reasons with their counts, then the first unreadable files."""
    reasons = Counter("unreadable" if row.unreadable else row.reason for row in masked)
    lines = [f"{modality}: masked " + ", ".join(f"{n:,} ({why})" for why, n in reasons.items())]
    lines += [f"  {row.file or row.id}: {row.reason}" for row in masked if row.unreadable][:10]
    return "\n".join(lines)
