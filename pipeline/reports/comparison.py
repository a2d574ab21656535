"""One corpus's models side by side: all tasks as in DELTA's paper, then classes as in OD-PFA's."""

from functools import partial
from typing import Any

import numpy as np

from affectflow.pipeline.errors import UserError
from affectflow.pipeline.reports import bootstrap
from affectflow.pipeline.reports.departures import departures
from affectflow.pipeline.reports.document import Cell, Column, Document, Row, Score, ScoreTable
from affectflow.pipeline.reports.published import Line, beside, facts
from affectflow.pipeline.reports.result import (
    METRIC_NAMES,
    Result,
    digits,
    over_seeds,
    shared_caveats,
)
from affectflow.pipeline.settings.studies import Bootstrap
from affectflow.pipeline.training import metrics
from affectflow.pipeline.training.tasks import reported


def comparable(results: list[Result]) -> list[list[Result]]:
    """Groups of results that were made from the same data."""
    groups: list[list[Result]] = []
    for result in results:
        if group := next((g for g in groups if not any(map(result.conflict, g))), None):
            group.append(result)
        else:
            groups.append([result])
    return groups


def comparison(results: list[Result]) -> Document:
    """All `results` were made from the same data."""
    owners = {
        task: next(r for r in results if task in r.tasks) for r in results for task in r.tasks
    }
    shared = shared_caveats(results)
    lines, their_notes = beside(results, facts("published")["comparison"])
    lines.append(majority(owners))
    for result in results:
        source, detail = departures(result)
        score, note = partial(result.score, "test"), result.caveats_beyond(shared)
        lines.append(Line(result.model, "ours", source, "no", score, note, detail))
    notes = [over_seeds(results), *their_notes]
    tables = [summary(owners, lines, notes)]
    tables += [per_class(t, x, lines, notes) for t, x in owners.items() if x.tasks[t].names]
    return Document(heading="Comparison", corpus=results[0].corpus, caveats=shared, tables=tables)


def summary(owners: dict[str, Result], lines: list[Line], notes: list[str]) -> ScoreTable:
    wanted = [(task, metric) for task, owner in owners.items() for metric in owner.metrics(task)]
    rows = []
    for line in lines:
        cells: list[Cell] = [line.name, line.source, line.on_test]
        cells += [line.score(task, metric) for task, metric in wanted]
        rows.append(Row(cells=cells, kind=line.kind, note=line.note, detail=line.detail))
    columns = [Column(name=name) for name in ("Model", "Source", "Epoch chosen on test")]
    columns += [Column(group=task, name=METRIC_NAMES[metric]) for task, metric in wanted]
    return ScoreTable(title="Test scores", columns=columns, rows=rows, notes=notes)


def per_class(task: str, owner: Result, lines: list[Line], notes: list[str]) -> ScoreTable:
    support, overall = (owner.card.test or {})[task].support, owner.metrics(task)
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
    return ScoreTable(title=f"Test F1 by class: {task}", columns=columns, rows=rows, notes=notes)


def majority(owners: dict[str, Result]) -> Line:
    """Always answering with the commonest class of train, or with its mean value."""
    found: dict[str, dict[str, Any]] = {}
    answers = []
    for task, owner in owners.items():
        card, kind = owner.tasks[task], owner.tasks[task].kind
        truth = kind.encode([row.labels.get(task) for row in owner.utterances])
        best = f"{card.scale.mean:.4g}" if card.scale else kind.names[int(np.argmax(card.prior))]
        total = kind.tally(truth, kind.encode([[best]] * len(truth))).sum(0)
        found[task] = {name: metric(total) for name, metric in reported(kind).items()}
        if kind.names:
            f1 = metrics.per_class_f1(total)
            found[task]["per_class_f1"] = dict(zip(kind.names, f1, strict=True))
        answers.append(best)

    def score(task: str, metric: str, label: str | None = None) -> Score:
        mean = found[task][metric] if label is None else found[task][metric][label]
        return Score(mean=mean, digits=digits(metric))

    train = "the first fold's train split" if owner.protocol.folds else "train"
    usual = dict.fromkeys("mean" if x.tasks[t].scale else "commonest" for t, x in owners.items())
    note = f"Always answers {' and '.join(answers)}, the {' or '.join(usual)} in {train}."
    name = "Majority class" if "commonest" in usual else "Mean of train"
    return Line(name, "reference", "no model", "no", score, note)


def pair(a: Result, b: Result, settings: Bootstrap) -> Document:
    """Any two results side by side."""
    for result in (a, b):
        if not result.card.test:
            raise UserError(
                f"{result.path} has dev scores only. Build results/{result.path.name} to compare "
                "on test."
            )
    if not (tasks := [task for task in a.tasks if task in b.tasks]):
        raise UserError(
            f"{a.path} predicts {', '.join(a.tasks)} and {b.path} {', '.join(b.tasks)}, so they "
            "have no task to be compared on."
        )
    rows = []
    for task in tasks:
        found = bootstrap.differences(a, b, task, settings)
        for metric in a.metrics(task):
            scores = [result.score("test", task, metric) for result in (a, b)]
            rows.append(Row(cells=[task, METRIC_NAMES[metric], *scores, found[metric]]))
    shared = shared_caveats([a, b])
    apart = [f"{n}: {c}" for n, r in (("A", a), ("B", b)) for c in r.caveats if c not in shared]
    table = ScoreTable(
        title=f"Test scores of A, {a.path.stem}, and B, {b.path.stem}",
        columns=[Column(name=name) for name in ("Task", "Metric", "A", "B", "B − A")],
        rows=rows,
        notes=[over_seeds([a, b]), *bootstrap.explanation(a, b, settings), *apart],
    )
    return Document(heading="Two results", corpus=a.corpus, caveats=shared, tables=[table])
