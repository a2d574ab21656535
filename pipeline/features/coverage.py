"""Which utterances lack a modality, and why.

A few bad files are masked. Many mean a wrong folder or a broken copy, and stop the run.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from affectflow.models.settings import MODALITIES, Modality
from affectflow.pipeline.errors import CorpusError
from affectflow.pipeline.files import Record
from affectflow.pipeline.items import Missing


@dataclass(slots=True)
class Masked:
    """An utterance without features."""

    id: str
    reason: str
    unreadable: bool  # its file is at fault, unlike a clip without a face
    file: str | None


class Listing(Record):
    """What the corpus says of one modality."""

    modality: Modality
    files: dict[str, str | None]  # by id, for every utterance
    seconds: dict[str, float]  # by id, where the table states a clip's length

    def masked(self, missing: Mapping[str, Missing], limit: float) -> list[Masked]:
        """Stops the run if more than the share `limit` of the files is unreadable."""
        found = [
            Masked(id_, why.reason, why.fault, file)
            for id_, file in self.files.items()
            if (why := missing.get(id_))
        ]
        faults = {row.id: f"{row.file}: {row.reason}" for row in found if row.unreadable}
        named = sum(map(bool, self.files.values())) or len(self.files)
        check_share(self.modality, named, faults, limit)
        return found


def check_share(modality: str, files: int, faults: Mapping[str, str], limit: float) -> None:
    """`faults` gives the reason for each of the `files` that cannot be read."""
    if len(faults) > limit * files:
        first = min(faults)
        others = (
            "text" if len(faults) == files else ",".join(m for m in MODALITIES if m != modality)
        )
        raise CorpusError(
            f"{len(faults):,} of the {files:,} {modality} files cannot be read (first: {first}: "
            f"{faults[first]}). Put the media at that path, run without it "
            f"(`--config 'modalities=[{others}]'`), or raise `max_unreadable` above {limit:g}."
        )


def describe_masked(modality: str, masked: list[Masked]) -> str:
    """The reasons with their counts, then the first unreadable files."""
    reasons = Counter("unreadable" if row.unreadable else row.reason for row in masked)
    lines = [f"{modality}: masked " + ", ".join(f"{n:,} ({why})" for why, n in reasons.items())]
    lines += [f"  {row.file or row.id}: {row.reason}" for row in masked if row.unreadable][:10]
    return "\n".join(lines)
