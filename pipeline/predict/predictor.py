"""Prediction from Python."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from affectflow.pipeline.corpora.corpus import Utterance
from affectflow.pipeline.predict.answers import Prediction
from affectflow.pipeline.predict.commands import WHISPER
from affectflow.pipeline.predict.guest import Guest

if TYPE_CHECKING:
    import numpy as np

    from affectflow.pipeline.predict.whisper import Whisper

File = str | PathLike[str]


class Predictor:
    """A trained model. Its extractors load on first use and are kept, so later calls are quick.

    Args:
        folder: such as results/meld_odpfa/seed0, or what `affectflow export` wrote.
        precision: `auto` is the model's own, where the hardware has it.
        threads: how many processes decode. The networks use the threads that PyTorch has.
        trust_code: allow a model or an extractor that is not part of affectflow to run.
    """

    def __init__(
        self,
        folder: File,
        *,
        device: Literal["auto", "cpu", "cuda"] = "auto",
        precision: Literal["auto", "bf16", "fp32"] = "auto",
        threads: int | None = None,
        trust_code: bool = False,
    ) -> None:
        self._guest = Guest()
        self._whispers: dict[str, Whisper] = {}
        with self._guest.visit():
            from affectflow.pipeline.predict.labeller import Labeller

            self._labeller = Labeller(
                Path(folder),
                device=device,
                precision=precision,
                threads=threads,
                trust_code=trust_code,
                fork=False,
            )

    @property
    def tasks(self) -> dict[str, list[str]]:
        """Each task's labels, the main task first."""
        return {name: list(task["names"]) for name, task in self._labeller.card["tasks"].items()}

    @property
    def modalities(self) -> list[str]:
        return list(self._labeller.card["widths"])

    def predict(
        self,
        source: File | Sequence[File],
        *,
        subtitles: File | Sequence[File] = (),
        whisper: str = WHISPER,
        language: str | None = None,
    ) -> list[Prediction]:
        """Label recordings or a table, as `affectflow predict` does. Its notes become warnings."""
        with self._guest.visit():
            from affectflow.pipeline.predict.inputs import gather
            from affectflow.pipeline.predict.whisper import Whisper

            labeller = self._labeller
            listener = self._whispers.setdefault(
                f"{whisper} {language}", Whisper(whisper, language, labeller.runtime, fork=False)
            )
            found = gather(
                _paths(source), _paths(subtitles), listener.transcribe, labeller.imported
            )
            for note in found.notes:
                warnings.warn(note, stacklevel=2)
            return labeller.label(found.rows, found.features)

    def predict_text(self, turns: str | Iterable[str | tuple[str, str]]) -> list[Prediction]:
        """Label one dialogue. Each turn is its text, or a pair of speaker and text."""
        given = [turns] if isinstance(turns, str) else turns
        pairs = (("", turn) if isinstance(turn, str) else turn for turn in given)
        return self.predict_utterances(
            Utterance(str(i), "test", "text", "text", speaker, text.strip())
            for i, (speaker, text) in enumerate(pairs, 1)
        )

    def predict_utterances(
        self,
        utterances: Iterable[Utterance],
        features: "Mapping[str, Mapping[str, np.ndarray]] | None" = None,
    ) -> list[Prediction]:
        """Label a corpus's rows. Those of a dialogue must be in spoken order.

        `features`, by modality and then by id, serves a model whose corpus brought its own.
        """
        with self._guest.visit():
            return self._labeller.label(list(utterances), features or {})


def _paths(given: File | Sequence[File]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | PathLike) else [Path(p) for p in given]
