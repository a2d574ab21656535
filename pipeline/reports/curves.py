"""What training recorded after each epoch, as panels to plot."""

from statistics import fmean, pstdev

from affectflow.pipeline.reports.document import Panel, Series
from affectflow.pipeline.reports.result import METRIC_NAMES, Result
from affectflow.pipeline.training.history import Epoch, read_history

History = list[Epoch]


def learning(result: Result) -> list[Panel]:
    """A line per run, with a ring on the epoch that was kept."""
    folds = [f"/fold{fold + 1}" for fold in range(result.protocol.folds)] or [""]
    runs = [f"seed{seed}{fold}" for seed in result.seeds for fold in folds]
    histories = {run: read_history(result.file(f"{run}/history.json")) for run in runs}
    task = next(iter(result.tasks))
    metric, scale = ("ccc", "") if result.tasks[task].scale else ("weighted_f1", "%")
    measures = {
        "Training loss": ("all terms", lambda epoch: epoch.train["loss"]),
        "Dev loss": ("log loss", lambda epoch: epoch.dev_loss),
        f"Dev {METRIC_NAMES[metric]}: {task}": (scale, lambda epoch: epoch.dev[task][metric]),
    }
    panels = []
    for title, (unit, measure) in measures.items():
        series = [
            Series(
                name=run.replace("/", " "),
                x=[epoch.epoch for epoch in history],
                y=[measure(epoch) for epoch in history],
                mark=kept,
            )
            for (run, history), kept in zip(
                histories.items(), result.provenance.epochs_chosen, strict=True
            )
        ]
        panels.append(Panel(title=title, x_label="epoch (ring: kept)", y_label=unit, series=series))
    return panels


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
