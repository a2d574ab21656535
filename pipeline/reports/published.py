"""The published rows that stand beside ours."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from affectflow.pipeline.reports.document import Score
from affectflow.pipeline.reports.result import Result


class Entry(NamedTuple):
    name: str
    source: str
    on_test: str
    note: str
    scores: dict[str, Any]  # by task, then metric
    f1: dict[str, float | None]  # by emotion

    def score(self, task: str, metric: str, label: str | None = None) -> Score | None:
        found = self.scores.get(task, {}).get(metric)
        if label is not None:
            found = self.f1.get(label) if task == "emotion" else None
        if isinstance(found, list):
            return Score(mean=found[0], std=found[1])
        return None if found is None else Score(mean=found)


class Published(NamedTuple):
    entries: list[Entry]
    notes: list[str]


@cache
def facts(name: str) -> dict[str, Any]:
    return yaml.safe_load(Path(__file__).with_name(f"{name}.yaml").read_bytes())


def for_comparison(results: list[Result]) -> Published:
    return beside(facts("published")["comparison"], results)


def for_ablations(paper: str, result: Result) -> Published:
    return beside(facts("published")["ablations"].get(paper, {}), [result])


def beside(by_reader: dict[str, Any], results: list[Result]) -> Published:
    protocol, data = results[0].protocol, facts("published")
    tasks = {name: task for result in results for name, task in result.tasks.items()}
    if not (found := by_reader.get(protocol["reader"])):
        return Published([], [])
    classes = data["comparison"].get(protocol["reader"], {}).get("classes", [])
    other_classes = classes and set(classes) != set(tasks.get("emotion", {}).get("names", ()))
    if other_classes or protocol.get("label_set", "conventional") != "conventional":
        return Published([], ["Published figures are for another label set, so none are shown."])
    entries = []
    for row in found.get("rows", []):
        source = data["sources"][row["source"]]
        note = f"From {source['cite']}. Epoch chosen on test: {source['on_test']}."
        f1 = dict(zip(classes, row.get("f1", []), strict=False))
        scores = {task: row[task] for task in ("emotion", "intent") if task in row}
        name = f"published: {source['name']}"
        entries.append(Entry(row["name"], name, source["on_test"], note, scores, f1))
    notes = list(found.get("notes", []))
    if entries and (protocol["folds"] or not protocol["comparable"]):
        notes.insert(
            0, "Our rows and the published ones are on different data or splits. Do not rank them."
        )
    return Published(entries, notes)
