"""Score a trained model, once, and write its result. No other job reads test labels."""

import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load_file

from affectflow.pipeline.coverage import summary
from affectflow.pipeline.files import described, digest, link, read_json, replacing, write_json
from affectflow.pipeline.jobs import Job
from affectflow.pipeline.tables import write_csv
from affectflow.pipeline.training import metrics
from affectflow.pipeline.training.labels import encode

FORMAT = 1
INTERNAL = ("probabilities.safetensors", "ids.json")

Probabilities = dict[str, np.ndarray]  # by task


class Row(NamedTuple):
    id: str
    dialogue: str
    speaker: str
    text: str
    labels: dict[str, list[str]]


def run(job: Job) -> None:
    spec, trained = job.spec, Path(job.spec["trained"])
    cards = [read_json(path) for path in sorted(trained.glob("seed*/**/model.json"))]
    tasks = cards[0]["tasks"]
    truth = [Row(*row) for row in described(spec["truth"])]
    missing = read_json(trained / "missing.json")
    lacking = {modality: {row["id"] for row in rows} for modality, rows in missing.items()}
    result: dict[str, Any] = {
        "format": FORMAT,
        "corpus": spec["corpus"],
        "model": spec["model"],
        "counts": spec["counts"],
        "missing": {modality: len(ids) for modality, ids in lacking.items()},
        "without_any_modality": len(set.intersection(*(lacking[m] for m in cards[0]["widths"]))),
        "caveats": caveats(spec, cards[0]),
    }
    for part in spec["parts"]:
        answers = {seed: gather(trained / f"seed{seed}", part, truth) for seed in spec["seeds"]}
        rows = next(iter(answers.values()))[0]
        by_seed = {seed: found for seed, (_, found) in answers.items()}
        result[part] = {
            name: summarise(name, task, rows, list(by_seed.values()))
            for name, task in tasks.items()
        }
        if part == "test":
            publish(job.output.with_suffix(""), trained, tasks, rows, by_seed)
    result["unreadable"] = {m: [r for r in rows if r["unreadable"]] for m, rows in missing.items()}
    result["provenance"] = provenance(job, cards, truth)
    write_json(job.output, result)
    print(describe(result, missing))


def gather(folder: Path, part: str, truth: list[Row]) -> tuple[list[Row], Probabilities]:
    """One seed's probabilities for the labelled rows of a part, over all its folds."""
    ids, found = [], defaultdict(list)
    for path in sorted(folder.glob("**/probabilities.safetensors")):
        ids += read_json(path.with_name("ids.json"))[part]
        for name, values in load_file(path).items():
            if name.startswith(f"{part}/"):
                found[name.removeprefix(f"{part}/")].append(values)
    position = {name: i for i, name in enumerate(ids)}
    rows = [row for row in truth if row.id in position and found.keys() & row.labels.keys()]
    order = [position[row.id] for row in rows]
    return rows, {task: np.concatenate(values)[order] for task, values in found.items()}


def summarise(
    name: str, task: dict[str, Any], rows: list[Row], seeds: list[Probabilities]
) -> dict[str, Any]:
    truth = encode([row.labels.get(name) for row in rows], task["names"], task["multilabel"])
    scores = [metrics.score(truth, found[name]) for found in seeds]
    wanted = metrics.METRICS if task["multilabel"] else metrics.METRICS[:4]
    return {
        **{metric: spread([score[metric] for score in scores]) for metric in wanted},
        "per_class_f1": {
            label: spread([score["per_class_f1"][i] for score in scores])
            for i, label in enumerate(task["names"])
        },
        "support": {
            label: sum(label in row.labels.get(name, ()) for row in rows) for label in task["names"]
        },
    }


def spread(values: list[float]) -> dict[str, Any]:
    """The sample deviation, which is 0 for one seed."""
    deviation = float(np.std(values, ddof=1)) if len(values) > 1 else 0.0
    return {"mean": float(np.mean(values)), "std": deviation, "seeds": values}


def publish(
    folder: Path,
    trained: Path,
    tasks: dict[str, Any],
    rows: list[Row],
    by_seed: dict[int, Probabilities],
) -> None:
    with replacing(folder) as draft:
        for seed, found in by_seed.items():
            place = draft / f"seed{seed}"
            ignore = shutil.ignore_patterns(*INTERNAL)
            shutil.copytree(trained / place.name, place, ignore=ignore, copy_function=link)
            write_predictions(place / "predictions.csv", tasks, rows, found)
        write_json(draft / "utterances.json", [row._asdict() for row in rows])


def write_predictions(
    path: Path, tasks: dict[str, Any], rows: list[Row], found: Probabilities
) -> None:
    columns: dict[str, list[Any]] = {"id": [row.id for row in rows]}
    for name, task in tasks.items():
        columns[name] = ["|".join(row.labels.get(name, ())) for row in rows]
        chosen = metrics.decide_names(found[name], task["names"], task["multilabel"])
        columns[f"{name}_predicted"] = ["|".join(labels) for labels in chosen]
    for name, task in tasks.items():
        for label, values in zip(task["names"], found[name].T, strict=True):
            columns[f"{name}_p_{label}"] = values.round(6).tolist()
    write_csv(path, list(columns), zip(*columns.values(), strict=True))


def caveats(spec: dict[str, Any], card: dict[str, Any]) -> list[str]:
    found = list(spec["caveats"])
    if unused := [modality for modality in spec["extractors"] if modality not in card["widths"]]:
        found.append(f"No train utterance has {' or '.join(unused)} features, so none are used.")
    if folds := spec["settings"]["folds"]:
        found.append(f"Cross-validated in {folds} folds by group, not on the corpus's own split.")
    if finetuned(card):
        found.append("The seeds share one fine-tuned text encoder.")
    return found


def finetuned(card: dict[str, Any]) -> bool:
    return "finetuned_from" in (card["extractors"].get("text", {}).get("weights") or {})


def provenance(job: Job, cards: list[dict[str, Any]], truth: list[Row]) -> dict[str, Any]:
    spec, card = job.spec, cards[0]
    fixed = "the split, the features" + (" or the fine-tuned encoder" if finetuned(card) else "")
    return {
        "key": job.key,
        "settings": spec["settings"],
        "code": card["code"],
        "source": card["source"],
        "tasks": {
            n: {k: t[k] for k in ("names", "multilabel", "prior")} for n, t in card["tasks"].items()
        },
        "extractors": {
            m: {"name": spec["extractors"][m], **e} for m, e in card["extractors"].items()
        },
        "versions": card["versions"],
        "device": ", ".join(sorted({card["device"] for card in cards})),
        "precision": card["precision"],
        "epochs_chosen": [card["epoch"] for card in cards],
        "labels": {
            "train_and_dev": [
                fold["table"] for fold in described(Path(spec["trained"]).name)["folds"]
            ],
            "scored": digest([[row.id, row.labels] for row in truth]),
        },
        "protocol": {
            **spec["protocol"],
            "folds": spec["settings"]["folds"],
            "selection": f"the epoch with the best dev {card['training']['select']}",
            "seeds": f"vary initial weights, batch order and dropout, not {fixed}",
        },
    }


def describe(result: dict[str, Any], missing: dict[str, list[dict[str, Any]]]) -> str:
    seeds = len(result["provenance"]["settings"]["seeds"])
    lines = [f"\n{result['corpus']}, {result['model']}: mean ± deviation over {seeds} seed(s)"]
    for part in ("dev", "test"):
        for task, scores in result.get(part, {}).items():
            cells = [
                f"{metric} {scores[metric]['mean']:5.2f} ± {scores[metric]['std']:4.2f}"
                for metric in ("weighted_f1", "accuracy", "micro_f1", "samples_f1")
                if metric in scores
            ]
            lines.append(f"  {part:4}  {task:10} " + "   ".join(cells))
    notes = [summary(modality, rows) for modality, rows in missing.items() if rows]
    lines += [f"  {line}" for note in [*notes, *result["caveats"]] for line in note.splitlines()]
    return "\n".join(lines) + "\n"
