"""Every model learns continuous and soft labels, as its first task or its second."""

import pytest
import torch
from model_kit import MODELS, build, make_batch

from affectflow.models.base import Task

TASKS = {"valence": Task(1, continuous=True), "emotion": Task(3, names=("sad", "calm", "joy"))}


@pytest.mark.parametrize("order", [1, -1], ids=["continuous first", "soft first"])
@pytest.mark.parametrize("cls", MODELS)
def test_the_loss_of_each_task_falls(cls, order):
    model = build(cls, tasks=dict(list(TASKS.items())[::order]))
    batch = make_batch(model, absent=0.1, longest=3)
    labels = {"valence": torch.randn(9), "emotion": torch.randn(9, 3).mul(3).softmax(1)}
    for name, task in TASKS.items():
        labels[name][3::4] = task.unlabelled

    def losses():
        logits = model.eval()(batch).logits
        return torch.stack([task.loss(logits[name], labels[name]) for name, task in TASKS.items()])

    before, optimizer = losses(), torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(15):
        optimizer.zero_grad()
        model.train().loss(batch, labels)["loss"].backward()
        optimizer.step()
    assert (losses() < before).all()
