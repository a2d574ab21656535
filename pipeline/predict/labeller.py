"""A trained model with its extractors: utterances in, predictions out."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from affectflow.pipeline.corpora.corpus import Utterance
from affectflow.pipeline.corpora.own import IMAGES
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.items import Item, Missing, Value
from affectflow.pipeline.plan.machine import has_bf16, usable_cores
from affectflow.pipeline.predict.answers import Answer, Prediction
from affectflow.pipeline.predict.card import open_card, own_code
from affectflow.pipeline.predict.encoders import Encoders
from affectflow.pipeline.progress import progress
from affectflow.pipeline.runtime import Runtime
from affectflow.pipeline.training.data import Column, Dataset, as_rows
from affectflow.pipeline.training.metrics import decide_names
from affectflow.pipeline.training.trained import Trained

AT_ONCE = 64  # utterances whose features are in memory, unless a model needs a longer dialogue
NOT_GIVEN = Missing("none was given")
NOT_BROUGHT = Missing("the model reads it from a features file, and none was given")

Brought = Mapping[str, Mapping[str, np.ndarray]]  # features by modality, then by utterance id
Features = dict[str, Item]  # one utterance's, by modality


class Labeller:
    def __init__(
        self,
        folder: Path,
        *,
        device: str,
        precision: str,
        threads: int | None,
        trust_code: bool,
        fork: bool,
    ) -> None:
        """`fork` spreads the work over copies of the process, which needs `prepare_process`."""
        card = open_card(folder)
        if (code := own_code(card)) and not trust_code:
            raise UserError(
                f"{folder} runs code that is not part of affectflow: {', '.join(code)}. If you "
                "trust it, add --trust-code (in Python, trust_code=True)."
            )
        if precision == "auto":
            precision = "bf16" if card["precision"] == "bf16" and has_bf16(device) else "fp32"
        self.runtime = runtime_for(device, threads, precision)
        try:
            self.trained = Trained.load(folder, card)
        except (RuntimeError, ModuleNotFoundError) as error:
            raise UserError(
                f"{folder} cannot be loaded into {card['code']} ({error}). Restore the code that "
                "it was trained with and what that imports, or train it again."
            ) from error
        self.trained.network.to(self.runtime.device)
        self.runtime.release()  # places on a GPU are for a workflow's jobs
        self.encoders = Encoders(card, self.runtime, fork)
        self.card = card

    @property
    def imported(self) -> list[str]:
        """The modalities for which the corpus brought features, so that there is no extractor."""
        return [m for m, recipe in self.card["extractors"].items() if "imported" in recipe]

    def label(self, rows: Sequence[Utterance], brought: Brought) -> list[Prediction]:
        """A prediction for each row, in their order."""
        found: dict[int, Prediction] = {}
        with tempfile.TemporaryDirectory(prefix="affectflow-") as scratch:
            shards = self.encoders.extract(rows, Path(scratch))

            def item(modality: str, i: int) -> Item:
                if modality in self.imported:
                    array = brought.get(modality, {}).get(rows[i].id)
                    return NOT_BROUGHT if array is None else Value(np.asarray(array, np.float32))
                return shards[modality].item(str(i)) if getattr(rows[i], modality) else NOT_GIVEN

            with progress("labelling", len(rows), "utterances") as bar:
                for part in self._parts(rows):
                    features = [{m: item(m, i) for m in self.card["widths"]} for i in part]
                    predictions = self._predict([rows[i] for i in part], features)
                    found.update(zip(part, predictions, strict=True))
                    bar.update(len(part))
        if rows and not any(prediction.used for prediction in found.values()):
            causes = "; ".join(f"{m}: {why}" for m, why in found[0].missing.items())
            raise UserError(
                f"No utterance has anything that this model reads ({causes}). Check the inputs, "
                "or use a model that was trained on what they hold."
            )
        return [found[i] for i in range(len(rows))]

    def _parts(self, rows: Sequence[Utterance]) -> Iterator[list[int]]:
        units = defaultdict(list)
        for i, row in enumerate(rows):
            units[row.dialogue if self.trained.network.context else i].append(i)
        part: list[int] = []
        for unit in units.values():
            part += unit
            if len(part) >= AT_ONCE:
                yield part
                part = []
        if part:
            yield part

    def _predict(self, rows: list[Utterance], features: list[Features]) -> Iterator[Prediction]:
        columns = {m: self._column(m, [f[m] for f in features]) for m in self.card["widths"]}
        data = Dataset(columns, [row.dialogue for row in rows], [row.speaker for row in rows])
        found = self.trained.predict(data, list(range(len(rows))))
        for i, (row, items) in enumerate(zip(rows, features, strict=True)):
            answers = {
                name: _answer(found[name][i], task["names"], task["multilabel"])
                for name, task in self.card["tasks"].items()
            }
            yield _prediction(row, answers, items)

    def _column(self, modality: str, items: list[Item]) -> Column:
        width, sequences = self.card["widths"][modality], self.trained.network.sequences
        arrays = [as_rows(i.data, sequences) if isinstance(i, Value) else None for i in items]
        present = [array for array in arrays if array is not None]
        if wrong := [array for array in present if array.shape[1:] != (width,)]:
            raise UserError(
                f"The {modality} features are {wrong[0].shape[-1]} wide, but the model was trained "
                f"on {width}. Make them as they were made for training."
            )
        lengths = [0 if array is None else len(array) for array in arrays]
        scaler = self.trained.scalers[modality]
        return Column((scaler(array) for array in present), lengths, width, None)


def runtime_for(device: str, threads: int | None, precision: str = "fp32") -> Runtime:
    if device not in ("auto", "cpu", "cuda") or precision not in ("bf16", "fp32"):
        raise UserError("`device` is auto, cpu or cuda, and `precision` is auto, bf16 or fp32.")
    if threads is not None and threads < 1:
        raise UserError(f"`threads` is {threads}. Give 1 or more.")
    runtime = Runtime(precision, "auto" if device == "cuda" else device, threads or usable_cores())
    if device == "cuda" and not runtime.on_gpu:
        raise UserError("PyTorch finds no GPU. Check the driver, or use the device `cpu`.")
    return runtime


def _answer(p: np.ndarray, names: list[str], multilabel: bool) -> Answer:
    confidence = np.maximum(p, 1 - p).min() if multilabel else p.max()
    labels = tuple(decide_names(p[None], names, multilabel)[0])
    return Answer(labels, float(confidence), dict(zip(names, p.tolist(), strict=True)))


def _prediction(row: Utterance, answers: dict[str, Answer], items: Features) -> Prediction:
    still = row.video and row.video.path.lower().endswith(IMAGES)
    clip = (row.audio if still else row.video) or row.audio or row.video
    values = {m: item for m, item in items.items() if isinstance(item, Value)}
    return Prediction(
        row.id,
        row.dialogue,
        row.speaker,
        row.text,
        recording=clip.path if clip else None,
        start=clip.start if clip else None,
        end=clip.end if clip else None,
        answers=answers,
        used=tuple(values),
        missing={m: item.reason for m, item in items.items() if isinstance(item, Missing)},
        notes=tuple(f"{m}: {note}" for m, value in values.items() for note in value.notes),
    )
