"""Intervals for the difference between two results, by a paired bootstrap."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from affectflow.pipeline.errors import UserError
from affectflow.pipeline.reports.document import Difference
from affectflow.pipeline.reports.result import LOWER_IS_BETTER, Result, digits
from affectflow.pipeline.settings.studies import Bootstrap
from affectflow.pipeline.training.metrics import Metric
from affectflow.pipeline.training.tasks import TaskKind, reported

BATCH = 100  # resamples held at once
FEW_UNITS = 30
FEWEST = 10  # fewer speakers or groups cannot show how they vary
LARGEST = 1 / 3  # nor can groups, if one has more than this share of the rows


class Units(NamedTuple):
    """A way to divide the test rows, whose parts a resample draws whole."""

    name: str
    by_id: dict[str, str]

    @property
    def sizes(self) -> list[int]:
        return list(Counter(self.by_id.values()).values())

    @property
    def drawn(self) -> str:
        alone = self.name == "dialogue" and len(self.sizes) == len(self.by_id)
        return "utterances" if alone else f"{self.name}s"


def differences(a: Result, b: Result, task: str, settings: Bootstrap) -> dict[str, Difference]:
    """B minus A on one task's test rows, by metric."""
    totals, metrics = paired_tallies(a, b, task), reported(a.tasks[task].kind)
    return interval(*totals, metrics, settings, same_seeds=a.seeds == b.seeds)


def paired_tallies(a: Result, b: Result, task: str) -> tuple[np.ndarray, np.ndarray]:
    if conflict := a.conflict(b):
        raise UserError(
            f"{a.path} and {b.path} were made from different {conflict}, so they cannot be "
            "compared. Build both from the same corpus, split and `folds`."
        )
    units = choose_units(a, b)[0].by_id
    return tallies(a, task, units), tallies(b, task, units)


def choose_units(a: Result, b: Result) -> tuple[Units, Units]:
    """The coarsest units of which there are enough to draw, and the coarsest of all.

    Groups count if either result knows them. Speakers count where there are no dialogues.
    """
    shared = {row.id for row in a.utterances} & {row.id for row in b.utterances}

    def units(name: str, result: Result) -> Units:
        return Units(name, {u.id: getattr(u, name) for u in result.utterances if u.id in shared})

    def enough(x: Units) -> bool:
        lopsided = x.name == "group" and max(x.sizes) > LARGEST * len(shared)
        return len(x.sizes) >= FEWEST and not lopsided

    def coarsest(among: list[Units]) -> Units:
        return min([dialogues, *among], key=lambda x: len(x.sizes))

    dialogues = units("dialogue", a)
    speakers = [units("speaker", a)] if len(dialogues.sizes) == len(shared) else []
    known = [x for x in (*speakers, units("group", a), units("group", b)) if all(x.by_id.values())]
    return coarsest(list(filter(enough, known))), coarsest(known)


def tallies(result: Result, task: str, units: dict[str, str]) -> np.ndarray:
    answers = result.answers(task)
    dialogues = [units[row.id] for row in answers.rows]
    return by_dialogue(answers.truth, answers.predicted, dialogues, result.tasks[task].kind)


def by_dialogue(
    truth: np.ndarray, predicted: np.ndarray, dialogues: Sequence[str], kind: TaskKind
) -> np.ndarray:
    """(seeds, dialogues, counts), with the dialogues in the order of their names."""
    names, index = np.unique(dialogues, return_inverse=True)
    counts = np.stack([kind.tally(truth, answers) for answers in predicted])
    totals = np.zeros((len(names), len(counts), counts.shape[2]))
    np.add.at(totals, index, counts.swapaxes(0, 1))
    return np.ascontiguousarray(totals.swapaxes(0, 1))


def interval(
    a: np.ndarray, b: np.ndarray, metrics: dict[str, Metric], settings: Bootstrap, same_seeds: bool
) -> dict[str, Difference]:
    """Percentile intervals for the mean score of B's seeds minus that of A's.

    A resample draws whole units, the same ones for both sides, and draws seeds. Runs with
    the same seeds are drawn as pairs, so a result differs from itself by exactly zero.
    """
    rng, gaps = np.random.default_rng(settings.seed), []
    for times in batches(settings):
        dialogues, seeds_a = draw(rng, a.shape[1], times), draw(rng, len(a), times)
        seeds_b = seeds_a if same_seeds else draw(rng, len(b), times)
        gaps.append(means(metrics, b, dialogues, seeds_b) - means(metrics, a, dialogues, seeds_a))
    tail = (1 - settings.level) / 2
    bounds = np.quantile(np.concatenate(gaps, axis=1), [tail, 1 - tail], axis=1)
    whole = [
        means(metrics, x, np.ones((1, x.shape[1])), np.ones((1, len(x))))[:, 0] for x in (a, b)
    ]
    # Rounding keeps a floating-point residue from passing for a difference.
    found = np.vstack([whole[1] - whole[0], bounds]).round(9).T + 0.0
    return {
        metric: Difference(
            points=points,
            low=low,
            high=high,
            digits=digits(metric),
            lower_is_better=metric in LOWER_IS_BETTER,
        )
        for metric, (points, low, high) in zip(metrics, found, strict=True)
    }


def batches(settings: Bootstrap) -> Iterator[int]:
    return (min(BATCH, left) for left in range(settings.resamples, 0, -BATCH))


def draw(rng: np.random.Generator, items: int, times: int) -> np.ndarray:
    """(times, items): how often each resample holds each item."""
    return rng.multinomial(items, np.full(items, 1 / items), times).astype(float)


def means(
    metrics: dict[str, Metric], totals: np.ndarray, dialogues: np.ndarray, seeds: np.ndarray
) -> np.ndarray:
    """(metrics, resamples), given how often each resample drew each dialogue and each seed."""
    drawn = dialogues @ totals  # (seeds, resamples, counts)
    return np.array([(metric(drawn) * seeds.T).mean(0) for metric in metrics.values()])


def explanation(a: Result, b: Result, settings: Bootstrap) -> list[str]:
    units, coarsest = choose_units(a, b)
    count, drawn = len(units.sizes), units.drawn
    notes = [
        f"Brackets hold a {100 * settings.level:g}% interval from a paired bootstrap over "
        f"{count:,} test {drawn} and the seeds ({settings.resamples:,} resamples). "
        "* marks one that excludes zero; the others may be noise. Intervals are not corrected "
        "for multiple comparisons."
    ]
    if count < FEW_UNITS:
        notes.append(f"With fewer than {FEW_UNITS} {drawn}, the intervals are too narrow.")
    if drawn == "utterances":
        notes.append("The intervals leave out the variation between speakers.")
    elif coarsest.name == "group" and coarsest != units:
        notes.append(
            f"The test rows form {len(coarsest.sizes):,} group(s), too few or too unequal to draw, "
            "so the intervals hold for those groups alone. With `folds`, every group is tested."
        )
    if min(len(a.seeds), len(b.seeds)) == 1:
        notes.append("With one seed, the intervals leave out the variation between runs.")
    return notes
