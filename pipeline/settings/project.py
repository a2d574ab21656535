"""A project's settings, as they apply to each corpus."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from affectflow.models.section import Section
from affectflow.pipeline.corpora.settings import CorpusSettings
from affectflow.pipeline.errors import SettingsError
from affectflow.pipeline.files import PACKAGE
from affectflow.pipeline.media.settings import AudioSettings, VideoSettings
from affectflow.pipeline.settings import layers
from affectflow.pipeline.settings.checks import nearest, validate
from affectflow.pipeline.settings.extractors import (
    EXTRACTORS,
    CustomExtractorSettings,
    ExtractorSettings,
    Modality,
)
from affectflow.pipeline.settings.models import MODELS, CustomModel, ModelSettings
from affectflow.pipeline.settings.studies import StudySettings

DEFAULTS = PACKAGE / "config/config.yaml"
STUDIES = PACKAGE / "config/studies.yaml"
LOCAL = Path("config/config.yaml")
NAME = r"[A-Za-z0-9][A-Za-z0-9-]*"  # of a model or an extractor
WHOLE_PROJECT = {"device", "precision"}


class Settings(Section):
    size: Literal["full", "small"]
    seeds: list[NonNegativeInt] = Field(min_length=1)
    folds: NonNegativeInt
    device: Literal["auto", "cpu", "cuda"]
    precision: Literal["auto", "bf16", "fp32"]
    language: str = Field(pattern=r"^[A-Za-z-]+$")
    modalities: list[Modality] = Field(min_length=1)
    max_unreadable: float = Field(ge=0, le=1)
    shard_size: PositiveInt
    audio: AudioSettings
    video: VideoSettings
    extractors: dict[str, dict[str, Any]]
    models: dict[str, dict[str, Any]]
    studies: StudySettings

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("each seed may be given once")
        return seeds

    @field_validator("folds")
    @classmethod
    def _enough(cls, folds: int) -> int:
        if folds in (1, 2):
            raise ValueError("use 0 for the corpus's own split, or 3 or more")
        return folds

    @field_validator("language")
    @classmethod
    def _primary(cls, language: str) -> str:
        code = language.lower().partition("-")[0]
        return {"english": "en", "chinese": "zh", "mandarin": "zh"}.get(code, code)

    def extractor(self, name: str) -> ExtractorSettings:
        root, values = inherit("extractors", self.extractors, name, EXTRACTORS)
        kind = CustomExtractorSettings if "class" in values else EXTRACTORS[root]
        settings = validate(kind, values, f"extractors.{name}")
        settings.fill_defaults(self.size, self.language)
        return settings

    def names_weights(self, name: str) -> bool:
        """Whether the user chose this extractor's weights or code, rather than `language`."""
        values = inherit("extractors", self.extractors, name, EXTRACTORS)[1]
        return bool(values.get("weights") or values.get("class"))

    def model(self, name: str) -> ModelSettings:
        root, values = inherit("models", self.studies.with_variant(self.models, name), name, MODELS)
        kind = CustomModel if "class" in values else MODELS[root]
        return validate(kind, values, f"models.{name}")

    def check_variants(self) -> None:
        reads = {name: self.extractor(name).input for name in self.extractors}
        for name in self.models:
            model = self.model(name)
            for modality in ("text", "audio", "video"):
                if reads.get(chosen := getattr(model, modality)) != modality:
                    fitting = [other for other in reads if reads[other] == modality]
                    raise SettingsError(
                        f"`models.{name}.{modality}` is `{chosen}`, which is not an extractor of "
                        f"{modality}. {nearest(chosen, fitting)}"
                    )


def inherit(
    section: str, table: dict[str, dict[str, Any]], name: str, built_in: Iterable[str]
) -> tuple[str, dict[str, Any]]:
    """A variant's values over those of its `base`, and the name at the root of that chain."""
    chain: list[str] = []
    link: Any = name
    while link is not None:
        if not isinstance(link, str) or link not in table:
            raise SettingsError(f"`{section}` has no `{link}`. {nearest(str(link), table)}")
        if link in chain:
            raise SettingsError(f"`{section}.{link}` is its own `base`. Name another.")
        if not re.fullmatch(NAME, link):
            raise SettingsError(f"`{section}.{link}`: a name has letters, digits and `-` only.")
        chain.append(link)
        link = table[link].get("base")
    values = layers.merge(*(table[link] for link in reversed(chain)))
    values.pop("base", None)
    if "class" not in values and chain[-1] not in built_in:
        raise SettingsError(
            f"`{section}.{chain[-1]}` is not built in, so it needs a `base` or a `class`. "
            + nearest(chain[-1], built_in)
        )
    return chain[-1], values


class Project:
    """The defaults, then the folder's config/config.yaml, then files and values that were given.

    Within each of those, a corpus's own section wins over the top level.
    """

    def __init__(self, files: Iterable[Path] = (), values: dict[str, Any] | None = None) -> None:
        local = [LOCAL] if LOCAL.exists() and not LOCAL.samefile(DEFAULTS) else []
        given = [*map(layers.read, [*local, *files]), layers.tidy(values or {})]
        self.layers = [layers.read(STUDIES), layers.read(DEFAULTS), *given]
        self.of = cache(self._of)
        self.top = self.of(None)[0]
        self.top.check_variants()
        for name in {name for layer in given for name in layer.get("corpora", {})}:
            self.of(name)[0].check_variants()

    def _of(self, corpus: str | None) -> tuple[Settings, CorpusSettings]:
        stack = []
        for layer in self.layers:
            sections = layer.get("corpora", {})
            if not isinstance(sections, dict) or not all(
                isinstance(section, dict) for section in sections.values()
            ):
                raise SettingsError("`corpora` holds a section per corpus: `meld: {path: …}`.")
            own = sections.get(corpus, {})
            if misplaced := WHOLE_PROJECT & set(own):
                raise SettingsError(f"`{min(misplaced)}` is set at the top level, not per corpus.")
            known = [*Settings.model_fields, *CorpusSettings.model_fields]
            for where, keys, valid in (
                ("", layer, [*Settings.model_fields, "corpora"]),
                (f"corpora.{corpus}.", own, known),
            ):
                for key in sorted(set(keys) - set(valid)):
                    raise SettingsError(f"`{where}{key}` is not a setting. {nearest(key, valid)}")
            stack += [layer, own]
        values = layers.merge(*stack)
        general = {key: values[key] for key in Settings.model_fields}
        reading = {key: values[key] for key in CorpusSettings.model_fields if key in values}
        return validate(Settings, general), validate(CorpusSettings, reading, f"corpora.{corpus}")
