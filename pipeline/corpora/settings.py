"""The settings under `corpora.{name}` that say how to read a corpus."""

from typing import Literal

from pydantic import ConfigDict, Field, field_validator

from affectflow.models.section import Section


class CorpusSettings(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # labels and headers can be numbers

    path: str | None = None  # a folder, an archive or a table; raw/{name} by default
    reader: str | None = None  # by default the reader of the corpus's name, or else `table`
    tasks: list[str] | None = Field(None, min_length=1)  # label columns, the main one first
    labels: dict[str, list[str]] = Field(default_factory=dict)  # each task's classes
    columns: dict[str, str] = Field(default_factory=dict)  # usual header: this table's
    split_seed: int = Field(0, ge=0)

    # MELD: `corrected` prefers the final_videos_test* clips where they exist.
    test_cuts: Literal["plain", "corrected"] = "plain"

    # IEMOCAP
    label_set: Literal["conventional", "official", "four"] = "conventional"
    dev: Literal["cosmic", "dialogxl", "session1", "session2", "session3", "session4"] = "cosmic"
    other_turns: Literal["drop", "context"] = "drop"  # the turns outside the label set

    # Paths relative to the corpus's folder
    table: str | None = None  # MC-EIU's or a user's table, where it has another name
    split_file: str | None = None  # MC-EIU: a table with the columns Dia_No and split

    max_archive_gb: float = Field(500, gt=0)  # unpacked
    max_text_chars: int = Field(20_000, gt=0)
    max_dialogue_turns: int = Field(5_000, gt=0)

    @field_validator("labels")
    @classmethod
    def _distinct_names(cls, labels: dict[str, list[str]]) -> dict[str, list[str]]:
        for task, names in labels.items():
            if len({name.casefold() for name in names}) < max(len(names), 2):
                raise ValueError(f"{task} needs two or more names, each given once")
        return labels
