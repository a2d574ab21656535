"""Any two results side by side."""

from affectflow.pipeline.errors import UserError
from affectflow.pipeline.reports import bootstrap
from affectflow.pipeline.reports.document import Column, Document, Row, Table
from affectflow.pipeline.reports.result import METRIC_NAMES, Result, over_seeds, shared_caveats
from affectflow.pipeline.settings.studies import Bootstrap


def pair(a: Result, b: Result, settings: Bootstrap) -> Document:
    for result in (a, b):
        if "test" not in result.record:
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
    own = [f"{n}: {c}" for n, r in (("A", a), ("B", b)) for c in r.caveats if c not in shared]
    table = Table(
        title=f"Test scores of A, {a.path.stem}, and B, {b.path.stem}",
        columns=[Column(name=name) for name in ("Task", "Metric", "A", "B", "B − A")],
        rows=rows,
        notes=[over_seeds([a, b]), *bootstrap.explanation(a, b, settings), *own],
    )
    return Document(heading="Two results", corpus=a.corpus, caveats=shared, tables=[table])
