"""Continuous tasks and soft labels, from their metrics and losses to training."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import mean_absolute_error

from affectflow.models.base import Task
from affectflow.pipeline.corpora.corpus import LabelSet
from affectflow.pipeline.training.calibration import fit_shift, fit_temperature
from affectflow.pipeline.training.card import TaskCard
from affectflow.pipeline.training.metrics import weighted_f1
from affectflow.pipeline.training.tasks import Continuous, reported, task_kind


def scores(truth, predicted):
    kind = Continuous().fitted(truth := np.array(truth, float))
    total = kind.tally(truth, np.array(predicted, float)).sum(0)
    return {name: float(metric(total)) for name, metric in reported(kind).items()}


def test_the_metrics_of_a_hand_worked_case():
    """The variances are 2/3 and 8/3, the covariance is 4/3, and the means differ by 2."""
    found = scores([1, 2, 3, np.nan], [2, 4, 6, 100])
    assert found == pytest.approx({"ccc": 8 / 22, "pearson": 1, "mae": 2})
    assert scores([1, 2, 4], [0.1] * 3) == pytest.approx({"ccc": 0, "pearson": 0, "mae": 6.7 / 3})


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 999), st.integers(3, 60), st.sampled_from([0, -5, 1e8]))
def test_the_metrics_agree_with_scipy_and_scikit_learn(seed, size, offset):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=size)
    y, p = y + offset, rng.normal(0.3 + rng.normal() * y) + offset
    r = stats.pearsonr(y, p).statistic
    lin = 2 * r * y.std() * p.std() / (y.var() + p.var() + (y.mean() - p.mean()) ** 2)
    expected = {"ccc": lin, "pearson": r, "mae": mean_absolute_error(y, p)}
    assert scores(y, p) == pytest.approx(expected, abs=1e-6)


def test_the_loss_is_the_squared_error_of_the_labelled():
    logits = torch.tensor([[1.0], [5.0], [0.0]], requires_grad=True)
    loss = Task(1, continuous=True).loss(logits, torch.tensor([0.0, torch.nan, 2.0]))
    loss.backward()
    assert loss.item() == 2.5
    assert logits.grad[:, 0].tolist() == [1, 0, -2]


def test_dev_undoes_a_wrong_slope_and_then_matches_the_labels_spread():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=20_000)
    y = 50 + 10 * (0.6 * signal + 0.8 * rng.normal(size=len(signal)))
    card = TaskCard.fit(LabelSet(continuous=True), [(str(value),) for value in y])
    logits = 1.8 * signal[:, None]
    card = card.replace(temperature=fit_temperature(card.kind, y, logits))
    assert card.temperature == pytest.approx(3, rel=0.05)
    card = card.replace(shift=fit_shift(card, y, logits, weighted_f1))
    decided = card.decide(card.calibrated(logits)).labels
    assert scores(y, decided)["ccc"] == pytest.approx(0.6, abs=0.015)  # 0.53 without the shift
    assert card.decide(np.array([[1e6]])).labels == y.max()


@pytest.mark.parametrize("weights", [None, (1.0, 3.0, 0.5)])
def test_soft_labels_cost_what_their_single_ratings_do(weights):
    kind, logits = task_kind("abc", False), torch.tensor([[1.0, 0, -1], [0.5, 2, 0], [9, 0, 0]])
    shares = kind.shares([[("a",), ("b",)], [("c",), ("c",)], []])
    assert shares.tolist() == [[0.5, 0.5, 0], [0, 0, 1], [-1, -1, -1]]
    single = logits[[0, 0, 1, 1]], torch.tensor([0, 1, 2, 2])
    expected = F.cross_entropy(*single, weights and torch.tensor(weights), label_smoothing=0.1)
    found = kind.for_model(weights, 0.1).loss(logits, torch.from_numpy(shares))
    assert found.item() == pytest.approx(expected.item())


def test_a_part_that_needs_classes_gets_thirds_or_the_vote():
    values = torch.tensor([-1, 0.2, 0.5, torch.nan])
    assert Task(1, continuous=True).discretise(values).tolist() == [0, 1, 2, -1]
    shares = torch.tensor([[0.25, 0.75], [-1, -1]])
    assert Task(2).discretise(shares).tolist() == [1, -1]
    assert Task(2, multilabel=True).discretise(shares).tolist() == [[0, 1], [-1, -1]]
