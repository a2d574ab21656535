"""How a result differs from its model's paper, read from what the result recorded."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from affectflow.pipeline.reports.published import facts
from affectflow.pipeline.reports.result import Result

MODALITIES = ("text", "audio", "video")
# These are judged by their effect. `min_steps` only delays an early stop on a small corpus.
INDIRECT = {*MODALITIES, "modalities", "tasks", "preset", "min_steps"}


class Standing(NamedTuple):
    source: str  # a few words for a table's cell
    note: str


def paper_of(result: Result) -> dict[str, Any]:
    return facts("papers").get(result.provenance["code"], {})


def standing(result: Result) -> Standing:
    if not (paper := paper_of(result)):
        inputs = "; ".join(f"{m}: {encoder(e)}" for m, e in result.provenance["extractors"].items())
        return Standing("ours", f"Run here, with no claim to match a paper. Reads {inputs}.")
    changed = list(changed_settings(result, paper))
    if reasons := list(obstacles(result, paper)):
        source, note = "ours, not a reproduction", f"Not a reproduction: {'; '.join(reasons)}."
    else:
        source = "ours, other settings" if changed else "ours"
        note = "The paper's corpus, split, modalities and encoders."
    if changed:
        note += f" Settings that differ from {paper['settings_from']}: {', '.join(changed)}."
    values = result.provenance["settings"]["model"]
    if ours := [f"{key} {values[key]:g}" for key in paper.get("not_given", [])]:
        note += f" The paper gives no loss weights; these are {', '.join(ours)}."
    return Standing(source, note)


def obstacles(result: Result, paper: dict[str, Any]) -> Iterator[str]:
    """Each reason why the scores cannot stand for the paper's."""
    protocol, used = result.protocol, result.provenance["extractors"]
    if protocol["reader"] not in paper["corpora"]:
        yield "the paper does not use this corpus"
    elif protocol["folds"] or not protocol["comparable"]:
        yield "the rows or the split are not the paper's"
    if absent := [modality for modality in MODALITIES if modality not in used]:
        yield f"no {' or '.join(absent)}"
    if list(result.tasks) != paper.get("tasks", ["emotion"]):
        yield f"it predicts {' and '.join(result.tasks)}"
    for modality, record in used.items():
        wanted = paper["encoders"][modality]
        if "imported" in record and protocol["reader"] in paper.get("features_given", []):
            continue
        if not matches(record, wanted):
            yield f"{modality} from {encoder(record)} in place of {wanted['what']}"
        for key, value in wanted.get("settings", {}).items():
            if (ours := record.get("settings", {}).get(key, value)) != value:
                yield f"{modality} with {key} {ours} in place of {value}"


def matches(record: dict[str, Any], wanted: dict[str, Any]) -> bool:
    weights = record.get("weights") or {}
    return (
        record.get("code", "").endswith(f":{wanted['class']}")
        and ("finetuned_from" in weights) == wanted.get("finetuned", False)
        and ("weights" not in wanted or pretrained(record).get("name") in wanted["weights"])
    )


def pretrained(record: dict[str, Any]) -> dict[str, Any]:
    weights = record.get("weights") or {}
    return weights.get("finetuned_from", weights)


def encoder(record: dict[str, Any]) -> str:
    if "imported" in record:
        return "imported features"
    if not (weights := pretrained(record)):
        return record["name"]
    name = weights.get("name") or f"{record['name']} with local weights"
    tuned = "finetuned_from" in record["weights"]
    return name + (" (fine-tuned)" if tuned else " (frozen)" * (record["modality"] == "text"))


def changed_settings(result: Result, paper: dict[str, Any]) -> Iterator[str]:
    """A setting that the paper's sources do not know counts whenever it is switched on."""
    theirs = paper["settings"] | paper.get("by_corpus", {}).get(result.protocol["reader"], {})
    for key, value in flat(result.provenance["settings"]["model"]).items():
        if key in INDIRECT or key in paper.get("not_given", []):
            continue
        if key in theirs and value != theirs[key]:
            yield f"{key} {plain(value)} (theirs {plain(theirs[key])})"
        elif key not in theirs and value:
            yield f"{key} {plain(value)}"


def flat(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in values.items():
        nested = isinstance(value, dict)
        found |= flat(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return found


def plain(value: Any) -> str:
    """A value as the settings spell it."""
    if isinstance(value, float):
        return f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
