"""A table for a paper: published rows, then the rivals that were run here, then one model."""

import re
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from affectflow.pipeline.errors import SettingsError
from affectflow.pipeline.reports import bootstrap, names
from affectflow.pipeline.reports.departures import inputs, paper_of, stand_ins
from affectflow.pipeline.reports.document import (
    Cell,
    Cited,
    Column,
    Contender,
    Document,
    Ranked,
    Row,
    Score,
    ScoreTable,
)
from affectflow.pipeline.reports.published import OTHER_DATA, Line, beside, facts
from affectflow.pipeline.reports.result import (
    LOWER_IS_BETTER,
    METRIC_NAMES,
    Result,
    over_seeds,
    shared_caveats,
)
from affectflow.pipeline.reports.significance import holm, tested
from affectflow.pipeline.settings.studies import Bootstrap, slug
from affectflow.pipeline.settings.tables import Reference, TableSettings
from affectflow.pipeline.training.cost import COST, Cost

RUN_HERE = Cited(text="Run under one protocol", keys=[])


class Measure(NamedTuple):
    """A column of scores."""

    task: str
    metric: str
    label: str | None = None  # the class, for its F1


def paper_table(
    contenders: list[Contender],
    settings: TableSettings,
    test: Bootstrap,
    own: list[Reference],
    left_out: Sequence[str] = (),
) -> Document:
    """The last contender is ours. With a column for each class, each task has its own table."""
    *rivals, last = contenders
    if not re.search(r"\bours\b", last.name.text, re.IGNORECASE):
        last = last.replace(name=last.name.replace(text=names.qualified(last.name.text, "ours")))
    results = [Result(contender.result) for contender in contenders]
    builder = Builder([x.name for x in (*rivals, last)], results, settings, test)
    ours = results[-1]
    corpus = facts("names")["corpora"].get(ours.corpus, ours.corpus)
    caption = settings.caption or f"Test scores on {corpus}."
    label = settings.label or f"tab:{slug(ours.corpus)}-{slug(ours.model)}"
    if settings.classes and len(ours.tasks) > 1:
        tables = [
            builder.table([task], f"{caption} Task: {task}.", f"{label}-{number}")
            for number, task in enumerate(ours.tasks, 1)
        ]
    else:
        tables = [builder.table(list(ours.tasks), caption, label)]
    tables = [table.replace(notes=[*table.notes, *left_out]) for table in tables]
    cells = (cell for table in tables for row in table.rows for cell in (row.block, row.cells[0]))
    keys = (key for cell in cells if isinstance(cell, Cited) for key in cell.keys)
    return Document(
        heading=f"{contenders[-1].name.text} and its rivals",
        corpus=ours.corpus,
        caveats=builder.shared,
        tables=tables,
        references=names.references(keys, own),
    )


class Builder:
    def __init__(
        self, titles: list[Cited], results: list[Result], settings: TableSettings, test: Bootstrap
    ) -> None:
        self.titles, self.results, self.settings, self.test = titles, results, settings, test
        *self.rivals, self.ours = results
        self.shared = shared_caveats(results)

    def table(self, tasks: list[str], caption: str, label: str) -> ScoreTable:
        measures = [measure for task in tasks for measure in self.measures(task)]
        tests = {
            task: [
                tested(rival, self.ours, task, self.test) if task in rival.tasks else {}
                for rival in self.rivals
            ]
            for task in tasks
        }
        costs = self.costs()
        filled = [*(self.ranked(m, tests[m.task]) for m in measures), *costs.values()]
        quoted, warnings = self.quoted(measures)
        sources = dict.fromkeys(key for line in quoted for key in names.cited(line.paper).keys)
        block, rows = Cited(text="As published in", keys=list(sources)), []
        for line in quoted:
            scores = (line.score(*m) for m in measures)
            said: list[Cell] = [names.cited(line.name), *scores, *[None] * len(costs)]
            rows.append(Row(cells=said, kind="published", block=block))
        for title, result, *cells in zip(self.titles, self.results, *filled, strict=True):
            note = " ".join(filter(None, [result.caveats_beyond(self.shared), self.unlike(result)]))
            kind: Literal["ours", "rival"] = "ours" if result is self.ours else "rival"
            heading = RUN_HERE if quoted else None
            rows.append(Row(cells=[title, *cells], kind=kind, note=note, block=heading))
        columns = [Column(name="Model")]
        for task, metric, name in measures:
            group = "F1 by class" if name else task * (len(tasks) > 1)
            columns.append(Column(group=group, name=name or METRIC_NAMES[metric]))
        columns += [Column(name=name) for name in costs]
        notes = [*self.explanation(bool(quoted))] if self.settings.notes else []
        notes += [*self.features(bool(quoted)), *warnings]
        return ScoreTable(title=caption, label=label, columns=columns, rows=rows, notes=notes)

    def measures(self, task: str) -> list[Measure]:
        known, kind = self.ours.metrics(task), self.ours.tasks[task].kind
        if self.settings.metrics:
            metrics = [metric for metric in self.settings.metrics if metric in known]
        elif kind.neutral:  # the others are mostly that class's score
            metrics = list(kind.without_neutral())
        else:
            metrics = [metric for metric in known if metric != "macro_f1"]
        if not metrics:
            raise SettingsError(
                f"`studies.tables.{self.ours.model}.metrics` has none that the task {task} is "
                f"scored by. Add one of {', '.join(known)}."
            )
        classes = [Measure(task, "per_class_f1", name) for name in kind.names]
        return classes * self.settings.classes + [Measure(task, metric) for metric in metrics]

    def ranked(self, measure: Measure, tests: list[dict[str, float]]) -> list[Cell]:
        """Scores that print the same are tied. Each column is one family of tests."""
        scores = [result.score("test", *measure) for result in self.results]
        shown = [round(score.mean, score.digits) for score in scores if score]
        top = min(shown) if measure.metric in LOWER_IS_BETTER else max(shown) or None
        raw = {i: found[measure.metric] for i, found in enumerate(tests) if measure.metric in found}
        adjusted = dict(zip(raw, holm(list(raw.values())), strict=True))
        return [
            score
            and Ranked(
                mean=score.mean,
                std=None if measure.label else score.std,
                digits=score.digits,
                best=len(shown) > 1 and round(score.mean, score.digits) == top,
                p=adjusted.get(i),
                marked=adjusted.get(i, 1) < 1 - self.test.level,
            )
            for i, score in enumerate(scores)
        ]

    def costs(self) -> dict[str, list[Cell]]:
        """By column. A result of an earlier version has none."""
        found: dict[str, list[Cell]] = {"Parameters": [], "Minutes": []}
        for result in self.results:
            files = (result.folder / name for name in result.card.files)
            runs = [Cost.read(file) for file in files if file.name == COST]
            minutes = [run.seconds / 60 for run in runs if run.seconds is not None]
            found["Parameters"].append(max((run.parameters for run in runs), default=None))
            found["Minutes"].append(Score(mean=fmean(minutes)) if minutes else None)
        wanted = {"Parameters": self.settings.parameters, "Minutes": self.settings.time}
        return {name: cells for name, cells in found.items() if wanted[name]}

    def quoted(self, measures: list[Measure]) -> tuple[list[Line], list[str]]:
        """The published rows that have a score to show, and what must be said of them."""
        lines, notes = beside([self.ours], facts("published")["comparison"])
        lines = [x for x in lines if self.settings.published and any(x.score(*m) for m in measures)]
        if not lines:
            return [], []
        said = ["The published scores are on other data or splits."] * (OTHER_DATA in notes)
        if self.settings.notes:
            said = said or ["The published scores were not made under this protocol."]
            text_only = [line.name for line in lines if line.text_only]
            if text_only and list(self.ours.extractors) != ["text"]:
                said.append(f"Of those, {' and '.join(text_only)} read only the text.")
            said += [note for note in notes if note != OTHER_DATA]
        return lines, said

    def unlike(self, result: Result) -> str:
        def read(x: Result) -> tuple[str, list[str | None]]:
            return inputs(x), [card.name for card in x.provenance.extractors.values()]

        return "" if read(result) == read(self.ours) else f"Other features, for {inputs(result)}."

    def features(self, beside_published: bool) -> Iterator[str]:
        """Stand-ins are named even in a table without notes."""
        paper, small = paper_of(self.ours), self.ours.provenance.settings.get("size") == "small"
        others = stand_ins(self.ours, paper) if paper else []
        note = f"Features for {inputs(self.ours)}."
        if paper and others:
            every = len(others) == len(self.ours.extractors)
            which = "They" if every else f"Those for {' and '.join(others)}"
            yield f"{note} {which} stand in for the {paper.name} paper's."
        elif self.settings.notes or small or beside_published:
            yield note

    def explanation(self, beside_published: bool) -> Iterator[str]:
        yield over_seeds(self.results)
        if self.rivals:
            units, coarsest = bootstrap.choose_units(self.rivals[0], self.ours)
            seeds = min(len(result.seeds) for result in self.results) > 1
            yield "Bold is best" + ", published scores aside" * beside_published + "."
            yield (
                f"† differs from ours (p < {1 - self.test.level:.2g}, paired test over "
                f"{len(units.sizes):,} {units.drawn}{' and the seeds' if seeds else ' alone'}, "
                "with Holm's correction in each column)."
            )
            if self.settings.classes:
                yield "The F1 of single classes is not tested."
            if coarsest.name == "group" and coarsest != units:
                yield f"It holds for the {len(coarsest.sizes):,} test group(s) alone."
        if self.settings.time:
            devices = ", ".join(sorted({result.provenance.device for result in self.results}))
            yield f"Minutes to train one run on {devices}, given the features."
