"""Dev scores as one setting varies at a time, and what they recommend."""

import numpy as np

from affectflow.pipeline.reports import curves
from affectflow.pipeline.reports.departures import departures
from affectflow.pipeline.reports.document import (
    Axis,
    Column,
    Document,
    Panel,
    Row,
    ScoreTable,
    Series,
    left_out_note,
)
from affectflow.pipeline.reports.result import METRIC_NAMES, Result, over_seeds
from affectflow.pipeline.settings.layers import spelt

SHOWN = ("accuracy", "weighted_f1", "macro_f1")
SMALL_DEV = 200  # below this, one utterance moves accuracy by over half a point


def sweeps(
    full: Result, axes: list[Axis], left_out: dict[str, str], runs: list[curves.History]
) -> Document:
    wanted = [(task, metric) for task in full.tasks for metric in SHOWN]
    rows = []
    for axis in axes:
        for value, result in results_along(axis):
            label = value + " (current)" * (result.path == full.path)
            scores = [result.score("dev", task, metric) for task, metric in wanted]
            note = result.caveats_beyond(full.caveats)
            rows.append(Row(cells=[axis.setting, label, *scores], note=note))
    if not axes:
        rows.append(Row(cells=["all", "current", *(full.score("dev", *pair) for pair in wanted)]))
    columns = [Column(name="Setting"), Column(name="Value")]
    columns += [Column(group=task, name=METRIC_NAMES[metric]) for task, metric in wanted]
    verdicts = ["No test label was read.", *(advice(full, axis) for axis in axes)]
    if (size := sum(next(iter(full.card.dev.values())).support.values())) < SMALL_DEV:
        verdicts.append(f"Dev has only {size} labels, so even a preferred value may be chance.")
    notes = [
        f"{over_seeds([full])} One setting varies at a time. Each run's epoch was chosen on dev "
        "too, so these scores are optimistic.",
        *verdicts,
        *left_out_note(left_out),
        f"Source of every row: {departures(full).source}.",
    ]
    return Document(
        heading=f"Sweeps of {full.model}",
        corpus=full.corpus,
        caveats=full.caveats,
        tables=[ScoreTable(title="Dev scores", columns=columns, rows=rows, notes=notes)],
        panels=[*(panel(full, axis) for axis in axes), *curves.modality_weights(full, runs)],
    )


def results_along(axis: Axis) -> list[tuple[str, Result]]:
    return [(spelt(point.value), Result(point.result)) for point in axis.points]


def advice(full: Result, axis: Axis) -> str:
    """Keep the current value unless the best one gains more than the seeds vary."""

    def by_seed(result: Result) -> np.ndarray:
        return np.mean([task.overall[axis.metric].seeds for task in result.card.dev.values()], 0)

    points = results_along(axis)
    current = next(value for value, result in points if result.path == full.path)
    value, best = max(points, key=lambda point: by_seed(point[1]).mean())
    gain, metric = by_seed(best).mean() - by_seed(full).mean(), METRIC_NAMES[axis.metric]
    metric += ", averaged over the tasks" * (len(full.tasks) > 1)
    if gain < 1e-9:
        return f"{axis.setting}: keep {current}. No other value has a higher dev {metric}."
    found = f"{value} gains {gain:.2f} in dev {metric}"
    if len(full.seeds) == 1:
        return f"{axis.setting}: {found}, but one seed cannot tell that from noise."
    deviation = max(by_seed(result).std(ddof=1) for result in (full, best))
    choice = f"prefer {value} to" if gain > deviation else "keep"
    return f"{axis.setting}: {choice} {current}. {found}, and the seeds vary by {deviation:.2f}."


def panel(full: Result, axis: Axis) -> Panel:
    ticks, results = zip(*results_along(axis), strict=True)
    current = [result.path for result in results].index(full.path)
    series = []
    for task in full.tasks:
        scores = [result.score("dev", task, axis.metric) for result in results]
        known = {i: score for i, score in enumerate(scores) if score}
        means, spread = [s.mean for s in known.values()], [s.std or 0 for s in known.values()]
        series.append(Series(name=task, x=list(known), y=means, spread=spread, mark=current))
    return Panel(
        title=axis.title,
        x_label=f"{axis.setting} (ring: current)",
        y_label=f"dev {METRIC_NAMES[axis.metric]} (%)",
        series=series,
        ticks=list(ticks),
    )
