"""How far one result leads another on dev, against how much their seeds vary."""

from typing import NamedTuple

import numpy as np

from affectflow.pipeline.reports.document import Score
from affectflow.pipeline.reports.result import METRIC_NAMES, Result

SMALL_DEV = 200  # below this, one utterance moves accuracy by over half a point


class Margin(NamedTuple):
    gain: float
    deviation: float | None  # over the seeds, the larger of the two; None for one seed


def points(result: Result, task: str, metric: str) -> np.ndarray:
    """Each seed's dev score, out of 100 for every kind of task."""
    seeds = result.card.dev[task].overall[result.ranking(task, metric)].seeds
    return result.tasks[task].kind.points * np.array(seeds)


def merit(result: Result, metric: str) -> Score:
    """The dev score, averaged over the tasks."""
    dev = result.card.dev
    seeds = np.mean([points(result, task, metric) for task in dev], 0)
    return Score(mean=seeds.mean(), std=seeds.std(ddof=1) if len(seeds) > 1 else None)


def margin(current: Result, other: Result, metric: str) -> Margin:
    before, after = merit(current, metric), merit(other, metric)
    deviations = (score.std for score in (before, after) if score.std is not None)
    return Margin(after.mean - before.mean, max(deviations, default=None))


def criterion(result: Result, metric: str) -> str:
    return f"dev {metric_name(result, metric)}" + ", averaged over the tasks" * (
        len(result.tasks) > 1
    )


def metric_name(result: Result, metric: str) -> str:
    used = dict.fromkeys(result.ranking(task, metric) for task in result.tasks)
    names = METRIC_NAMES | {"ccc": "CCC × 100"}
    return " or ".join(names.get(name, name.replace("_", " ")) for name in used)


def small_dev_note(result: Result) -> list[str]:
    size = sum(next(iter(result.card.dev.values())).support.values())
    note = f"Dev has only {size} labels, so even a preferred value may be chance."
    return [note] if size < SMALL_DEV else []
