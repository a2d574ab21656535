"""Which tasks and classes a model and a corpus share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from affectflow.pipeline.corpora.corpus import LabelSet
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.training.card import Decisions, TaskCard

Pairs = Sequence[tuple[str, str]]  # names that mean the same, in either order


class Match(NamedTuple):
    """One of the model's tasks, as it is scored on the corpus."""

    theirs: str  # the corpus's name for it
    card: TaskCard  # with the shared classes
    classes: dict[str, str]  # the shared class of each of the corpus's that has one
    members: np.ndarray  # (the model's classes, the shared ones), True where one is the other

    def label(self, given: tuple[str, ...]) -> tuple[str, ...]:
        """Empty if the model could not give it."""
        if self.card.scale:
            return given
        found = tuple(dict.fromkeys(self.classes.get(name, "") for name in given))
        shared = tuple(filter(None, found))
        return shared if self.card.multilabel or len(found) == 1 else ()

    def decide(self, task: TaskCard, probabilities: np.ndarray) -> Decisions:
        """Among the shared classes, by the rule that the model's own dev split gave it."""
        if task.scale:
            return task.decide(probabilities)
        labels = self.card.kind.decide(self.merged(task.weighed(probabilities)))
        return Decisions(labels, self.merged(probabilities))

    def merged(self, probabilities: np.ndarray) -> np.ndarray:
        if self.card.multilabel:
            return np.column_stack([probabilities[:, own].max(1) for own in self.members.T])
        sums = probabilities @ self.members
        return sums / sums.sum(1, keepdims=True).clip(min=1e-300)


def match(
    ours: Mapping[str, TaskCard], theirs: Mapping[str, LabelSet], tasks: Pairs, labels: Pairs
) -> dict[str, Match]:
    """By the model's name for each task. Names match whatever their case.

    A task that cannot be scored is left out, unless no other can.
    """
    check_named("--tasks", tasks, [*ours, *theirs])
    same = Synonyms(tasks)
    links = [(a, b) for a in ours for b in theirs if same[a] == same[b]]
    paired = dict(sorted(links, key=lambda link: link[0].casefold() != link[1].casefold()))
    paired = {task: paired[task] for task in ours if task in paired}  # a pair beat a mere name
    if not paired:
        raise UserError(
            f"The model predicts {', '.join(ours)}, and the corpus has {', '.join(theirs)}. If two "
            "of them are one task, pair them, as in `--tasks emotion=feeling`."
        )
    classes = (name for a, b in paired.items() for name in (*ours[a].names, *theirs[b].names))
    check_named("--labels", labels, list(dict.fromkeys(classes)))
    found, refusals = {}, []
    for a, b in paired.items():
        try:
            found[a] = match_task(b, ours[a], theirs[b], Synonyms(labels))
        except UserError as error:
            refusals.append(error)
    if not found:
        raise refusals[0]
    return found


def match_task(name: str, ours: TaskCard, theirs: LabelSet, same: "Synonyms") -> Match:
    if bool(ours.scale) != theirs.continuous:
        kinds = ("classes", "continuous values")
        raise UserError(
            f"The model gives {kinds[not theirs.continuous]} for `{name}`, and the corpus has "
            f"{kinds[theirs.continuous]}. See the corpus's `continuous` setting."
        )
    card = ours.replace(temperature=None, shift=0, error=None, weights=None)
    if ours.scale:
        return Match(name, card, {}, np.ones((1, 1), bool))
    meanings = {same[x] for x in theirs.names}
    shared = list(dict.fromkeys(same[x] for x in ours.names if same[x] in meanings))
    if len(shared) < 2:
        raise UserError(
            f"For `{name}`, the model has {', '.join(ours.names)}, and the corpus has "
            f"{', '.join(theirs.names)}. Pair two or more, as in `--labels anger=angry joy=happy`."
        )
    names = {key: "+".join(x for x in ours.names if same[x] == key) for key in shared}
    classes = {x: names[same[x]] for x in theirs.names if same[x] in names}
    members = np.array([[same[x] == key for key in shared] for x in ours.names])
    card = card.replace(
        names=tuple(names.values()),
        neutral=classes.get(theirs.neutral or ""),
        prior=(np.array(ours.prior) @ members).tolist(),
    )
    return Match(name, card, classes, members)


class Synonyms:
    """Gives the same key for names that pairs link, at any remove."""

    def __init__(self, pairs: Pairs) -> None:
        self.keys: dict[str, str] = {}
        for a, b in pairs:
            old, new = self[a], self[b]
            self.keys = {name: new if key == old else key for name, key in self.keys.items()}
            self.keys[old] = new

    def __getitem__(self, name: str) -> str:
        return self.keys.get(name.casefold(), name.casefold())


def check_named(flag: str, pairs: Pairs, known: Iterable[str]) -> None:
    names = {name.casefold(): name for name in known}
    if unknown := [name for pair in pairs for name in pair if name.casefold() not in names]:
        raise UserError(
            f"{flag} names `{unknown[0]}`, which neither the model nor the corpus has. They have "
            f"{', '.join(names.values())}."
        )
