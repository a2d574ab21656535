"""Does speed change the answer? Run in a project folder that both sides have finished.

    python agreement.py CORPUS MODEL BASELINE_FOLDER

Writes agreement.json: for each extractor, how its stored features compare with the library's plain
call on the same samples and pixels and with the baseline's features, and its work in FLOP.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import affectflow
import plain_extractors as plain
from affectflow.models.settings import MODALITIES
from affectflow.pipeline.classes import built_in
from affectflow.pipeline.compute.runtime import Runtime
from affectflow.pipeline.extractors.card import Inputs
from affectflow.pipeline.extractors.chain import InputReader, as_input, build
from affectflow.pipeline.extractors.weights import locate
from affectflow.pipeline.features.store import Store
from affectflow.pipeline.files import digest, write_json
from affectflow.pipeline.settings.project import Project
from affectflow.pipeline.stages.job import Job, load_spec

SAMPLE = 6  # clips or dialogues, spread over the corpus


def cosine(a, b):
    a, b = np.ravel(a).astype(float), np.ravel(b).astype(float)
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def inputs_of(store):
    """All that the jobs behind a store's shards read."""
    parts = [load_spec(Job.load(shard.path.stem)).reads for shard in store.shards]
    return Inputs(
        modality=parts[0].modality,
        turns={id_: turn for part in parts for id_, turn in part.turns.items()},
        media=[path for part in parts for path in part.media],
        faces=[path for part in parts for path in part.faces],
    )


def sample(reader):
    units = [unit for unit in reader.units() if unit[1]]
    return units[:: max(1, len(units) // SAMPLE)][:SAMPLE]


def on_same_inputs(name, settings, ours):
    reader, card = InputReader(inputs_of(ours)), ours.card
    folder = card.weights and locate(card.weights)
    if name == "roberta":
        encode = plain.dialogue(folder)
    else:
        one = plain.for_settings(name, settings, folder, "cpu", getattr(settings, "min_face", 0))

        def encode(inputs):
            return [one(getattr(x, "text", x)) for x in inputs]

    def read(id_):
        return reader.inputs.turns.get(id_) or as_input(card.modality, reader.stores[0].item(id_))

    pairs = [
        (ours.get(id_), theirs)
        for ids, _ in sample(reader)
        for id_, theirs in zip(ids, encode([*map(read, ids)]), strict=True)
    ]
    same_gaps = all((a is None) == (b is None) for a, b in pairs)  # such as clips without a face
    pairs = [(a, b) for a, b in pairs if a is not None and b is not None and np.isfinite(b).all()]
    error = max(float(np.abs(a - b).max() / np.abs(b).max()) for a, b in pairs)
    lowest = min(cosine(a, b) for a, b in pairs)
    limit = 1e-3 if pairs[0][0].dtype == np.float16 else 1e-4
    passed = lowest >= 0.99 if card.precision == "bf16" else error <= limit
    return {"error": error, "lowest": lowest, "passed": bool(passed and same_gaps)}


def end_to_end(ours, folder):
    """The mean cosine of time-averaged features. OpenSMILE's columns are first put on one scale."""
    paths = {name: folder / f"{digest(name)}.npy" for name in ours}
    names = [name for name, path in paths.items() if path.exists()]
    a = np.array([np.atleast_2d(ours[name]).mean(0, float) for name in names])
    b = np.array([np.atleast_2d(np.load(paths[name])).mean(0, float) for name in names])
    if folder.name == "opensmile":
        a, b = ((x - b.mean(0)) / np.maximum(b.std(0), 1e-12) for x in (a, b))
    return float(np.mean([cosine(x, y) for x, y in zip(a, b, strict=True)]))


def flop(store):
    """Counted on a sample, and scaled to the size of all the shards. Finding faces counts too."""
    reader, card = InputReader(inputs_of(store)), store.card
    extractor, units = build(card, built_in(card.code), Runtime("fp32", "cpu")), sample(reader)
    math = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)
    for part in vars(extractor).values():  # the counter's hooks fail on weights that want gradients
        if isinstance(part, torch.nn.Module):
            part.requires_grad_(False)
    with math, FlopCounterMode(display=False) as counter:
        reader.encode(extractor, [id_ for ids, _ in units for id_ in ids])
    share = sum(size for _, size in units) / sum(size for _, size in reader.units())
    faces = flop(Store(reader.inputs.faces)) if reader.inputs.faces else 0
    return counter.get_total_flops() / share + faces


def main(corpus, model, baseline):
    settings, report = Project().of(corpus), {}
    for modality in MODALITIES:
        name = getattr(settings.model(model).settings, modality)
        ours = affectflow.features(corpus, name)
        report[name] = on_same_inputs(name, settings.extractor(name).settings, ours)
        report[name]["end_to_end"] = end_to_end(ours, Path(baseline, name))
        report[name]["counts"] = [len(list(Path(baseline, name).iterdir())), len(ours)]
        if name != "opensmile":
            report[name]["flop"] = flop(ours)
    write_json(Path("agreement.json"), report)


if __name__ == "__main__":
    main(*sys.argv[1:])
