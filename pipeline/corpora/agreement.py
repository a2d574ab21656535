"""How far a corpus's raters agree, as Krippendorff's alpha. It allows missing ratings."""

from collections.abc import Iterator
from typing import Any

from affectflow.pipeline.corpora.corpus import Corpus, LabelSet

LEVELS = 1000  # the time grows with the square of the distinct values, so more are rounded


def agreement(corpus: Corpus) -> Iterator[str]:
    for task, label_set in corpus.tasks.items():
        rated = [given for u in corpus.utterances if len(given := u.ratings.get(task, [])) > 1]
        if rated:
            scale, value = alpha(rated, label_set)
            yield (
                f"{task}: Krippendorff's alpha ({scale}) is {value:.3f}, over "
                f"{sum(map(len, rated)):,} ratings of {len(rated):,} utterances"
            )


def alpha(rated: list[list[tuple[str, ...]]], label_set: LabelSet) -> tuple[str, float]:
    """The name of the distance between two labels, and alpha by it."""
    from nltk.metrics import AnnotationTask, binary_distance, interval_distance, jaccard_distance

    values: dict[tuple[str, ...], Any] = {x: frozenset(x) for given in rated for x in given}
    scale, distance = "nominal", binary_distance
    if label_set.multilabel:
        scale, distance = "Jaccard", jaccard_distance
    elif label_set.continuous:
        scale, distance = "interval", interval_distance
        values = {label: float(label[0]) for label in values}
        if len(values) > LEVELS:
            step = (max(values.values()) - min(values.values())) / LEVELS
            values = {label: round(value / step) for label, value in values.items()}
    ratings = [(k, i, values[x]) for i, given in enumerate(rated) for k, x in enumerate(given)]
    return scale, AnnotationTask(ratings, distance).alpha()
