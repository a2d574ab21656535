"""Where a model errs: its test scores by speaker, shift of label, length and missing modality."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

import numpy as np

from affectflow.pipeline.reports.document import Cell, Column, Document, Row, ScoreTable
from affectflow.pipeline.reports.result import (
    METRIC_NAMES,
    Answers,
    OverSeeds,
    Result,
    ScoredUtterance,
    over_seeds,
)
from affectflow.pipeline.training.card import TaskCard
from affectflow.pipeline.training.tasks import reported

SPEAKERS = 10  # the others share a row
FEW = 30  # utterances
LENGTHS = {"1 to 3 words": 3, "4 to 7 words": 7, "8 to 15 words": 15, "16 or more words": np.inf}
WORD = re.compile(r"[\u3040-\u9fff]|\w[^\s\u3040-\u9fff]*")  # a Chinese character counts as one
SHIFTS = ("same as the speaker's last", "changed", "the speaker's first turn")

Rows = Sequence[ScoredUtterance]
Slice = dict[str, np.ndarray]  # by value: True for each row that has it


def errors(result: Result) -> Document:
    tables = [by_slice(result, task, result.answers(task)) for task in result.tasks]
    heading = f"Errors of {result.model}"
    return Document(heading=heading, corpus=result.corpus, caveats=result.caveats, tables=tables)


def by_slice(result: Result, task: str, answers: Answers) -> ScoreTable:
    card, rows = result.tasks[task], answers.rows
    slices = {
        "Speaker": speakers(rows),
        f"Shift of {task}": shifts(rows, task, card),
        "Length": lengths(rows),
        "Missing modality": missing(rows),
    }
    slices = {"All": divide([""] * len(rows))} | {k: x for k, x in slices.items() if len(x) > 1}
    metrics = result.metrics(task) if card.scale else [result.main_metric(task), "accuracy"]
    tallies = np.stack([card.kind.tally(answers.truth, found) for found in answers.predicted])
    lines = []
    for name, values in slices.items():
        for value, chosen in values.items():
            totals = tallies[:, chosen].sum(1)
            scores = (OverSeeds.of(reported(card.kind)[m](totals)).shown(m) for m in metrics)
            cells: list[Cell] = [name, value, int(chosen.sum()), *scores]
            lines.append(Row(cells=cells))
    notes = [over_seeds([result]), "A slice that does not divide these utterances is left out."]
    if any(chosen.sum() < FEW for values in slices.values() for chosen in values.values()):
        notes.append(f"A score on fewer than {FEW} utterances is mostly chance.")
    if card.scale and f"Shift of {task}" in slices:
        notes.append("A value has changed if it moved by more than train's standard deviation.")
    names = ("Slice", "Value", "Utterances", *(METRIC_NAMES[metric] for metric in metrics))
    columns = [Column(name=name) for name in names]
    return ScoreTable(
        title=f"Test scores by slice: {task}", columns=columns, rows=lines, notes=notes
    )


def divide(values: Sequence[str], order: Sequence[str] = ()) -> Slice:
    """Values that `order` does not list come last, the commonest first."""
    found, counts = np.array(values), Counter(values)
    listed = dict.fromkeys([*order, *(value for value, _ in counts.most_common())])
    return {value: found == value for value in listed if counts[value]}


def speakers(rows: Rows) -> Slice:
    counts = Counter(row.speaker for row in rows if row.speaker)
    named = [name for name, _ in counts.most_common(SPEAKERS)]
    rest = f"the other {len(counts) - len(named):,}"
    values = [row.speaker if row.speaker in named else rest if row.speaker else "" for row in rows]
    return divide([value or "not named" for value in values], named)


def shifts(rows: Rows, task: str, card: TaskCard) -> Slice:
    """Against the same speaker's last labelled turn in the dialogue."""
    same, changed, first = SHIFTS
    last: dict[tuple[str, str], tuple[str, ...]] = {}
    values = []
    for row in rows:
        now, before = row.labels[task], last.get((row.dialogue, row.speaker))
        if before and card.scale:
            moved = abs(float(now[0]) - float(before[0])) > card.scale.deviation
        else:
            moved = set(now) != set(before or ())
        values.append(first if not before else changed if moved else same)
        last[row.dialogue, row.speaker] = now
    return divide(values, SHIFTS)


def lengths(rows: Rows) -> Slice:
    names, limits = list(LENGTHS), list(LENGTHS.values())
    counts = (len(WORD.findall(row.text)) for row in rows)
    return divide([names[bisect_left(limits, n)] if n else "no words" for n in counts], names)


def missing(rows: Rows) -> Slice:
    return divide([" and ".join(row.missing or ()) or "none" for row in rows], ["none"])
