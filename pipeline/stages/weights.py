"""Fetch pretrained weights, before any job that may have no network needs them."""

import re
from pathlib import Path

from affectflow.pipeline.cache.contents import Contents, changed_during_run
from affectflow.pipeline.errors import WeightsError
from affectflow.pipeline.extractors.card import Weights
from affectflow.pipeline.extractors.weights import locate, named_weights
from affectflow.pipeline.files import card_hash
from affectflow.pipeline.settings.project import ChosenExtractor
from affectflow.pipeline.stages.job import Job, Spec
from affectflow.pipeline.stages.planner import CorpusPlanner

LEAKED = re.compile(r"tae898/emoberta", re.IGNORECASE)


class Fetch(Spec):
    """The output is the `Weights` with their revision or hash filled in."""

    rule: str = "weights"
    weights: Weights
    content: str | None  # of local ones

    suffix = ".json"

    def run(self, job: Job) -> None:
        found = locate(self.weights)
        pin = {"hash": card_hash(found)} if self.content else {"revision": found.name}
        if self.content and Contents(remember=False).of(found) != self.content:
            raise changed_during_run(found)
        self.weights.replace(**pin).write(job.output)


def plan(p: CorpusPlanner, extractor: ChosenExtractor) -> str | None:
    name, setting = extractor.settings.weights, f"`extractors.{extractor.name}.weights`"
    if not name:
        return None
    if LEAKED.match(name) and p.corpus.protocol.reader in ("meld", "iemocap"):
        raise WeightsError(
            f"{name} was trained on this corpus's test dialogues, so its scores would mean "
            f"nothing. Unset {setting} to fine-tune RoBERTa on train."
        )
    weights = named_weights(name, extractor.settings.revision, setting)
    content = p.planner.contents.of(Path(weights.path)) if weights.path else None
    job = p.add(Fetch(weights=weights, content=content), extractor.name, f"fetching {name}")
    return str(job.output)
