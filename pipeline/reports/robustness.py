"""Test scores as modalities go missing, for models that were trained with them all."""

from affectflow.pipeline.reports.document import (
    Cell,
    Column,
    Document,
    Hidden,
    Panel,
    Row,
    ScoreTable,
    Series,
)
from affectflow.pipeline.reports.result import METRIC_NAMES, Result, TaskScores, over_seeds

Scores = dict[Hidden, dict[str, TaskScores]]  # then by task
NOTHING = Hidden((), 0)


def robustness(result: Result, scores: Scores) -> Document:
    scores = {NOTHING: result.card.test or {}} | scores
    wanted = [(t, m) for t in result.tasks for m in result.metrics(t) if m != "macro_f1"]
    rows = []
    for case, found in scores.items():
        cells: list[Cell] = [" and ".join(case.modalities) or "nothing", f"{case.share:.0%}"]
        rows.append(Row(cells=[*cells, *(found[t].overall[m].shown(m) for t, m in wanted)]))
    columns = [Column(name="Hidden"), Column(name="From utterances")]
    columns += [Column(group=task, name=METRIC_NAMES[metric]) for task, metric in wanted]
    notes = [
        f"{over_seeds([result])} Nothing is trained again.",
        "Each modality is hidden from its own random share of the utterances. One with no modality "
        "left gets what is usual in train.",
        "Features are hidden after they are made, so an encoder that reads dialogues still carries "
        "some of a hidden turn's text into its neighbours.",
    ]
    return Document(
        heading=f"Robustness of {result.model}",
        corpus=result.corpus,
        caveats=result.caveats,
        tables=[ScoreTable(title="Test scores", columns=columns, rows=rows, notes=notes)],
        panels=[panel(result, task, scores) for task in result.tasks],
    )


def panel(result: Result, task: str, scores: Scores) -> Panel:
    metric, series = result.main_metric(task), []
    for hidden in dict.fromkeys(case.modalities for case in scores if 0 < case.share < 1):
        cases = [NOTHING, *(case for case in scores if case.modalities == hidden)]
        found = [scores[case][task].overall[metric] for case in cases]
        y, spread = [x.mean for x in found], [x.std for x in found]
        name = "each" if len(hidden) > 1 else hidden[0]
        series.append(Series(name=name, x=list(range(len(cases))), y=y, spread=spread))
    return Panel(
        title=f"Missing at test time: {task}",
        x_label="utterances that lose the modality",
        y_label=f"test {METRIC_NAMES[metric]}",
        series=series,
        limits=result.tasks[task].kind.limits,
        ticks=[f"{case.share:.0%}" for case in cases],
    )
