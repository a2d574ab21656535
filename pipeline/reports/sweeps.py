"""Dev scores as one setting varies at a time, and what they recommend."""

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
from affectflow.pipeline.reports.margins import (
    criterion,
    margin,
    merit,
    metric_name,
    small_dev_note,
)
from affectflow.pipeline.reports.result import METRIC_NAMES, Result, over_seeds
from affectflow.pipeline.settings.layers import spelt

SHOWN = ("accuracy", "weighted_f1", "macro_f1")


def sweeps(
    full: Result, axes: list[Axis], left_out: dict[str, str], runs: list[curves.History]
) -> Document:
    wanted = [
        (task, metric)
        for task, card in full.tasks.items()
        for metric in (full.metrics(task) if card.scale else (full.ranking(task, x) for x in SHOWN))
    ]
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
    notes = [
        f"{over_seeds([full])} One setting varies at a time. Each run's epoch was chosen on dev "
        "too, so these scores are optimistic.",
        "No test label was read.",
        *(advice(full, axis) for axis in axes),
        *small_dev_note(full),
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
    points = results_along(axis)
    current = next(value for value, result in points if result.path == full.path)
    value, best = max(points, key=lambda point: merit(point[1], axis.metric).mean)
    (gain, deviation), metric = margin(full, best, axis.metric), criterion(full, axis.metric)
    if gain < 1e-9:
        return f"{axis.setting}: keep {current}. No other value has a higher {metric}."
    found = f"{value} gains {gain:.2f} in {metric}"
    if deviation is None:
        return f"{axis.setting}: {found}, but one seed cannot tell that from noise."
    choice = f"prefer {value} to" if gain > deviation else "keep"
    return f"{axis.setting}: {choice} {current}. {found}, and the seeds vary by {deviation:.2f}."


def panel(full: Result, axis: Axis) -> Panel:
    ticks, results = zip(*results_along(axis), strict=True)
    current = [result.path for result in results].index(full.path)
    series = []
    for task in full.tasks:
        scores = [result.score("dev", task, full.ranking(task, axis.metric)) for result in results]
        known = {i: score for i, score in enumerate(scores) if score}
        times = full.tasks[task].kind.points
        means = [times * score.mean for score in known.values()]
        spread = [times * (score.std or 0.0) for score in known.values()]
        series.append(Series(name=task, x=list(known), y=means, spread=spread, mark=current))
    return Panel(
        title=axis.title,
        x_label=f"{axis.setting} (ring: current)",
        y_label=f"dev {metric_name(full, axis.metric)} (%)",
        series=series,
        limits=(-100 * any(task.scale for task in full.tasks.values()), 100),
        ticks=list(ticks),
    )
