"""A corpus's features in the pickle that DialogueRNN and its descendants train from."""

import pickle
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from affectflow.models.settings import MODALITIES
from affectflow.pipeline import api
from affectflow.pipeline.corpora.corpus import Corpus, Utterance
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.features.dataset import Features, as_rows, fit_scaler, speaker_numbers
from affectflow.pipeline.features.summary import split_hash
from affectflow.pipeline.files import file_hash, replacing
from affectflow.pipeline.predict.layouts import WRITTEN, About

PARTIES = 9  # the width of a one-hot speaker in MELD's own pickle

Dialogues = dict[str, list[Utterance]]


def export_features(
    corpus: Corpus,
    extractors: dict[str, str],
    output: Path,
    layout: str,
    task: str | None = None,
    standardise: bool = True,
) -> None:
    """Write the pickle, and beside it a JSON file with what the layout has no place for."""
    task = task or next(iter(corpus.tasks))
    single = [
        name for name, labels in corpus.tasks.items() if labels.names and not labels.multilabel
    ]
    if task not in single:
        raise UserError(
            f"This layout needs a task with one label per utterance, and `{task}` is none. "
            f"{corpus.name} has {', '.join(single) or 'no such task'}."
        )
    second = next((name for name in single if name != task), None)
    dialogues = _dialogues(corpus, task)
    splits = {
        split: [name for name, rows in dialogues.items() if rows[0].split == split]
        for split in ("train", "dev", "test")
    }

    def numbered(name: str) -> dict[str, list[int]]:
        index = {label: i for i, label in enumerate(corpus.tasks[name].names)}
        return {
            d: [index[u.labels[name][0]] if name in u.labels else -1 for u in rows]
            for d, rows in dialogues.items()
        }

    fields: dict[str, Any] = {
        "ids": {name: [u.id for u in rows] for name, rows in dialogues.items()},
        "speakers": _letters(dialogues) if layout == "iemocap" else _one_hot(dialogues),
        "labels": numbered(task),
        "second_labels": numbered(second) if second else None,
        "sentences": {name: [u.text for u in rows] for name, rows in dialogues.items()},
        "train": splits["dev"] + splits["train"],  # the scripts validate on its first part
        "test": splits["test"],
    }
    missing = {}
    extractors = {m: name for m, name in extractors.items() if m in WRITTEN[layout]}
    for modality, name in extractors.items():
        store = _features(corpus, name) if corpus.has(modality) else {}
        fields[modality] = _matrices(store, dialogues, standardise)
        missing[modality] = [u.id for rows in dialogues.values() for u in rows if u.id not in store]

    with replacing(output) as draft, draft.open("wb") as file:
        _Portable(file, protocol=4).dump([fields[name] for name in WRITTEN[layout]])
    tasks = {name: corpus.tasks[name] for name in (task, second) if name}
    About(
        corpus=corpus.name,
        fields=list(WRITTEN[layout]),
        labels={name: list(labels.names) for name, labels in tasks.items()},
        extractors=extractors,
        widths={m: next(iter(fields[m].values())).shape[1] for m in extractors},
        standardised=standardise,
        dev=splits["dev"],
        missing=missing,
        sha256=file_hash(output, "sha256"),
        speakers={name: [u.speaker for u in rows] for name, rows in dialogues.items()},
        local_speakers=corpus.protocol.local_speakers,
        neutral={name: labels.neutral for name, labels in tasks.items() if labels.neutral},
        fitted=[m for m in MODALITIES if m in extractors and _is_fitted(corpus, m, extractors[m])],
        caveats=corpus.caveats,
    ).write(output.with_suffix(".json"))


def _is_fitted(corpus: Corpus, modality: str, extractor: str) -> bool:
    weights = corpus.has(modality) and api.read_summary(corpus.name, extractor)[1].weights
    return modality in corpus.fitted or bool(weights and weights.finetuned_from)


def _dialogues(corpus: Corpus, task: str) -> Dialogues:
    """The labelled rows. A dialogue that spans splits becomes one in each."""
    found, contexts = defaultdict(list), corpus.contexts()
    for u in corpus.utterances:
        if task in u.labels:
            found[contexts[u.id]].append(u)
    return found


def _features(corpus: Corpus, extractor: str) -> Features:
    """An encoder that was fitted on another split has seen some of these test rows' labels."""
    path, summary = api.read_summary(corpus.name, extractor)
    if summary.split:
        same_split = summary.split == split_hash({u.id: u.split for u in corpus.utterances})
    else:  # the first release recorded no split, and only a drawn one follows the settings
        fitted = summary.weights and summary.weights.finetuned_from
        same_split = not (fitted and corpus.protocol.drawn)
    if not same_split:
        raise UserError(
            f"The encoder behind {path} {'was' if summary.split else 'may have been'} fitted on "
            f"another split of {corpus.name}, so it may have seen the test rows. Give the settings "
            "that made it, such as `split_seed`, with --configfile, or make it again with "
            f"`affectflow run --cores 8 {path}`."
        )
    return api.features(corpus.name, extractor)


def _letters(dialogues: Dialogues) -> dict[str, list[str]]:
    """The scripts only tell the two apart, so M is whoever speaks first."""
    slots = {name: speaker_numbers(rows) for name, rows in dialogues.items()}
    if crowded := [name for name, found in slots.items() if max(found) > 1]:
        raise UserError(
            f"The iemocap layout has two speakers, but {len(crowded):,} dialogue(s) have more "
            f"(first: {crowded[0]}). Use `--layout meld`."
        )
    return {name: ["MF"[slot] for slot in found] for name, found in slots.items()}


def _one_hot(dialogues: Dialogues) -> dict[str, list[list[int]]]:
    slots = {name: speaker_numbers(rows) for name, rows in dialogues.items()}
    parties = np.eye(max(PARTIES, 1 + max(map(max, slots.values()))), dtype=int)
    return {name: parties[found].tolist() for name, found in slots.items()}


def _matrices(store: Features, dialogues: Dialogues, standardise: bool) -> dict[str, np.ndarray]:
    """(utterances, width) per dialogue. The layout has no mask, so absence is a row of zeros."""
    rows = [u for members in dialogues.values() for u in members if u.id in store]
    vectors = {u.id: as_rows(store[u.id], False).astype(np.float32) for u in rows}
    if standardise and (
        scaler := fit_scaler(vectors, (u.id for u in rows if u.split == "train"), False)
    ):
        vectors = {name: scaler(vector).float().numpy() for name, vector in vectors.items()}
    absent = np.zeros_like(next(iter(vectors.values()), np.zeros((1, 1), np.float32)))
    return {
        name: np.concatenate([vectors.get(u.id, absent) for u in members])
        for name, members in dialogues.items()
    }


class _Portable(pickle.Pickler):
    """NumPy 2 pickles an array through a module that the scripts' older NumPy lacks."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))
        return NotImplemented
