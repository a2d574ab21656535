"""A model's variants, each with an interval for its difference from the full model."""

from affectflow.pipeline.reports import bootstrap
from affectflow.pipeline.reports.departures import departures, paper_of
from affectflow.pipeline.reports.document import (
    Cell,
    Column,
    Document,
    Row,
    ScoreTable,
    Variant,
    left_out_note,
)
from affectflow.pipeline.reports.published import beside, facts
from affectflow.pipeline.reports.result import METRIC_NAMES, Result, over_seeds, shared_caveats
from affectflow.pipeline.settings.studies import Bootstrap


def ablations(
    full: Result, variants: list[Variant], left_out: dict[str, str], settings: Bootstrap
) -> Document:
    variants = [Variant(name="", title="full model", result=full.path), *variants]
    results = [Result(variant.result) for variant in variants]
    shared, paper = shared_caveats(results), paper_of(full)
    by_reader = facts("published")["ablations"].get(paper.name, {}) if paper else {}
    theirs, their_notes = beside([full], by_reader)
    notes = [
        f"{over_seeds([full])} Δ is the variant minus the full model.",
        *bootstrap.explanation(full, full, settings),
        *left_out_note(left_out),
        *their_notes,
    ]
    tables = []
    for task in full.tasks:
        metrics = [metric for metric in full.metrics(task) if metric != "macro_f1"]
        rows = []
        for variant, result in zip(variants, results, strict=True):
            if task not in result.tasks:
                continue
            same = result.path == full.path
            found = {} if same else bootstrap.differences(full, result, task, settings)
            cells: list[Cell] = [variant.title, departures(result).source]
            for metric in metrics:
                cells += [result.score("test", task, metric), found.get(metric)]
            note = result.caveats_beyond(shared)
            if variant.name and same:
                note += " The same as the full model here, whose runs it shares."
            detail = "" if variant.name else departures(full).note
            rows.append(Row(cells=cells, note=note.strip(), detail=detail))
        for line in theirs:
            cells = [cell for metric in metrics for cell in (line.score(task, metric), None)]
            if any(cells):
                cells = [line.name, line.source, *cells]
                rows.append(Row(cells=cells, kind="published", note=line.note))
        columns = [Column(name="Variant"), Column(name="Source")]
        for metric in map(METRIC_NAMES.__getitem__, metrics):
            columns += [Column(group=task, name=metric), Column(group=task, name=f"Δ {metric}")]
        title = f"Test scores: {task}"
        tables.append(ScoreTable(title=title, columns=columns, rows=rows, notes=notes))
    heading = f"Ablations of {full.model}"
    return Document(heading=heading, corpus=full.corpus, caveats=shared, tables=tables)
