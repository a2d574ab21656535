"""Architecture and loss settings of the built-in models. Nothing here imports torch."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from affectflow.models.section import Section

Dropout = Annotated[float, Field(ge=0, lt=1)]


def _check_heads(width: int, heads: int) -> None:
    if width % heads:
        raise ValueError(f"width ({width}) must be a multiple of heads ({heads})")


class LinearSettings(Section):
    """Logistic regression has no architecture to set."""


class DialogueRnnSettings(Section):
    width: PositiveInt = 256
    dropout: Dropout = 0.1
    bidirectional: bool = True


class OdpfaSettings(Section):
    width: PositiveInt = 256
    heads: PositiveInt = 4
    feedforward: PositiveInt = 1024
    layers: PositiveInt = 2
    hidden: PositiveInt = 512  # of the classifier
    dropout: Dropout = 0.0
    media_dropout: Dropout = 0.0  # of the audio and video features themselves
    bidirectional: bool = True
    text_rnn: bool = False
    positions: bool = False
    reduction: PositiveInt = 512  # audio: linear, ReLU and dropout ahead of the linear to `width`
    detach_targets: bool = True
    projection: bool = True  # False feeds the Transformers s in place of h: the paper's "w/o Pro"
    dis: NonNegativeFloat = 0.01
    rec: NonNegativeFloat = 0.003
    pa: NonNegativeFloat = 0.003
    cross: NonNegativeFloat = 0.003

    @model_validator(mode="after")
    def _check_odpfa(self) -> Self:
        _check_heads(self.width, self.heads)
        return self


class DfdSettings(Section):
    enabled: bool = True
    triplet: Literal["all", "mean"] | None = None
    weight: NonNegativeFloat = 0.3
    orth: NonNegativeFloat = 0.1
    rec: NonNegativeFloat = 0.01
    cyc: NonNegativeFloat = 0.01
    tri: NonNegativeFloat = 0.1
    margin: NonNegativeFloat = 0.2


class IgaSettings(Section):
    enabled: bool = True
    low: Annotated[float, Field(ge=0, le=1)] = 0.9  # gradient weights are clipped to [low, high]
    high: Annotated[float, Field(ge=1)] = 1.1
    probe: NonNegativeFloat = 0.1  # weight of the probes' loss


class MdwSettings(Section):
    enabled: bool = True
    gate: Literal["softmax", "sigmoid_ln"] | None = None


class HtbiSettings(Section):
    enabled: bool = True
    layers: PositiveInt | None = None
    tokens: PositiveInt | None = None
    skip: bool | None = None
    heads: PositiveInt = 2


PRESETS: dict[str, dict[str, dict[str, object]]] = {
    "paper": {
        "dfd": {"triplet": "all"},
        "mdw": {"gate": "softmax"},
        "htbi": {"layers": 4, "tokens": 16, "skip": False},
    },
    "released": {
        "dfd": {"triplet": "mean"},
        "mdw": {"gate": "sigmoid_ln"},
        "htbi": {"layers": 2, "tokens": 4, "skip": True},
    },
}


class DeltaSettings(Section):
    """A field left at None takes the preset's value."""

    preset: Literal["paper", "released"] = "paper"
    init: Literal["neutral", "kaiming"] | None = None
    width: PositiveInt = 128
    filters: PositiveInt = 128  # of each of TextCNN's convolutions
    hidden: PositiveInt = 128  # of the heads
    dropout: Dropout = 0.3  # in HTBI and the heads
    text_dropout: Dropout = 0.5
    dfd: DfdSettings = Field(default_factory=DfdSettings)
    iga: IgaSettings = Field(default_factory=IgaSettings)
    mdw: MdwSettings = Field(default_factory=MdwSettings)
    htbi: HtbiSettings = Field(default_factory=HtbiSettings)

    @model_validator(mode="after")
    def _fill_from_preset(self) -> Self:
        self.init = self.init or ("neutral" if self.preset == "paper" else "kaiming")
        for name, values in PRESETS[self.preset].items():
            section = getattr(self, name)
            unset = {key: value for key, value in values.items() if getattr(section, key) is None}
            setattr(self, name, section.model_copy(update=unset))
        _check_heads(self.width, self.htbi.heads)
        return self
