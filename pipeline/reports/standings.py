"""The answer that the report opens with: which model leads, by how much, and whether it counts."""

from typing import NamedTuple

from affectflow.models import MODELS
from affectflow.pipeline.reports import bootstrap
from affectflow.pipeline.reports.departures import inputs
from affectflow.pipeline.reports.document import Difference, Score
from affectflow.pipeline.reports.published import facts
from affectflow.pipeline.reports.result import METRIC_NAMES, Result
from affectflow.pipeline.reports.significance import holm, tested
from affectflow.pipeline.settings.studies import Bootstrap


class Place(NamedTuple):
    result: Result
    score: Score
    behind: bool  # the test rows tell it from the leader


class Standing(NamedTuple):
    task: str
    metric: str  # as it is shown
    places: list[Place]  # the best first
    lead: Difference | None  # over the second
    level: float


def standings(results: list[Result], settings: Bootstrap) -> list[Standing]:
    """`results` have test scores, on the same data."""
    found = []
    for task in dict.fromkeys(task for result in results for task in result.tasks):
        metric = next(x.main_metric(task) for x in results if task in x.tasks)
        scored = [(x, score) for x in results if (score := x.score("test", task, metric))]
        scored.sort(key=lambda pair: -pair[1].mean)
        leader, *others = (result for result, _ in scored)
        p = (
            holm([tested(other, leader, task, settings)[metric] for other in others])
            if others
            else []
        )
        behind = [False, *(value < 1 - settings.level for value in p)]
        places = [Place(*pair, x) for pair, x in zip(scored, behind, strict=True)]
        lead = bootstrap.differences(others[0], leader, task, settings)[metric] if others else None
        found.append(Standing(task, METRIC_NAMES[metric], places, lead, settings.level))
    return found


def described(result: Result) -> str:
    """What a model's name stands for."""
    titles, code = facts("names")["models"], result.provenance.code
    base = next((titles[name] for name, known in MODELS.items() if known == code), code)
    return f"{titles.get(result.model, base)}. It reads {inputs(result)}."
