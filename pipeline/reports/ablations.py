"""A model's variants, each with an interval for its difference from the full model."""

from typing import NamedTuple

from affectflow.pipeline.reports import bootstrap, published
from affectflow.pipeline.reports.departures import paper_of, standing
from affectflow.pipeline.reports.document import Cell, Column, Document, Row, Table, left_out_note
from affectflow.pipeline.reports.result import METRIC_NAMES, Result, over_seeds, shared_caveats
from affectflow.pipeline.settings.studies import Bootstrap


class Variant(NamedTuple):
    name: str
    title: str
    result: Result


def ablations(
    full: Result, variants: list[Variant], left_out: list[list[str]], settings: Bootstrap
) -> Document:
    shared = shared_caveats([full, *(variant.result for variant in variants)])
    theirs = published.for_ablations(paper_of(full).get("name", ""), full)
    source, departures = standing(full)
    notes = [
        f"{over_seeds([full])} Δ is the variant minus the full model.",
        *bootstrap.explanation(full, full, settings),
        *left_out_note(left_out),
        *theirs.notes,
    ]
    tables = []
    for task in full.tasks:
        metrics = [metric for metric in full.metrics(task) if metric != "macro_f1"]
        rows = []
        for name, title, result in [Variant("", "full model", full), *variants]:
            if task not in result.tasks:
                continue
            same = result.path == full.path
            found = {} if same else bootstrap.differences(full, result, task, settings)
            cells: list[Cell] = [title, source if same else standing(result).source]
            for metric in metrics:
                cells += [result.score("test", task, metric), found.get(metric)]
            own = [caveat for caveat in result.caveats if caveat not in shared]
            if name and same:
                own.append("The same as the full model here, whose runs it shares.")
            rows.append(Row(cells=cells, note=" ".join(own), detail="" if name else departures))
        for entry in theirs.entries:
            cells = [cell for metric in metrics for cell in (entry.score(task, metric), None)]
            if any(cells):
                cells = [entry.name, entry.source, *cells]
                rows.append(Row(cells=cells, kind="published", note=entry.note))
        columns = [Column(name="Variant"), Column(name="Source")]
        for metric in map(METRIC_NAMES.__getitem__, metrics):
            columns += [Column(group=task, name=metric), Column(group=task, name=f"Δ {metric}")]
        tables.append(Table(title=f"Test scores: {task}", columns=columns, rows=rows, notes=notes))
    heading = f"Ablations of {full.model}"
    return Document(heading=heading, corpus=full.corpus, caveats=shared, tables=tables)
