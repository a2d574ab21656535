"""Each kind of task against scikit-learn and PyTorch."""

import numpy as np
import pytest
import torch
from sklearn import metrics as sk
from sklearn.utils.class_weight import compute_class_weight

from affectflow.pipeline.training import metrics
from affectflow.pipeline.training.tasks import REPORTED, MultiLabel, SingleLabel

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # absent classes are the point


def scores(kind, labels, probabilities):
    total = kind.total(labels, probabilities)
    found = {name: metric(total) for name, metric in REPORTED[type(kind)].items()}
    return found | {"per_class_f1": metrics.per_class_f1(total)}


@pytest.mark.parametrize("seed", range(25))
def test_single_label_scores_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    rows, classes = rng.integers(2, 30), rng.integers(2, 9)
    labels = np.append(rng.integers(-1, classes, rows), 0)
    probabilities = rng.dirichlet(np.ones(classes), rows + 1)
    found = scores(SingleLabel(tuple("abcdefgh"[:classes])), labels, probabilities)

    truth, guess = labels[labels >= 0], probabilities.argmax(1)[labels >= 0]
    expected = {f"{a}_f1": sk.f1_score(truth, guess, average=a) for a in ("weighted", "macro")}
    expected["accuracy"] = sk.accuracy_score(truth, guess)
    expected["mean_recall"] = sk.balanced_accuracy_score(truth, guess)
    expected["per_class_f1"] = sk.f1_score(truth, guess, labels=range(classes), average=None)
    for name, value in expected.items():
        assert found[name] == pytest.approx(100 * value), name


@pytest.mark.parametrize("seed", range(25))
def test_multi_label_scores_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 30), rng.integers(2, 7)
    truth, probabilities = (rng.random(shape) < 0.3).astype(int), rng.random(shape) ** 2
    found = scores(MultiLabel(tuple("abcdefgh"[: shape[1]])), truth, probabilities)

    for average in ("weighted", "micro", "samples"):
        expected = sk.f1_score(truth, probabilities > 0.5, average=average)
        assert found[f"{average}_f1"] == pytest.approx(100 * expected), average
    assert found["accuracy"] == pytest.approx(100 * sk.accuracy_score(truth, probabilities > 0.5))


@pytest.mark.parametrize(
    ("kind", "labels"),
    [
        (SingleLabel(("a", "b", "c")), [("c",), (), ("a",), ("c",)]),
        (MultiLabel(("a", "b", "c")), [("a", "c"), (), ("b",), ("c",)]),
    ],
)
def test_a_kind_agrees_with_itself_and_with_the_models_loss(kind, labels):
    encoded, logits = kind.encode(labels), np.random.default_rng(0).normal(size=(4, 3))
    assert kind.decode(encoded) == labels
    assert kind.known(encoded).tolist() == [True, False, True, True]
    loss = kind.for_model().loss(torch.tensor(logits), torch.tensor(encoded))
    assert kind.log_loss(encoded, logits) == pytest.approx(loss.item())
    probabilities = kind.probabilities(logits)
    np.testing.assert_allclose(kind.probabilities(kind.logits(probabilities)), probabilities)


def test_a_balanced_multi_label_loss_by_hand():
    """A label that one utterance in four has weighs three times as much where it is present."""
    kind = MultiLabel(("a", "b"))
    weights = kind.balanced_weights(np.array([0.25, 0.5])).tolist()
    assert weights == [3, 1]
    labels = torch.tensor(kind.encode([("a",), ("b",), None]))
    loss = kind.for_model(weights).loss(torch.zeros(3, 2), labels)
    assert loss.item() == pytest.approx((4 + 2) / 2 * np.log(2))


def test_balanced_weights_are_scikit_learns():
    labels = np.array([0, 0, 0, 0, 1, 1, 2])
    found = SingleLabel(("a", "b", "c")).balanced_weights(np.bincount(labels) / 7)
    np.testing.assert_allclose(
        found, compute_class_weight("balanced", classes=np.arange(3), y=labels)
    )
