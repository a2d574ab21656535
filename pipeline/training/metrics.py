"""Scores: percentages for classes, and plain numbers for a continuous task.

Each is a function of counts that add up over utterances, so that training and the bootstrap can
afford many. An undefined score is 0, as in scikit-learn.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

Metric = Callable[[np.ndarray], np.ndarray]  # of a sum of `tally`'s rows, or of an array of sums


def tally(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """(N, C) zeros and ones, to (N, 3C + 3) counts in the order of `Counts`."""
    hits = truth * predicted
    sample_f1 = _ratio(2 * hits.sum(1), truth.sum(1) + predicted.sum(1))
    exact = (truth == predicted).all(1)
    return np.column_stack([hits, truth, predicted, exact, sample_f1, np.ones(len(truth))])


class Counts(NamedTuple):
    hits: np.ndarray  # by class, as are the next two
    support: np.ndarray
    guesses: np.ndarray
    exact: np.ndarray  # utterances with every label right
    sample_f1: np.ndarray  # the sum of each utterance's F1 over its labels
    utterances: np.ndarray

    @classmethod
    def of(cls, total: np.ndarray) -> Self:
        return cls(*np.split(total[..., :-3], 3, axis=-1), *np.moveaxis(total[..., -3:], -1, 0))


def per_class_f1(total: np.ndarray) -> np.ndarray:
    c = Counts.of(total)
    return 100 * _ratio(2 * c.hits, c.support + c.guesses)


def weighted_f1(total: np.ndarray) -> np.ndarray:
    c = Counts.of(total)
    return _ratio((per_class_f1(total) * c.support).sum(-1), c.support.sum(-1))


def macro_f1(total: np.ndarray) -> np.ndarray:
    c = Counts.of(total)
    return _ratio(per_class_f1(total).sum(-1), (c.support + c.guesses > 0).sum(-1))


def micro_f1(total: np.ndarray) -> np.ndarray:
    c = Counts.of(total)
    return 100 * _ratio(2 * c.hits.sum(-1), (c.support + c.guesses).sum(-1))


def samples_f1(total: np.ndarray) -> np.ndarray:
    c = Counts.of(total)
    return 100 * _ratio(c.sample_f1, c.utterances)


def accuracy(total: np.ndarray) -> np.ndarray:
    c = Counts.of(total)
    return 100 * _ratio(c.exact, c.utterances)


def mean_recall(total: np.ndarray) -> np.ndarray:
    c = Counts.of(total)
    return 100 * _ratio(_ratio(c.hits, c.support).sum(-1), (c.support > 0).sum(-1))


def without_neutral(position: int) -> dict[str, Metric]:
    """Over all classes but one, as scikit-learn's `labels` gives them. Its utterances still
    count: to call one of them anything else is a wrong guess."""

    def micro_f1_without_neutral(total: np.ndarray) -> np.ndarray:
        hits, support, guesses = (np.delete(x, position, -1).sum(-1) for x in Counts.of(total)[:3])
        return 100 * _ratio(2 * hits, support + guesses)

    def macro_f1_without_neutral(total: np.ndarray) -> np.ndarray:
        return np.delete(per_class_f1(total), position, -1).mean(-1)

    return by_name(micro_f1_without_neutral, macro_f1_without_neutral)


def tally_values(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """(N,) values, to (N, 7) terms whose sums give their `Moments`."""
    products = truth**2, predicted**2, truth * predicted
    return np.column_stack(
        [np.ones(len(truth)), truth, predicted, *products, abs(truth - predicted)]
    )


class Moments(NamedTuple):
    gap: np.ndarray  # between the two means
    truth: np.ndarray  # its variance
    predicted: np.ndarray
    covariance: np.ndarray
    error: np.ndarray  # the mean absolute one

    @classmethod
    def of(cls, total: np.ndarray) -> Self:
        y, p, yy, pp, yp, error = np.moveaxis(_ratio(total[..., 1:], total[..., :1]), -1, 0)
        # Rounding must not give a constant a variance.
        of_y, of_p = (
            np.where(x > 1e-10 * xx, x, 0) for x, xx in ((yy - y**2, yy), (pp - p**2, pp))
        )
        return cls(y - p, of_y, of_p, np.where(of_y * of_p > 0, yp - y * p, 0), error)


def ccc(total: np.ndarray) -> np.ndarray:
    """Lin's concordance: a correlation that also falls if the means or the spreads differ."""
    m = Moments.of(total)
    return _ratio(2 * m.covariance, m.truth + m.predicted + m.gap**2)


def pearson(total: np.ndarray) -> np.ndarray:
    m = Moments.of(total)
    return _ratio(m.covariance, np.sqrt(m.truth * m.predicted))


def mae(total: np.ndarray) -> np.ndarray:
    return Moments.of(total).error


def by_name(*metrics: Metric) -> dict[str, Metric]:
    return {metric.__name__: metric for metric in metrics}


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 0)


# What training records after each epoch, and can choose the epoch by.
TRACKED = by_name(weighted_f1, accuracy, macro_f1, mean_recall, micro_f1, samples_f1)
OF_VALUES = by_name(ccc, pearson, mae)
