"""A trained model with its extractors: utterances in, predictions out."""

import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np

from affectflow.models.base import Model
from affectflow.pipeline.classes import UserClass
from affectflow.pipeline.compute.machine import gpu_problem, has_bf16, usable_cores
from affectflow.pipeline.compute.progress import progress
from affectflow.pipeline.compute.runtime import Runtime
from affectflow.pipeline.corpora.corpus import Columns, Utterance
from affectflow.pipeline.corpora.reader import CorpusSettings
from affectflow.pipeline.corpora.readers.utterances import IMAGES
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.extractors.language import is_foreign
from affectflow.pipeline.features.centred import Centred, People
from affectflow.pipeline.features.dataset import Dataset, Features, check_dimension
from affectflow.pipeline.features.joined import by_modality
from affectflow.pipeline.features.people import people_of
from affectflow.pipeline.features.store import Store
from affectflow.pipeline.items import Item, Missing, Value
from affectflow.pipeline.predict.answers import Answer, Prediction
from affectflow.pipeline.predict.extraction import Extraction, Rows
from affectflow.pipeline.predict.folder import ModelFolder
from affectflow.pipeline.predict.inputs import Hints, check_turns, gather
from affectflow.pipeline.training.calibration import TEMPERATURES
from affectflow.pipeline.training.card import ModelCard, TaskCard
from affectflow.pipeline.training.model import TrainedModel
from affectflow.pipeline.training.tasks import Classes
from affectflow.pipeline.transcribe import DEFAULT_WHISPER
from affectflow.pipeline.transcribe.whisper import Whisper

AT_ONCE = 64  # utterances whose features are in memory, unless a model needs a longer dialogue
NOT_GIVEN = Missing("none was given")
NOT_IMPORTED = Missing("the model reads it from a features file, and none was given")
UNNAMED = "no speaker is named, so the features are not centred as in training"

File = str | PathLike[str]
Items = dict[str, Item]  # one utterance's features, by modality


class Predictor:
    """A trained model. Its extractors load on first use and are kept, so later calls are quick.

    Args:
        folder: such as results/meld_odpfa/seed0, or what `affectflow export` wrote.
        precision: `auto` is the model's own, where the hardware has it.
        threads: how many processes decode. The networks use the threads that PyTorch has.
        trust_code: allow a model or an extractor that is not part of affectflow to run.
        max_dialogue_turns: a longer dialogue is refused. By default it is a rival's `max_turns`,
            or else the limit of a corpus.
        fork: spread the networks' work over forks of the process, as the command does. This is
            safe only after `prepare_process`.
    """

    def __init__(
        self,
        folder: File,
        *,
        device: Literal["auto", "cpu", "cuda"] = "auto",
        precision: Literal["auto", "bf16", "fp32"] = "auto",
        threads: int | None = None,
        trust_code: bool = False,
        max_dialogue_turns: int | None = None,
        fork: bool = False,
    ) -> None:
        if max_dialogue_turns is not None and max_dialogue_turns < 1:
            raise UserError(f"`max_dialogue_turns` is {max_dialogue_turns}. Give 1 or more.")
        self.folder, self.fork = ModelFolder(Path(folder)), fork
        if (code := self.folder.user_code) and not trust_code:
            raise UserError(
                f"{folder} runs code that is not part of affectflow: {', '.join(code)}. If you "
                "trust it, add --trust-code (in Python, trust_code=True)."
            )
        for _, card in self.folder.extractors():  # what is lost is named before any long work
            self.folder.weights(card)
            self.folder.named_class(card)
        if precision == "auto":
            in_bf16 = self.folder.card.precision == "bf16" and has_bf16(device)
            precision = "bf16" if in_bf16 else "fp32"
        self.runtime = runtime_for(device, threads, precision)
        self._unsaid = self.caveats
        self.extraction = Extraction(self.folder, self.runtime, fork)
        self._whispers: dict[tuple[str, str | None], Whisper] = {}
        with self.runtime.borrowing():
            self.trained = self._load_model()
            self.trained.network.to(self.runtime.device)
            self.runtime.release()  # places on a GPU are for a workflow's jobs
        own_limit = getattr(getattr(self.trained.network, "settings", None), "max_turns", None)
        self.max_dialogue_turns = (
            max_dialogue_turns or own_limit or CorpusSettings().max_dialogue_turns
        )

    @property
    def tasks(self) -> dict[str, list[str]]:
        """Each task's classes, the main task first. A continuous task has none."""
        return {name: list(task.names) for name, task in self.folder.card.tasks.items()}

    @property
    def modalities(self) -> list[str]:
        return list(self.folder.card.widths)

    @property
    def caveats(self) -> list[str]:
        """What was said beside the model's scores about the data that trained and tested it."""
        return [f"About the model's corpus: {caveat}" for caveat in self.folder.card.caveats or ()]

    @property
    def calibrated(self) -> bool:
        """False if dev asked for a temperature beyond those that are tried."""
        found = (task.temperature or 1 for task in self.folder.card.tasks.values())
        return all(TEMPERATURES[0] < temperature < TEMPERATURES[-1] for temperature in found)

    def misfit(self, texts: Iterable[str]) -> list[str]:
        """A caveat, if the text is clearly not in the language that the model has read."""
        language = self.folder.card.language
        if "text" in self.modalities and language and is_foreign(list(texts), language):
            return [
                f"The model was trained on text in `{language}`, and this text is in another "
                "language. Do not trust its labels."
            ]
        return []

    def _warn(self, notes: Sequence[str] = ()) -> None:
        """The caveats come with the first call alone."""
        unsaid, self._unsaid = self._unsaid, []
        for note in (*unsaid, *notes):
            warnings.warn(note, stacklevel=3)

    def predict(
        self,
        source: File | Sequence[File],
        *,
        subtitles: File | Sequence[File] = (),
        whisper: str = DEFAULT_WHISPER,
        language: str | None = None,
        audio_track: int | None = None,
        tiers: Sequence[str] = (),
        speakers: File | Sequence[File] = (),
    ) -> list[Prediction]:
        """Label recordings or a table, as `affectflow predict` does. Its notes become warnings."""
        transcribe = self._whispers.setdefault(
            (whisper, language), Whisper(whisper, language, self.runtime, self.fork)
        ).transcribe
        with self.runtime.borrowing():
            hints = Hints(_paths(subtitles), _paths(speakers), tiers, audio_track, language)
            found = gather(_paths(source), hints, transcribe, self.folder.imported)
        self._warn([*self.misfit(row.text for row in found.rows), *found.notes])
        return self.predict_utterances(found.rows, found.features, found.people)

    def predict_text(self, turns: str | Iterable[str | tuple[str, str]]) -> list[Prediction]:
        """Label one dialogue. Each turn is its text, or a pair of speaker and text."""
        given = [turns] if isinstance(turns, str) else turns
        pairs = [("", turn) if isinstance(turn, str) else turn for turn in given]
        self._warn(self.misfit(text for _, text in pairs))
        return self.predict_utterances(
            Utterance(str(i), "test", "text", "text", speaker, text.strip())
            for i, (speaker, text) in enumerate(pairs, 1)
        )

    def predict_utterances(
        self,
        utterances: Iterable[Utterance],
        features: Mapping[str, Features] | None = None,
        people: Columns | None = None,
    ) -> list[Prediction]:
        """Label a corpus's rows. Those of a dialogue must be in spoken order.

        `features`, by modality and then by id, serves a model whose corpus came with features.
        `people` is the corpus's own, and serves a model that centres features on their speaker.
        """
        rows, found = list(utterances), dict[int, Prediction]()
        check_turns(rows, self.max_dialogue_turns)
        imported = {m: self._imported(m, rows, features or {}) for m in self.folder.imported}
        numbered = {str(i): row for i, row in enumerate(rows)}
        speakers = speakers_of(self.folder.card, numbered, people or {})

        def item(modality: str, i: int) -> Item:
            if modality in imported:
                array = imported[modality].get(str(i))
                return NOT_IMPORTED if array is None else Value(array)
            return joined[modality].item(str(i)) if getattr(rows[i], modality) else NOT_GIVEN

        with self.runtime.borrowing(), tempfile.TemporaryDirectory(prefix="affectflow-") as scratch:
            shards = self.extraction.shards(numbered, self.folder.card.extractors, Path(scratch))
            stores = (Store([shard]) for shard in shards.values())
            joined = by_modality(stores, self.trained.network.sequences)
            inputs = as_read(self.trained, {**joined, **imported}, speakers)
            with progress("labelling", len(rows), "utterances") as bar:
                for batch in self._batches(rows):
                    for i, answers in zip(batch, self._classify(rows, batch, inputs), strict=True):
                        items = {modality: item(modality, i) for modality in self.modalities}
                        notes = [UNNAMED] if speakers.get(str(i)) == "" else []
                        found[i] = _prediction(rows[i], answers, items, notes)
                    bar.update(len(batch))
        if rows and not any(prediction.used for prediction in found.values()):
            causes = "; ".join(f"{m}: {why}" for m, why in found[0].missing.items())
            raise UserError(
                f"No utterance has anything that this model reads ({causes}). Check the inputs, "
                "or use a model that was trained on what they hold."
            )
        return [found[i] for i in range(len(rows))]

    def _load_model(self) -> TrainedModel:
        card = self.folder.card
        if isinstance(named := self.folder.named_class(card), UserClass):
            card = card.replace(architecture=named.options)  # with the paths of its data files
        try:
            return TrainedModel.load(self.folder.path, card, named.load(Model))
        except (RuntimeError, ModuleNotFoundError) as error:
            raise UserError(
                f"{self.folder.path} cannot be loaded into {card.code} ({error}). Restore the "
                "code that it was trained with and what that imports, or train it again."
            ) from error

    def _imported(
        self, modality: str, rows: list[Utterance], features: Mapping[str, Features]
    ) -> Features:
        """Under ids that are positions in `rows`."""
        given, found = features.get(modality, {}), {}
        for i, row in enumerate(rows):
            if (array := given.get(row.id)) is not None:
                found[str(i)] = np.asarray(array, np.float32)
                check_dimension(modality, row.id, found[str(i)], self.trained.scalers[modality])
        return found

    def _batches(self, rows: list[Utterance]) -> Iterator[list[int]]:
        """Positions in `rows`. A model that reads context gets whole dialogues."""
        units = defaultdict(list)
        for i, row in enumerate(rows):
            units[row.dialogue if self.trained.network.context else i].append(i)
        batch: list[int] = []
        for unit in units.values():
            batch += unit
            if len(batch) >= AT_ONCE:
                yield batch
                batch = []
        if batch:
            yield batch

    def _classify(
        self, rows: list[Utterance], batch: list[int], features: Mapping[str, Features]
    ) -> Iterator[dict[str, Answer]]:
        model, numbered = self.trained, [replace(rows[i], id=str(i)) for i in batch]
        data = Dataset(numbered, features, model.scalers, model.network.sequences)
        found = model.probabilities(data, list(range(len(batch))))
        for i in range(len(batch)):
            yield {n: _answer(task, found[n][i]) for n, task in model.card.tasks.items()}


def speakers_of(card: ModelCard, rows: Rows, columns: Columns) -> People:
    """Empty for a model that does not centre features."""
    if not (scope := card.centred_within):
        return {}
    return dict(zip(rows, people_of([*rows.values()], columns, scope == "dialogue"), strict=True))


def as_read(
    model: TrainedModel, features: Mapping[str, Features], speakers: People
) -> dict[str, Features]:
    """Each of the model's modalities, centred on the speakers if there are any."""
    found, sequences = {}, model.network.sequences
    for modality, scaler in model.scalers.items():
        given, centre = features.get(modality, {}), scaler.mean.numpy()
        found[modality] = Centred(given, speakers, sequences, centre) if speakers else given
    return found


def runtime_for(device: str, threads: int | None, precision: str = "fp32") -> Runtime:
    if device not in ("auto", "cpu", "cuda") or precision not in ("bf16", "fp32"):
        raise UserError("`device` is auto, cpu or cuda, and `precision` is auto, bf16 or fp32.")
    if threads is not None and threads < 1:
        raise UserError(f"`threads` is {threads}. Give 1 or more.")
    runtime = Runtime(precision, "auto" if device == "cuda" else device, threads or usable_cores())
    if device == "cuda" and not runtime.on_gpu:
        raise UserError(
            gpu_problem() or "PyTorch finds no GPU. Check the driver, or use the device `cpu`."
        )
    return runtime


def _answer(task: TaskCard, p: np.ndarray) -> Answer:
    kind, decided = task.kind, task.decide(p[None])
    if not isinstance(kind, Classes):
        value = float(decided.labels[0])
        return Answer((f"{value:.6g}",), None, {}, value, task.error)
    labels, confidence = kind.decode(decided.labels)[0], kind.confidence(*decided)[0]
    return Answer(labels, float(confidence), dict(zip(kind.names, p.tolist(), strict=True)))


def _prediction(
    row: Utterance, answers: dict[str, Answer], items: Items, notes: list[str]
) -> Prediction:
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
        notes=(*notes, *(f"{m}: {note}" for m, value in values.items() for note in value.notes)),
    )


def _paths(given: File | Sequence[File]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | PathLike) else [Path(p) for p in given]
