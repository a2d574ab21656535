"""The models that exist, and how each is trained."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from affectflow.models.section import Section
from affectflow.models.settings import (
    DeltaSettings,
    DialogueRnnSettings,
    LinearSettings,
    OdpfaSettings,
)
from affectflow.pipeline.settings.extractors import Modality

Beta = Annotated[float, Field(ge=0, lt=1)]


class Training(Section):
    """What the trainer reads. It is the same for every model."""

    epochs: PositiveInt = 60
    patience: NonNegativeInt = 5  # 0 never stops early
    min_steps: NonNegativeInt = 300
    batch_size: PositiveInt = 32
    lr: PositiveFloat = 1e-3
    betas: tuple[Beta, Beta] = (0.9, 0.999)
    weight_decay: NonNegativeFloat = 0.0
    clip: NonNegativeFloat = 1.0  # 0 does not clip
    schedule: Literal["constant", "plateau", "decay"] = "constant"
    select: Literal["weighted_f1", "accuracy", "macro_f1", "mean_recall"] = "weighted_f1"
    combine: Literal["mean", "product"] = "mean"
    class_weights: Literal["none", "balanced"] = "none"


class ModelSettings(Training):
    text: str = "roberta"
    audio: str = "opensmile"
    video: str = "visextnet"
    modalities: list[Modality] | None = Field(None, min_length=1)
    tasks: list[str] | None = Field(None, min_length=1)

    code: ClassVar[str]  # "module:Class"
    default_tasks: ClassVar[int] = 1  # how many of the corpus's tasks it takes unless told

    @property
    def implementation(self) -> str:
        return self.code

    def training(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=set(Training.model_fields))

    def architecture(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=set(ModelSettings.model_fields))


class Odpfa(ModelSettings, OdpfaSettings):
    code = "affectflow.models.odpfa:ODPFA"


DELTA_TRAINING = {
    "paper": {"epochs": 100, "patience": 8, "select": "weighted_f1", "combine": "mean"},
    "released": {"epochs": 150, "patience": 0, "select": "mean_recall", "combine": "product"},
}


class Delta(ModelSettings, DeltaSettings):
    code = "affectflow.models.delta:DELTA"
    default_tasks = 2

    @model_validator(mode="before")
    @classmethod
    def _train_as_the_preset_does(cls, values: dict[str, Any]) -> dict[str, Any]:
        preset = DELTA_TRAINING.get(str(values.get("preset")).lower(), DELTA_TRAINING["paper"])
        return values | {key: value for key, value in preset.items() if values.get(key) is None}


class DialogueRnn(ModelSettings, DialogueRnnSettings):
    code = "affectflow.models.baselines.dialoguernn:DialogueRNNBaseline"


class Linear(ModelSettings, LinearSettings):
    code = "affectflow.models.baselines.linear:Linear"


class CustomModel(ModelSettings):
    source: str = Field(alias="class")  # "file.py:Class" or "module:Class"
    options: dict[str, Any] = Field(default_factory=dict)

    @property
    def implementation(self) -> str:
        return self.source

    def architecture(self) -> dict[str, Any]:
        return self.options


MODELS: dict[str, type[ModelSettings]] = {
    "odpfa": Odpfa,
    "delta": Delta,
    "dialoguernn": DialogueRnn,
    "linear": Linear,
}
