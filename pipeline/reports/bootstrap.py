"""Intervals for the difference between two results, by a paired bootstrap."""

from collections.abc import Sequence

import numpy as np

from affectflow.pipeline.errors import UserError
from affectflow.pipeline.reports.document import Difference
from affectflow.pipeline.reports.result import METRIC_NAMES, Result
from affectflow.pipeline.settings.studies import Bootstrap
from affectflow.pipeline.training.metrics import from_tally, tally

BATCH = 100  # resamples held at once
FEW_UNITS = 30
FEWEST_SPEAKERS = 10  # fewer cannot show how speakers vary


def differences(a: Result, b: Result, task: str, settings: Bootstrap) -> dict[str, Difference]:
    """B minus A on one task's test rows, by metric."""
    first, second = a.labelled(task), b.labelled(task)
    if first != second:
        name = min(first ^ second)[0]
        raise UserError(
            f"{a.path} and {b.path} were scored on different test rows for {task} "
            f"({len(first):,} and {len(second):,}; first difference: {name!r}), so they cannot be "
            "paired. Build both from the same corpus, split and `folds`."
        )
    kind = unit(a)
    units = {row["id"]: row[kind] for row in a.utterances}
    totals = tallies(a, task, units), tallies(b, task, units)
    return interval(*totals, settings, same_seeds=a.seeds == b.seeds)


def unit(result: Result) -> str:
    """What a resample draws whole: the dialogue or, where there are none, the speaker."""
    rows = result.utterances
    speakers = {row["speaker"] for row in rows}
    alone = len({row["dialogue"] for row in rows}) == len(rows)
    return "speaker" if alone and all(speakers) and len(speakers) >= FEWEST_SPEAKERS else "dialogue"


def tallies(result: Result, task: str, units: dict[str, str]) -> np.ndarray:
    answers = result.answers(task)
    dialogues = [units[row["id"]] for row in answers.rows]
    return by_dialogue(
        answers.truth, answers.predicted, dialogues, len(result.tasks[task]["names"])
    )


def by_dialogue(
    truth: np.ndarray, predicted: np.ndarray, dialogues: Sequence[str], classes: int
) -> np.ndarray:
    """(seeds, dialogues, counts), with the dialogues in the order of their names."""
    names, index = np.unique(dialogues, return_inverse=True)
    counts = np.stack([tally(truth, answers, classes) for answers in predicted])
    totals = np.zeros((len(names), len(counts), counts.shape[2]))
    np.add.at(totals, index, counts.swapaxes(0, 1))
    return np.ascontiguousarray(totals.swapaxes(0, 1))


def interval(
    a: np.ndarray, b: np.ndarray, settings: Bootstrap, same_seeds: bool
) -> dict[str, Difference]:
    """Percentile intervals for the mean score of B's seeds minus that of A's.

    A resample draws whole dialogues, the same ones for both sides, and draws seeds. Runs with
    the same seeds are drawn as pairs, so a result differs from itself by exactly zero.
    """
    rng = np.random.default_rng(settings.seed)

    def draw(items: int, times: int) -> np.ndarray:
        return rng.multinomial(items, np.full(items, 1 / items), times).astype(float)

    gaps = []
    for start in range(0, settings.resamples, BATCH):
        times = min(BATCH, settings.resamples - start)
        dialogues, seeds_a = draw(a.shape[1], times), draw(len(a), times)
        seeds_b = seeds_a if same_seeds else draw(len(b), times)
        gaps.append(means(b, dialogues, seeds_b) - means(a, dialogues, seeds_a))
    tail = (1 - settings.level) / 2
    bounds = np.quantile(np.concatenate(gaps, axis=1), [tail, 1 - tail], axis=1)
    whole = [means(x, np.ones((1, x.shape[1])), np.ones((1, len(x))))[:, 0] for x in (a, b)]
    # Rounding keeps a floating-point residue from passing for a difference.
    found = np.vstack([whole[1] - whole[0], bounds]).round(9).T + 0.0
    return {
        metric: Difference(points=points, low=low, high=high)
        for metric, (points, low, high) in zip(METRIC_NAMES, found, strict=True)
    }


def means(totals: np.ndarray, dialogues: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """(metrics, resamples), given how often each resample drew each dialogue and each seed."""
    scores = from_tally(dialogues @ totals)  # each (seeds, resamples)
    return np.array([(scores[metric] * seeds.T).mean(0) for metric in METRIC_NAMES])


def explanation(a: Result, b: Result, settings: Bootstrap) -> list[str]:
    kind = unit(a)
    count = len({row[kind] for row in a.utterances})
    alone = kind == "dialogue" and count == len(a.utterances)
    drawn = "utterances" if alone else f"{kind}s"
    notes = [
        f"Brackets hold a {100 * settings.level:g}% interval from a paired bootstrap over "
        f"{count:,} test {drawn} and the seeds ({settings.resamples:,} resamples). "
        "* marks one that excludes zero; the others may be noise. Intervals are not corrected "
        "for multiple comparisons."
    ]
    if count < FEW_UNITS:
        notes.append(f"With fewer than {FEW_UNITS} {drawn}, the intervals are too narrow.")
    if alone:
        notes.append("The intervals leave out the variation between speakers.")
    if min(len(a.seeds), len(b.seeds)) == 1:
        notes.append("With one seed, the intervals leave out the variation between runs.")
    return notes
