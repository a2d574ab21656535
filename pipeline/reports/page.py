"""Everything that has been run, gathered for the one page of the report."""

import base64
from collections import defaultdict
from pathlib import Path
from typing import Any

from affectflow.pipeline.errors import UserError
from affectflow.pipeline.reports import audit, curves, mistakes, plots
from affectflow.pipeline.reports.comparison import comparable, comparison
from affectflow.pipeline.reports.departures import flat, plain, pretrained, standing
from affectflow.pipeline.reports.document import Column, Document, Panel, Row, Table
from affectflow.pipeline.reports.formats import templates
from affectflow.pipeline.reports.result import METRIC_NAMES, Result, over_seeds, shared_caveats

ERRORS = 6  # shown per model and task


def page(records: dict[str, str], corpora: dict[str, Any]) -> str:
    """`records` has the key of each result and study by its path, and `corpora` their settings."""
    results: dict[str, list[Result]] = defaultdict(list)
    studies: dict[str, list[Document]] = defaultdict(list)
    for path in map(Path, records):
        if path.parent.name != "studies":
            result = Result(path)
            results[result.corpus].append(result)
        elif not path.stem.endswith("_comparison"):  # the report compares every result itself
            study = Document.model_validate_json(path.read_bytes())
            studies[study.corpus].append(study)
    sections = [
        section(name, results[name], studies[name], records, **corpora[name])
        for name in sorted({*results, *studies})
    ]
    helpers = {"plot": plot, "data_url": data_url, "flat": flat, "plain": plain}
    template = templates().get_template("report.html.jinja")
    return template.render(sections=sections, pretrained=pretrained, **helpers)


def section(
    name: str,
    results: list[Result],
    studies: list[Document],
    records: dict[str, str],
    reading: dict[str, Any],
    order: list[str],
) -> dict[str, Any]:
    def rank(model: str) -> tuple[int, str]:
        return order.index(model) if model in order else len(order), model

    results = sorted(results, key=lambda result: rank(result.model))
    studies = sorted(studies, key=lambda study: rank(study.heading.split()[-1]))
    # A study's first result is its full model. The others are shown in its tables alone.
    varied = {path for study in studies for path in list(study.results)[1:]}
    own = [result for result in results if str(result.path) not in varied]
    tested = [result for result in own if "test" in result.record]
    models = {r.model: r for r in own} | {r.model: r for r in tested}
    return {
        "name": name,
        "comparisons": [comparison(group) for group in comparable(tested)],
        "dev": dev_scores(list(models.values())) if models else None,
        "studies": [(s, not s.results.items() <= records.items()) for s in studies],
        "models": [details(result) for result in tested],
        "audit": audit.corpus_audit(own or results, reading) if results else None,
        "masked": audit.masked(results),
        "faces": audit.faces(results),
        "results": list(models.values()),
    }


def dev_scores(results: list[Result]) -> Table:
    tasks = {task: result.metrics(task) for result in results for task in result.tasks}
    wanted = [(task, metric) for task, metrics in tasks.items() for metric in metrics]
    shared, rows = shared_caveats(results), []
    for result in results:
        own = " ".join(caveat for caveat in result.caveats if caveat not in shared)
        rows.append(Row(cells=[result.model, *(result.score("dev", *w) for w in wanted)], note=own))
    columns = [Column(group=task, name=METRIC_NAMES[metric]) for task, metric in wanted]
    note = f"{over_seeds(results)} Each run's epoch was chosen on dev, so these are optimistic."
    return Table(
        title="Dev scores",
        columns=[Column(name="Model"), *columns],
        rows=rows,
        notes=[*shared, note],
    )


def details(result: Result) -> dict[str, Any]:
    tasks = []
    for name, task in result.tasks.items():
        answers = result.answers(name)
        if not answers.rows:
            continue
        matrix = None if task["multilabel"] else mistakes.confusion(answers, len(task["names"]))
        errors = mistakes.confident_errors(result, name, answers, ERRORS)
        counts = None if matrix is None else matrix.tolist()
        tasks.append({"name": name, "labels": task["names"], "confusion": counts, "errors": errors})
    if not (runs := curves.histories(result.folder)):
        raise UserError(f"{result.folder} holds no runs. Delete {result.path} and build it again.")
    panels = curves.learning(result, runs)
    return {"result": result, "standing": standing(result), "tasks": tasks, "panels": panels}


def plot(panels: list[Panel]) -> str:
    return data_url(plots.svg(panels), "image/svg+xml")


def data_url(data: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
