"""What a model says about one utterance."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Answer:
    """One task's result. The probabilities are calibrated on the dev split."""

    labels: tuple[str, ...]  # one, or any number where the task is multi-label
    confidence: float | None  # the label's probability, or that of the least certain yes or no
    probabilities: dict[str, float]
    value: float | None = None  # a continuous task has this and `error` in place of those two
    error: float | None = None  # how far the values were off on dev, on average

    @property
    def label(self) -> str:
        """As a table holds it: `a|b` for several."""
        return "|".join(self.labels)


@dataclass(frozen=True)
class Prediction:
    id: str
    dialogue: str
    speaker: str
    text: str
    recording: str | None
    start: float | None  # seconds
    end: float | None
    answers: dict[str, Answer]  # by task, the main one first
    used: tuple[str, ...]  # modalities; with none, the answers are the class frequencies of train
    missing: dict[str, str]  # why each of the model's other modalities is absent
    notes: tuple[str, ...]  # such as "audio: cut at the length cap"

    @property
    def label(self) -> str:
        """The main task's label."""
        return next(iter(self.answers.values())).label


def remarks(predictions: Sequence[Prediction]) -> list[str]:
    """What the utterances lack, a sentence for each cause."""
    counts: Counter[str] = Counter()
    first: dict[str, str] = {}
    for p in predictions:
        found = [f"labelled without {modality}: {why}" for modality, why in p.missing.items()]
        found += p.notes
        if not p.used:
            found.append("nothing to go on, so given the class frequencies of train")
        for remark in found:
            counts[remark] += 1
            first.setdefault(remark, p.id)
    return [
        f"{count:,} of {len(predictions):,} utterances: {remark} (first: {first[remark]})."
        for remark, count in counts.items()
    ]
