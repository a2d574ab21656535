"""A project's settings, as they apply to each corpus."""

import difflib
import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    SerializeAsAny,
    field_validator,
)

from affectflow.models import MODELS
from affectflow.models.settings import MODALITIES, Modality, ModelSettings, Section
from affectflow.pipeline.classes import NamedClass, built_in, named_class
from affectflow.pipeline.compute.machine import tell
from affectflow.pipeline.corpora import copy_of, reader_settings
from affectflow.pipeline.corpora.reader import CorpusSettings
from affectflow.pipeline.corpora.readers import READERS
from affectflow.pipeline.errors import SettingsError
from affectflow.pipeline.extractors import EXTRACTORS
from affectflow.pipeline.extractors.settings import ExtractorSettings, FaceSettings
from affectflow.pipeline.files import PACKAGE
from affectflow.pipeline.media.settings import AudioSettings, VideoSettings
from affectflow.pipeline.settings import layers
from affectflow.pipeline.settings.checks import nearest, validate
from affectflow.pipeline.settings.studies import StudySettings, check_models

DEFAULTS = PACKAGE / "config/config.yaml"
STUDIES = PACKAGE / "config/studies.yaml"
LOCAL = [Path("config/config.yaml"), Path("config/config.yml")]
MISPLACED = [Path("config.yaml"), Path("config.yml"), Path("config/studies.yaml")]
NAME = r"[A-Za-z0-9][A-Za-z0-9-]*"  # of a model or an extractor
WHOLE_PROJECT = {"device", "precision", "tensorboard", "corpora"}
RECIPES = {
    "odpfa-paper",
    "delta-paper",
    "roberta-window",
    "visextnet-101",
}  # these take only their base's class


def as_json(options: dict[str, Any]) -> dict[str, Any]:
    """As a job and a stored card will hold them. A date becomes text, and infinity is refused."""
    return json.loads(json.dumps(options, default=str, allow_nan=False))


Options = Annotated[dict[str, Any], AfterValidator(as_json)]


class UserModelSettings(ModelSettings):
    code: str = Field(alias="class")  # "file.py:Class" or "module:Class"
    options: Options = {}

    def architecture(self) -> dict[str, Any]:
        return self.options


class UserExtractorSettings(FaceSettings):
    modality: Modality
    code: str = Field(alias="class")
    options: Options = {}

    def without_effect(self) -> Iterator[tuple[str, str]]:
        yield from super().without_effect()
        if self.changed("min_face") and not named_class(self.code).declares("needs_faces", False):
            yield "min_face", f"{self.code} is given no faces. Write `needs_faces = True` in it"


class ChosenModel(NamedTuple):
    """What a name under `models` comes to."""

    name: str
    code: str
    settings: ModelSettings

    def named_class(self) -> NamedClass:
        return named_class(self.code, getattr(self.settings, "options", None))


class ChosenExtractor(NamedTuple):
    name: str
    code: str
    settings: ExtractorSettings
    default_weights: bool  # `language` chose them, and the user did not

    def named_class(self) -> NamedClass:
        return named_class(self.code, getattr(self.settings, "options", None))


class Settings(Section):
    """As they apply to one corpus. config/config.yaml has the defaults of the plain values."""

    size: Literal["full", "small"]
    seeds: list[NonNegativeInt] = Field(min_length=1)
    folds: NonNegativeInt
    device: Literal["auto", "cpu", "cuda"]
    precision: Literal["auto", "bf16", "fp32"]
    language: str = Field(pattern=r"^[A-Za-z_-]+$")
    modalities: list[Modality] = Field(min_length=1)
    causal: bool
    tensorboard: bool
    max_unreadable: float = Field(ge=0, le=1)
    shard_size: PositiveInt
    audio: AudioSettings
    video: VideoSettings
    extractors: dict[str, dict[str, Any]]
    models: dict[str, dict[str, Any]]
    studies: StudySettings
    corpus: SerializeAsAny[CorpusSettings]  # the keys under `corpora.{name}` that its reader takes

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("each seed may be given once")
        return seeds

    @field_validator("folds", mode="before")
    @classmethod
    def _switched_off(cls, folds: object) -> object:
        return 0 if str(folds).lower() in ("false", "no", "off", "none") else folds

    @field_validator("folds")
    @classmethod
    def _enough(cls, folds: int) -> int:
        if folds in (1, 2):
            raise ValueError("use 0 for the corpus's own split, or 3 or more")
        return folds

    @field_validator("tensorboard")
    @classmethod
    def _installed(cls, wanted: bool) -> bool:
        if wanted and not find_spec("tensorboard"):
            raise ValueError("its package is missing. Run `pip install tensorboard`")
        return wanted

    @field_validator("language")
    @classmethod
    def _primary(cls, language: str) -> str:
        code = re.split("[-_]", language.lower())[0]
        return {"english": "en", "chinese": "zh", "mandarin": "zh"}.get(code, code)

    def extractor(self, name: str) -> ChosenExtractor:
        code, values = inherit("extractors", self.extractors, name, EXTRACTORS)
        kind = UserExtractorSettings if "class" in values else built_in(code).settings
        for key, value in values.items():
            if key != "options" and isinstance(value, dict) and value.keys() == {"full", "small"}:
                values[key] = value[self.size]
        if self.causal and "sides" in kind.model_fields:
            values.setdefault("sides", "past")
        settings = validate(kind, values, f"extractors.{name}")
        defaults = settings.defaults(self.size, self.language)
        unset = {key: value for key, value in defaults.items() if not getattr(settings, key)}
        settings = settings.model_copy(update=unset)
        for key, reason in settings.without_effect():
            raise SettingsError(f"`extractors.{name}.{key}` would have no effect: {reason}.")
        return ChosenExtractor(name, code, settings, "weights" in unset)

    def model(self, name: str) -> ChosenModel:
        models = self.studies.with_rival(self.models, name, lambda x: self.model(x).settings)
        code, values = inherit("models", models, name, MODELS)
        kind = UserModelSettings if "class" in values else built_in(code).settings
        if self.causal:
            values = dict.fromkeys(kind.looking_ahead, False) | values
        settings = validate(kind, values, f"models.{name}")
        for modality in MODALITIES:
            self._check_extractors(settings.extractors(modality), modality, name)
        return ChosenModel(name, code, settings)

    def _check_extractors(self, chosen: list[str], modality: Modality, model: str) -> None:
        def fits(name: str) -> bool:
            return name in self.extractors and self.extractor(name).settings.modality == modality

        where = f"`models.{model}.{modality}`"
        if not chosen:
            raise SettingsError(f"{where} is empty. To do without {modality}, set `modalities`.")
        for name in chosen:
            if not fits(name):
                raise SettingsError(
                    f"{where} {'has' if chosen[1:] else 'is'} `{name}`, which is not an extractor "
                    f"of {modality}. {nearest(name, filter(fits, self.extractors))}"
                )
            if chosen.count(name) > 1:
                raise SettingsError(f"{where} has `{name}` twice. Give it once.")


def inherit(
    section: str, table: dict[str, dict[str, Any]], name: str, classes: dict[str, str]
) -> tuple[str, dict[str, Any]]:
    """A variant's class, and its values over those of its `base`."""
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
    own = chain[:-1] if RECIPES.intersection(chain[-2:-1]) and chain[-1] in classes else chain
    values = layers.merge(*(table[link] for link in reversed(own)))
    values.pop("base", None)
    if values.get("class") is None:
        values.pop("class", None)
    if "class" not in values and chain[-1] not in classes:
        raise SettingsError(
            f"`{section}.{chain[-1]}` is not built in, so it needs a `base` or a `class`. "
            + nearest(chain[-1], classes)
        )
    return values.get("class") or classes[chain[-1]], values


def settings_files(given: list[Path]) -> list[Path]:
    """The folder's own file, then those that were given."""
    seen = {path.resolve() for path in (DEFAULTS, STUDIES)}
    local = [path for path in LOCAL if path.exists() and path.resolve() not in seen]
    if len(local) > 1:
        raise SettingsError(f"Both {LOCAL[0]} and {LOCAL[1]} exist. Keep the settings in one.")
    seen |= {path.resolve() for path in given}
    for path in MISPLACED:
        if path.exists() and path.resolve() not in seen:
            tell(f"{path} is not read. Put settings in {LOCAL[0]}, or add `--configfile {path}`.")
    return [*local, *given]


def check_corpus_name(name: str, settings: CorpusSettings) -> None:
    """A section under another name than its corpus's would never be used."""
    folders = [path.name for path in Path("raw").glob("*") if path.is_dir()]
    if name in folders or name in READERS:
        return
    if settings.path or getattr(settings, "code", None):  # it needs no folder
        meant = [folder for folder in folders if folder.lower() == name.lower()]
    else:
        numbers = re.findall(r"\d+", name)  # study2 is no misspelling of study1
        known = {o.lower(): o for o in [*READERS, *folders] if re.findall(r"\d+", o) == numbers}
        meant = [known[near] for near in difflib.get_close_matches(name.lower(), known, 1, 0.8)]
        if not meant:
            tell(f"`corpora.{name}` applies to nothing: it has no `path`, and no raw/{name}.")
    if meant:
        raise SettingsError(
            f"There is no raw/{name}, and `corpora.{name}` would not apply to `{meant[0]}`. Write "
            f"`corpora.{meant[0]}`, or make that folder if it is another corpus."
        )


class Project:
    """The defaults, then the folder's config/config.yaml, then files and values that were given.

    Within each of those, a corpus's own section wins over the top level.
    """

    def __init__(self, files: Iterable[Path] = (), values: dict[str, Any] | None = None) -> None:
        given = [*map(layers.read, settings_files(list(files))), layers.tidy(values or {})]
        empty: dict[str, Any] = {"audio": {}, "video": {}}
        empty |= {"models": {n: {} for n in MODELS}, "extractors": {n: {} for n in EXTRACTORS}}
        self.defaults = layers.read(DEFAULTS)
        self.layers = [empty, layers.read(STUDIES), self.defaults, *given]
        self.of = cache(self._of)
        self.top = self.of("")
        for layer in given:  # a mistake stops the run, whether or not its targets need that part
            for corpus, section in {"": layer, **layer.get("corpora", {})}.items():
                self._check(corpus, section)

    def _check(self, corpus: str, section: dict[str, Any]) -> None:
        settings = self.of(corpus)
        if corpus:
            check_corpus_name(corpus, settings.corpus)
        for name in section.get("extractors", {}):
            settings.extractor(name)
        for name in section.get("models", {}):
            settings.model(name)
        if "studies" in section:
            corpora = [corpus] if corpus else ["", *self.corpora]
            models = {name for other in corpora for name in self.of(other).models}
            check_models(section["studies"] or {}, models)

    @property
    def corpora(self) -> list[str]:
        """Those that have a section of their own."""
        return sorted({name for layer in self.layers for name in layer.get("corpora", {})})

    def _of(self, corpus: str) -> Settings:
        general, stack = Settings.model_fields.keys() - {"corpus"}, []
        for layer in self.layers:
            sections = layer.get("corpora", {})
            if not isinstance(sections, dict) or not all(
                isinstance(section, dict) for section in sections.values()
            ):
                raise SettingsError("`corpora` holds a section per corpus: `meld: {path: …}`.")
            if misplaced := WHOLE_PROJECT & set(sections.get(corpus, {})):
                raise SettingsError(f"`{min(misplaced)}` is set at the top level, not per corpus.")
            if key := min(layer.keys() & CorpusSettings.model_fields, default=None):
                raise SettingsError(f"`{key}` is set per corpus, as `corpora.NAME.{key}`.")
            if key := min(layer.keys() - general - {"corpora"}, default=None):
                raise SettingsError(
                    f"`{key}` is not a setting. {nearest(key, [*general, 'corpora'])}"
                )
            stack += [layer, sections.get(corpus, {})]
        own = layers.merge(*stack)
        if corpus and (original := own.get("reader") or copy_of(corpus, own.get("path"))):
            inherited = self.defaults["corpora"].get(str(original).lower(), {})
            stack.insert(stack.index(self.defaults) + 1, inherited)
        values = layers.merge(*stack)
        reading = {key: values.pop(key) for key in values.keys() - general}
        reading.pop("corpora", None)
        kind = reader_settings(corpus, reading)
        known = [*general, *(field.alias or name for name, field in kind.model_fields.items())]
        if key := min(reading.keys() - known, default=None):
            raise SettingsError(
                f"`corpora.{corpus}.{key}` is not a setting of this corpus. {nearest(key, known)}"
            )
        return validate(Settings, values | {"corpus": validate(kind, reading, f"corpora.{corpus}")})
