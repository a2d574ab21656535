"""The extractors that exist, their settings and their default weights."""

from typing import Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from affectflow.models.section import Section

Modality = Literal["text", "audio", "video"]

TRANSFORMERS = (
    "transformers.modeling_layers",
    "transformers.modeling_utils",
    "transformers.generation.utils",
)
TEXT = (*TRANSFORMERS, "transformers.models.auto.tokenization_auto")


class ExtractorSettings(Section):
    weights: str | None = None  # None follows `size` and `language`
    revision: str | None = None

    code: ClassVar[str]  # "module:Class"
    reads: ClassVar[Modality]
    imports: ClassVar[tuple[str, ...]] = ("torch",)  # slow ones, which a run's jobs share
    uses_gpu: ClassVar[bool] = True
    follows_precision: ClassVar[bool] = True

    @property
    def implementation(self) -> str:
        return self.code

    @property
    def input(self) -> Modality:
        return self.reads

    def fill_defaults(self, size: str, language: str) -> None:
        """Settle what was left to follow `size` and `language`."""


class OpensmileSettings(ExtractorSettings):
    feature_set: Literal["ComParE_2016", "eGeMAPSv02", "GeMAPSv01b", "emobase"] = "ComParE_2016"

    code = "affectflow.pipeline.extractors.opensmile:OpenSmile"
    reads = "audio"
    imports = ("opensmile",)
    uses_gpu = follows_precision = False


class Wav2vec2Settings(ExtractorSettings):
    layer: NonNegativeInt | None = None  # None is the middle one

    code = "affectflow.pipeline.extractors.wav2vec2:Wav2Vec2"
    imports = (*TRANSFORMERS, "transformers.models.auto.feature_extraction_auto")
    reads = "audio"

    def fill_defaults(self, size: str, language: str) -> None:
        full = {"en": "facebook/wav2vec2-base", "zh": "TencentGameMate/chinese-wav2vec2-base"}
        default = full.get(language, "facebook/wav2vec2-xls-r-300m")
        self.weights = self.weights or (
            default if size == "full" else "facebook/wav2vec2-base-960h"
        )


class VisextnetSettings(ExtractorSettings):
    architecture: str | None = None  # timm's name for the network in a bare checkpoint file
    face_size: int | None = Field(160, ge=32, le=1024)
    faces: Literal["all", "largest"] = "all"
    min_face: int = Field(40, ge=12)

    code = "affectflow.pipeline.extractors.visextnet:VisExtNet"
    imports = ("timm",)
    reads = "video"

    def fill_defaults(self, size: str, language: str) -> None:
        self.weights = self.weights or "timm/resnet50.a1_in1k"


class FaceSettings(ExtractorSettings):
    """The detector that runs ahead of VisExtNet, which hands it these settings."""

    min_face: int

    code = "affectflow.pipeline.extractors.faces:FaceFinder"
    imports = ("torchvision",)
    reads = "video"
    follows_precision = False


class SwinSettings(ExtractorSettings):
    code = "affectflow.pipeline.extractors.swin:VideoSwin"
    imports = ("torchvision",)
    reads = "video"

    def fill_defaults(self, size: str, language: str) -> None:
        small = "timm/swin_tiny_patch4_window7_224.ms_in1k"
        self.weights = self.weights or ("torchvision/swin3d_t" if size == "full" else small)


class BertSettings(ExtractorSettings):
    code = "affectflow.pipeline.extractors.bert:Bert"
    imports = TEXT
    reads = "text"

    def fill_defaults(self, size: str, language: str) -> None:
        edition = {"en": "uncased", "zh": "chinese"}.get(language, "multilingual-cased")
        self.weights = self.weights or f"google-bert/bert-base-{edition}"


class RobertaSettings(ExtractorSettings):
    context: Literal["dialogue", "window"] = "dialogue"
    sides: Literal["both", "past", "future", "none"] = "both"
    epochs: NonNegativeInt = 5
    lr: NonNegativeFloat = 0.0  # 0 follows `size`
    head_lr: PositiveFloat = 5e-4
    warmup: float = Field(0.08, ge=0, lt=1)
    weight_decay: NonNegativeFloat = 0.01
    batch_tokens: PositiveInt = 768
    train_embeddings: bool = False
    seed: NonNegativeInt = 0

    code = "affectflow.pipeline.extractors.roberta:Roberta"
    imports = TEXT
    reads = "text"

    def fill_defaults(self, size: str, language: str) -> None:
        family = "roberta" if language == "en" else "xlm-roberta"
        self.weights = (
            self.weights or f"FacebookAI/{family}-{'large' if size == 'full' else 'base'}"
        )
        self.lr = self.lr or (1.5e-5 if size == "full" else 3e-5)


class CustomExtractorSettings(ExtractorSettings):
    source: str = Field(alias="class")  # "file.py:Class" or "module:Class"
    modality: Modality
    options: dict[str, Any] = Field(default_factory=dict)

    @property
    def implementation(self) -> str:
        return self.source

    @property
    def input(self) -> Modality:
        return self.modality


EXTRACTORS: dict[str, type[ExtractorSettings]] = {
    "opensmile": OpensmileSettings,
    "wav2vec2": Wav2vec2Settings,
    "visextnet": VisextnetSettings,
    "swin": SwinSettings,
    "roberta": RobertaSettings,
    "bert": BertSettings,
}


def restore(code: str, values: dict[str, Any]) -> Any:
    """What an extractor gets as `settings`. A user's own class gets its `options`."""
    kinds: list[type[ExtractorSettings]] = [*EXTRACTORS.values(), FaceSettings]
    for kind in kinds:
        if kind.code == code:
            return kind.model_validate(values)
    return values["options"]
