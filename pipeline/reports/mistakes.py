"""What a result got wrong on test, as its seeds answered."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from affectflow.pipeline.reports.document import Panel, Series
from affectflow.pipeline.reports.result import Answers, Result, ScoredUtterance

ERRORS = 6  # shown per model and task
BEFORE, AFTER = 3, 1  # turns shown around an error
DOTS = 2000  # in a scatter plot, at most


class Mistake(NamedTuple):
    row: ScoredUtterance
    predicted: list[str]  # by the seed that erred most
    confidence: float  # that seed's, or the size of a continuous task's error
    seeds: int  # that erred
    turns: list[ScoredUtterance]


def confusion(answers: Answers, classes: int) -> np.ndarray:
    """(true, predicted) counts, as a mean over the seeds."""
    pairs = answers.truth * classes + answers.predicted
    counts = np.bincount(pairs.ravel(), minlength=classes**2).reshape(classes, classes)
    return counts / len(answers.predicted)


def worst_errors(result: Result, task: str, answers: Answers) -> list[Mistake]:
    """Those that most seeds make come first, and then the most confident.

    Of several labels, the most wrongly judged one counts.
    """
    kind = result.tasks[task].kind
    if kind.names:
        said = np.stack([kind.indicators(labels) for labels in answers.predicted])
        wrong = said != kind.indicators(answers.truth)
        blamed = wrong if answers.truth.ndim == 2 else wrong & (said > 0)
        sure = np.where(said, answers.probabilities, 1 - answers.probabilities)
        sizes = (blamed * sure.clip(min=1e-9)).max(2)  # (seeds, rows)
    else:
        sizes = np.abs(answers.predicted - answers.truth)
    seeds, dialogues = (sizes > 0).sum(0), defaultdict(list)
    for row in result.utterances:
        dialogues[row.dialogue].append(row)
    found = []
    for i in np.lexsort((-sizes.sum(0), -seeds))[: min(ERRORS, np.count_nonzero(seeds))]:
        row, seed = answers.rows[i], sizes[:, i].argmax()
        turns = dialogues[row.dialogue]
        at = turns.index(row)
        predicted = list(kind.decode(answers.predicted[seed, [i]].round(3))[0])
        around = turns[max(0, at - BEFORE) : at + AFTER + 1]
        found.append(Mistake(row, predicted, sizes[seed, i], int(seeds[i]), around))
    return found


def scatter(task: str, answers: Answers) -> Panel:
    step = len(answers.truth) // DOTS + 1
    x, y = answers.truth[::step].tolist(), answers.predicted[0, ::step].tolist()
    dots = [Series(name=task, x=x, y=y, scattered=True)]
    title = f"Test: {task}" + f", one utterance in {step}" * (step > 1)
    return Panel(
        title=title, x_label="labelled", y_label="predicted by the first seed", series=dots
    )
