"""A model's answers on some rows, always in fp32, and their probabilities."""

from collections import defaultdict

import numpy as np
import torch

from affectflow.models.base import Model
from affectflow.pipeline.extractors.batching import GPU_FACTOR, groups
from affectflow.pipeline.training.data import Dataset
from affectflow.pipeline.training.metrics import known

TEMPERATURES = np.geomspace(0.25, 16, 121)


def infer(
    model: Model, data: Dataset, rows: list[int], priors: dict[str, list[float]]
) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    """(rows, C) logits by task, and the means of what the model has the trainer watch.

    An utterance with no modality at all gets the class frequencies of train.
    """
    device = next(model.parameters()).device
    units = data.units(rows, model.context)
    steps = torch.stack([column.lengths for column in data.columns.values()]).amax(0).tolist()
    sizes = [sum(max(1, steps[row]) for row in unit) for unit in units]
    budget = (4096 if model.sequences else 512) * (GPU_FACTOR if device.type == "cuda" else 1)
    logits = {
        name: torch.zeros(len(data.speakers), task.classes, device=device)
        for name, task in model.tasks.items()
    }
    watched = defaultdict(list)
    model.eval()
    with torch.no_grad():
        for group in groups(sizes, budget):
            batch, index = data.batch([units[i] for i in group], device, torch.float32)
            output = model(batch)
            for name in logits:
                logits[name][index.to(device, non_blocking=True)] = output.logits[name]
            for name, values in output.watched.items():
                watched[name].append(values)
    result = {name: values.cpu().double().numpy()[rows] for name, values in logits.items()}
    for name, task in model.tasks.items():
        share = np.clip(priors[name], 1e-9, 1 - 1e-9)
        result[name][~data.has_input[rows]] = np.log(
            share / (1 - share) if task.multilabel else share
        )
    joined = {name: torch.cat(values) for name, values in watched.items()}
    return result, {name: values.mean().item() for name, values in joined.items() if len(values)}


def probabilities(logits: np.ndarray, multilabel: bool) -> np.ndarray:
    values = torch.from_numpy(logits)
    return (values.sigmoid() if multilabel else values.softmax(1)).numpy()


def log_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    rows = known(labels)
    logits, labels = logits[rows], labels[rows]
    if labels.ndim == 2:
        terms = np.logaddexp(0, np.where(labels == 1, -logits, logits)).sum(1)
    else:
        terms = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(labels)), labels]
    return float(terms.mean()) if len(terms) else 0.0


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of the logits with the lowest log loss. It changes no predicted label."""
    if not known(labels).any():
        return 1.0
    return float(min(TEMPERATURES, key=lambda t: log_loss(logits / t, labels)))
