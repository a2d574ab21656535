"""What training recorded after each epoch, as panels to plot."""

from collections.abc import Callable
from itertools import starmap
from statistics import fmean, pstdev

from affectflow.pipeline.reports.document import Column, Panel, Row, ScoreTable, Series
from affectflow.pipeline.reports.result import METRIC_NAMES, Result
from affectflow.pipeline.training.card import TaskCard
from affectflow.pipeline.training.history import Epoch, best_epoch, read_history

History = list[Epoch]


def histories(result: Result) -> list[tuple[str, History, int]]:
    """Each run's name and history, with the epoch that was kept."""
    folds = [f"/fold{fold + 1}" for fold in range(result.protocol.folds)] or [""]
    runs = [f"seed{seed}{fold}" for seed in result.provenance.settings["seeds"] for fold in folds]
    return [
        (run.replace("/", " "), read_history(result.file(f"{run}/history.json")), kept)
        for run, kept in zip(runs, result.provenance.epochs_chosen, strict=True)
    ]


def learning(result: Result) -> list[Panel]:
    """A line per run, with a ring on the epoch that was kept."""
    runs = histories(result)

    def panel(title: str, unit: str, measure: Callable[[Epoch], float]) -> Panel:
        series = [
            Series(name=run, x=[x.epoch for x in epochs], y=list(map(measure, epochs)), mark=kept)
            for run, epochs, kept in runs
        ]
        return Panel(title=title, x_label="epoch (ring: kept)", y_label=unit, series=series)

    def dev(task: str, card: TaskCard) -> Panel:
        metric, unit = ("ccc", "") if card.scale else ("weighted_f1", "%")
        found = panel(f"Dev {METRIC_NAMES[metric]}: {task}", unit, lambda x: x.dev[task][metric])
        return found.replace(limits=card.kind.limits)

    return [
        panel("Training loss", "all terms", lambda epoch: epoch.train["loss"]),
        panel("Dev loss", "log loss", lambda epoch: epoch.dev_loss),
        *starmap(dev, result.tasks.items()),
    ]


def stops(result: Result) -> ScoreTable:
    """Why each run ended where it did."""
    settings, rows = result.provenance.settings["model"], []
    solved = settings.get("optimizer") == "lbfgs"
    for run, history, kept in histories(result):
        best, last = best_epoch(history), len(history)
        if solved:
            why = "Each epoch is one penalty, and " + (
                "all were tried." if last == settings["epochs"] else "weaker ones scored no better."
            )
        elif last < settings["epochs"]:
            why = f"The dev score had not risen since epoch {best}."
        else:
            why = "It reached the limit of `epochs`." + " Dev was still rising." * (best == last)
        rows.append(Row(cells=[run, last, kept, why]))
    columns = [Column(name=name) for name in ("Run", "Epochs", "Kept", "Why it stopped")]
    return ScoreTable(title="How training ended", columns=columns, rows=rows)


def modality_weights(result: Result, runs: list[History]) -> list[Panel]:
    """DELTA's mean weights on dev, for the epochs that every run reached."""
    gate = result.provenance.settings["model"].get("mdw", {})
    if not gate.get("enabled") or gate["gate"] != "softmax":
        return []  # the other gate is cancelled by the normalisation after it
    epochs = list(zip(*runs, strict=False))
    panels = []
    for task in result.tasks:
        series = []
        for modality in result.extractors:
            key = f"weight/{task}/{modality}"
            values = [[e.watched[key] for e in epoch if key in e.watched] for epoch in epochs]
            if values and all(values):
                x = [epoch[0].epoch for epoch in epochs]
                means, spread = list(map(fmean, values)), list(map(pstdev, values))
                series.append(Series(name=modality, x=x, y=means, spread=spread))
        title = f"Modality weights: {task}"
        panels.append(Panel(title=title, x_label="epoch", y_label="mean on dev", series=series))
    return panels
