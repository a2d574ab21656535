"""The one settings file that repeats a result, whatever a project's own settings are."""

import shlex
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from affectflow.models import MODELS
from affectflow.models.settings import MODALITIES
from affectflow.pipeline.corpora.corpus import Protocol
from affectflow.pipeline.extractors import EXTRACTORS
from affectflow.pipeline.extractors.card import ExtractorCard
from affectflow.pipeline.files import Record, write_text
from affectflow.pipeline.settings.layers import merge
from affectflow.pipeline.settings.printout import block
from affectflow.pipeline.settings.project import ChosenExtractor, ChosenModel, Settings
from affectflow.pipeline.training.card import ModelCard

SETTINGS = "settings.yaml"  # in a result's folder
PLAIN = {"size", "seeds", "folds", "language", "causal", "max_unreadable", "shard_size"}


def command(corpus: str, model: str) -> str:
    stem = f"results/{corpus}_{model}"
    words = [
        "affectflow",
        "run",
        "--cores",
        "8",
        f"{stem}.json",
        "--configfile",
        f"{stem}/{SETTINGS}",
    ]
    return shlex.join(words)


class Handover(Record):
    corpus: str
    model: str
    extractors: dict[str, str]  # their names, by role
    precision: str
    section: dict[str, Any]  # what goes under the corpus's name

    @classmethod
    def of(
        cls,
        settings: Settings,
        corpus: str,
        model: str,
        tasks: Sequence[str],
        extractors: dict[str, str],
        precision: str,
    ) -> Self:
        used: dict[str, list[str]] = {}
        for role, name in extractors.items():
            used.setdefault(role.partition("-")[0], []).append(name)
        values = spelt_out(settings.model(model), MODELS) | {"tasks": list(tasks)}
        values = {key: value for key, value in values.items() if key not in MODALITIES}
        values |= {modality: x if len(x) > 1 else x[0] for modality, x in used.items()}
        section = settings.corpus.model_dump(mode="json", by_alias=True)
        section |= settings.model_dump(mode="json", include=PLAIN | used.keys())
        section |= {"modalities": list(used), "models": {model: values}}
        section["extractors"] = {
            name: spelt_out(settings.extractor(name), EXTRACTORS) for name in extractors.values()
        }
        return cls(
            corpus=corpus, model=model, extractors=extractors, precision=precision, section=section
        )

    def save(self, path: Path, card: ModelCard, protocol: Protocol) -> None:
        """Weights from the Hub are held to the revision that `card` was trained with."""
        pinned = {}
        for role, made in card.extractors.items():
            weights = made.weights if isinstance(made, ExtractorCard) else None
            if revision := weights and (weights.finetuned_from or weights).revision:
                pinned[self.extractors[role]] = {"revision": revision}
        section = merge(self.section, {"extractors": pinned})
        about = textwrap.wrap(" ".join(self.needs(card, protocol)), 98)
        header = [
            "This command repeats the result:",
            f"  {command(self.corpus, self.model)}",
            *about,
        ]
        values = {"precision": self.precision, "corpora": {self.corpus: section}}
        comment = "".join(f"# {' '.join(line.splitlines())}\n" for line in header)
        write_text(path, comment + "".join(block(values)))

    def needs(self, card: ModelCard, protocol: Protocol) -> Iterator[str]:
        yield f"It needs the corpus in {self.section['path'] or f'raw/{self.corpus}'}."
        if protocol.drawn:
            yield f"Its split was drawn, so copy splits/{self.corpus}.csv too."
        cards = (card, *card.extractors.values())
        if copies := [copy for x in cards if (copy := getattr(x, "code_copy", None))]:
            yield f"The code that `class` names is kept beside this file, in {', '.join(copies)}."
        versions = ", ".join(f"{name} {version}" for name, version in card.versions.items())
        yield f"It ran on {card.device}, with {versions}."


def spelt_out(chosen: ChosenModel | ChosenExtractor, built_in: dict[str, str]) -> dict[str, Any]:
    """Every setting, over the built-in class itself."""
    values = chosen.settings.model_dump(mode="json", by_alias=True)
    base = next((name for name, code in built_in.items() if code == chosen.code), chosen.name)
    return values if base == chosen.name or "class" in values else {"base": base, **values}
