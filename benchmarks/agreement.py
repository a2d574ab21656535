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
from affectflow.pipeline import weights
from affectflow.pipeline.extractors.recipe import as_input, build
from affectflow.pipeline.files import described, digest, read_json, write_json
from affectflow.pipeline.jobs.extract import recipe_of, source_of
from affectflow.pipeline.runtime import Runtime
from affectflow.pipeline.settings.project import Project

SAMPLE = 6  # clips or dialogues, spread over one shard


def cosine(a, b):
    a, b = np.ravel(a).astype(float), np.ravel(b).astype(float)
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def sample(source):
    units = [unit for unit in source.units if unit[1]]
    return units[:: max(1, len(units) // SAMPLE)][:SAMPLE]


def on_same_inputs(name, settings, spec, ours):
    source, recipe = source_of(spec), recipe_of(spec)
    folder = recipe["weights"] and weights.locate(recipe["weights"])
    if name == "roberta":
        encode = plain.dialogue(folder)
    else:
        one = plain.for_settings(name, settings, folder, "cpu", getattr(settings, "min_face", 0))

        def encode(inputs):
            return [one(getattr(inputs[0], "text", inputs[0]))]

    pairs = []
    for ids, _ in sample(source):
        if "turns" in spec:
            inputs = [source.turns[i] for i in ids]
        else:
            inputs = [as_input(spec["modality"], source.shard(source.media).item(ids[0]))]
        found = encode(inputs) if name == "roberta" else [encode([x])[0] for x in inputs]
        pairs += [(ours.get(i), x) for i, x in zip(ids, found, strict=True)]
    same_gaps = all((a is None) == (b is None) for a, b in pairs)  # such as clips without a face
    pairs = [(a, b) for a, b in pairs if a is not None and b is not None and np.isfinite(b).all()]
    error = max(float(np.abs(a - b).max() / np.abs(b).max()) for a, b in pairs)
    lowest = min(cosine(a, b) for a, b in pairs)
    limit = 1e-3 if pairs[0][0].dtype == np.float16 else 1e-4
    passed = lowest >= 0.99 if spec["precision"] == "bf16" else error <= limit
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


def flop(specs):
    """Counted on a sample, and scaled to the size of all the shards."""
    source, extractor = source_of(specs[0]), build(recipe_of(specs[0]), Runtime("fp32", "cpu"))
    units = sample(source)
    math = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)
    for part in vars(extractor).values():  # the counter's hooks fail on weights that want gradients
        if isinstance(part, torch.nn.Module):
            part.requires_grad_(False)
    with math, FlopCounterMode(display=False) as counter:
        source.encode(extractor, [name for ids, _ in units for name in ids])
    total = sum(size for spec in specs for _, size in source_of(spec).units)
    return counter.get_total_flops() * total / sum(size for _, size in units)


def main(corpus, model, baseline):
    settings, report = Project().of(corpus)[0], {}
    for recipe in read_json(f"results/{corpus}_{model}.json")["provenance"]["extractors"].values():
        name = recipe["name"]
        specs = [
            described(Path(s).stem) for s in read_json(f"features/{corpus}/{name}.json")["shards"]
        ]
        ours = affectflow.features(corpus, name)
        report[name] = on_same_inputs(name, settings.extractor(name), specs[0], ours)
        report[name]["end_to_end"] = end_to_end(ours, Path(baseline, name))
        report[name]["counts"] = [len(list(Path(baseline, name).iterdir())), len(ours)]
        if name != "opensmile":
            report[name]["flop"] = flop(specs)
        if "faces" in specs[0]:
            report[name]["flop"] += flop([described(Path(spec["faces"]).stem) for spec in specs])
    write_json(Path("agreement.json"), report)


if __name__ == "__main__":
    main(*sys.argv[1:])
