import numpy as np
import pytest
from sklearn import metrics as sk

from affectflow.pipeline.training import metrics

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # absent classes are the point


@pytest.mark.parametrize("seed", range(25))
def test_single_label_scores_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    rows, classes = rng.integers(2, 30), rng.integers(2, 9)
    labels = np.append(rng.integers(-1, classes, rows), 0)
    probabilities = rng.dirichlet(np.ones(classes), rows + 1)
    found = metrics.score(labels, probabilities)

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
    found, guess = metrics.score(truth, probabilities), probabilities > 0.5

    for average in ("weighted", "micro", "samples"):
        expected = sk.f1_score(truth, guess, average=average)
        assert found[f"{average}_f1"] == pytest.approx(100 * expected), average
    assert found["accuracy"] == pytest.approx(100 * sk.accuracy_score(truth, guess))
