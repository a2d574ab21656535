"""One corpus's models side by side: all tasks as in DELTA's paper, then classes as in OD-PFA's."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from affectflow.pipeline.reports import published
from affectflow.pipeline.reports.departures import standing
from affectflow.pipeline.reports.document import Cell, Column, Document, Row, Score, Table
from affectflow.pipeline.reports.result import METRIC_NAMES, Result, over_seeds, shared_caveats
from affectflow.pipeline.training import metrics
from affectflow.pipeline.training.labels import encode


class Line(NamedTuple):
    name: str
    kind: Literal["ours", "published", "reference"]
    source: str
    on_test: str
    score: Callable[..., Score | None]  # of a task, a metric and perhaps a class
    detail: str  # for the first table
    note: str  # for every table


def comparable(results: list[Result]) -> list[list[Result]]:
    """Groups that share their folds and, for each task that two both predict, its test rows."""
    labelled = cache(Result.labelled)

    def agree(a: Result, b: Result) -> bool:
        same_split = all(a.protocol.get(k) == b.protocol.get(k) for k in ("folds", "split_seed"))
        shared = a.tasks.keys() & b.tasks.keys()
        return same_split and all(labelled(a, task) == labelled(b, task) for task in shared)

    groups: list[list[Result]] = []
    for result in results:
        if group := next((g for g in groups if all(agree(result, r) for r in g)), None):
            group.append(result)
        else:
            groups.append([result])
    return groups


def comparison(results: list[Result]) -> Document:
    """All `results` were scored on the same test rows."""
    owners = {
        task: next(r for r in results if task in r.tasks) for r in results for task in r.tasks
    }
    theirs, shared = published.for_comparison(results), shared_caveats(results)
    lines = [
        Line(e.name, "published", e.source, e.on_test, e.score, "", e.note) for e in theirs.entries
    ]
    lines.append(majority(owners))
    for result in results:
        source, note = standing(result)
        own = " ".join(caveat for caveat in result.caveats if caveat not in shared)
        score = partial(result.score, "test")
        lines.append(Line(result.model, "ours", source, "no", score, note, own))
    notes = [over_seeds(results), *theirs.notes]
    tables = [per_class(task, owner, lines, notes) for task, owner in owners.items()]
    return Document(
        heading="Comparison",
        corpus=results[0].corpus,
        caveats=shared,
        tables=[summary(owners, lines, notes), *tables],
    )


def summary(owners: dict[str, Result], lines: list[Line], notes: list[str]) -> Table:
    wanted = [(task, metric) for task, owner in owners.items() for metric in owner.metrics(task)]
    rows = [
        Row(
            cells=[line.name, line.source, line.on_test, *(line.score(*pair) for pair in wanted)],
            kind=line.kind,
            note=line.note,
            detail=line.detail,
        )
        for line in lines
    ]
    columns = [Column(name=name) for name in ("Model", "Source", "Epoch chosen on test")]
    columns += [Column(group=task, name=METRIC_NAMES[metric]) for task, metric in wanted]
    return Table(title="Test scores", columns=columns, rows=rows, notes=notes)


def per_class(task: str, owner: Result, lines: list[Line], notes: list[str]) -> Table:
    support, overall = owner.record["test"][task]["support"], owner.metrics(task)
    rows = []
    for line in lines:
        scores: list[Cell] = [line.score(task, "per_class_f1", label) for label in support]
        scores += [line.score(task, metric) for metric in overall]
        if any(scores):
            cells = [line.name, line.source, *scores]
            rows.append(Row(cells=cells, kind=line.kind, note=line.note))
    counts = [*support.values(), *[None] * len(overall)]
    rows.append(Row(cells=["Support", "test utterances", *counts], kind="reference"))
    columns = [Column(name="Model"), Column(name="Source")]
    columns += [Column(group=f"{task} F1", name=label) for label in support]
    columns += [Column(group=task, name=METRIC_NAMES[metric]) for metric in overall]
    return Table(title=f"Test F1 by class: {task}", columns=columns, rows=rows, notes=notes)


def majority(owners: dict[str, Result]) -> Line:
    """Always answering with the commonest class of train."""
    found: dict[str, dict[str, Any]] = {}
    answers = []
    for task, owner in owners.items():
        names, multilabel, prior = (owner.tasks[task][k] for k in ("names", "multilabel", "prior"))
        truth = encode([row["labels"].get(task) for row in owner.utterances], names, multilabel)
        best = int(np.argmax(prior))
        scores = metrics.score(truth, np.tile(np.eye(len(names))[best], (len(truth), 1)))
        found[task] = scores | {
            "per_class_f1": dict(zip(names, scores["per_class_f1"], strict=True))
        }
        answers.append(names[best])

    def score(task: str, metric: str, label: str | None = None) -> Score:
        return Score(mean=found[task][metric] if label is None else found[task][metric][label])

    train = "the first fold's train split" if owner.protocol["folds"] else "train"
    note = f"Always answers {' and '.join(answers)}, the commonest in {train}."
    return Line("Majority class", "reference", "no model", "no", score, "", note)
