"""Tiers as cues: some tiers are a speaker's words, and the others label those."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from affectflow.pipeline.errors import UserError
from affectflow.pipeline.transcribe.cues import Cue, spoken
from affectflow.pipeline.transcribe.tiers import Annotated, Mark, Tier

TEXT = {"text", "tx", "transcript", "transcription", "speech", "utterance", "utterances", "default"}
LABELS = re.compile(
    r"(emotion|intent|sentiment|valence|arousal|dominance|affect|mood|label|act|gesture|gaze"
    r"|comment|note|translation|ref|word|phone|syllable)s?\d*"
)
WORD = re.compile(r"[^\W_]+")
SAME_SPAN = 0.8  # a label that shares this much of its time with one utterance is that one's alone


def read_cues(path: Path, file: Annotated, named: Sequence[str]) -> tuple[list[Cue], list[str]]:
    """The cues, and sentences on how they were found. `named` lists the tiers of speech."""
    tiers = {tier.name: tier for tier in file.tiers}
    speech = _speech(path, tiers, named)
    owners = {tier.name: _speaker(tier) for tier in speech}
    others = [tier for tier in file.tiers if tier.name not in owners]
    said = ((owners[tier.name], mark) for tier in speech for mark in tier.marks)
    cues = [Cue(mark.start, mark.end, who, spoken(mark.text)) for who, mark in said]
    if not speech:  # the labelled spans are the utterances
        spans = {(m.start, m.end, tier.participant) for tier in others for m in tier.marks}
        cues = [Cue(*span, "") for span in spans]
    if not (cues := sorted((cue for cue in cues if cue.end > cue.start), key=lambda cue: cue[:3])):
        raise UserError(
            f"{path} has no annotation with both a value and a length. Check its tiers."
        )
    labels: list[dict[str, str]] = [{} for _ in cues]
    columns, faults = defaultdict(list), Counter[str]()
    for tier in others:
        owner = _owner(tier, tiers, owners)
        columns[column := _column(tier, owner)].append(tier.name)
        _attach(tier.marks, cues, owner, column, labels, faults)
    roles = [f"speech in {', '.join(owners)}"] * bool(owners)
    roles += [f"`{column}` in {', '.join(names)}" for column, names in columns.items()]
    notes = [f"{path}: found {'; '.join(roles)}. To name the tiers of speech, add --tiers."]
    notes += [f"{path}: {count:,} {fault}." for fault, count in faults.items() if count]
    return [
        Cue(cue.start + file.offset, cue.end + file.offset, *cue[2:4], labels=tuple(given.items()))
        for cue, given in zip(cues, labels, strict=True)
    ], notes


def _words(name: str) -> list[str]:
    return WORD.findall(name.casefold())


def _speech(path: Path, tiers: dict[str, Tier], named: Sequence[str]) -> list[Tier]:
    if named:
        wanted = {name.casefold() for name in named}
        if not (found := [tier for name, tier in tiers.items() if name.casefold() in wanted]):
            raise UserError(
                f"{path} has no tier `{named[0]}` with annotations. Give --tiers some of "
                f"{', '.join(tiers)}."
            )
        return found

    def is_speech(tier: Tier) -> bool:
        words = _words(tier.name)
        labels = tier.controlled or any(map(LABELS.fullmatch, words))
        timed = any(mark.end > mark.start for mark in tier.marks)
        return timed and not labels and (not tier.parent or not TEXT.isdisjoint(words))

    found = list(filter(is_speech, tiers.values()))
    parents = {tier.parent for tier in found}  # these only number or time the text below them
    return [tier for tier in found if tier.name not in parents]


def _without(name: str, words: set[str]) -> str:
    kept = WORD.sub(lambda word: "" if word[0].casefold() in words else word[0], name)
    return re.sub(r"^[\W_]+|[\W_]+$", "", re.sub(r"([\W_])[\W_]+", r"\1", kept))


def _speaker(tier: Tier) -> str:
    return tier.participant or _without(tier.name, TEXT)


def _owner(tier: Tier, tiers: dict[str, Tier], owners: dict[str, str]) -> str | None:
    """The one speaker whom a tier labels, if it has that speaker's root, name or participant."""

    def root(name: str) -> str:
        for _ in tiers:  # no longer, in case a file's tiers form a circle
            name = tiers[name].parent or name if name in tiers else name
        return name

    related = {who for name, who in owners.items() if root(name) == root(tier.name)}
    if len(related) == 1:
        return related.pop()
    words = set(_words(tier.name))
    named = (who for who in owners.values() if who and words.issuperset(_words(who)))
    return tier.participant or max(named, key=len, default=None)


def _column(tier: Tier, owner: str | None) -> str:
    name = _without(tier.name.partition("@")[0], set(_words(owner or "")))
    return name.lower() or tier.name


def _attach(
    marks: list[Mark],
    cues: list[Cue],
    owner: str | None,
    column: str,
    labels: list[dict[str, str]],
    faults: Counter[str],
) -> None:
    """A mark labels the utterances with which it shares half of the shorter one's time."""
    starts, ends = np.array([cue[:2] for cue in cues]).T
    theirs = np.array([owner in (None, cue.speaker) for cue in cues])
    seconds: dict[int, Counter[str]] = defaultdict(Counter)
    for start, end, text in marks:
        shared = np.minimum(ends, end) - np.maximum(starts, start)
        hit = theirs & (2 * shared >= np.minimum(ends - starts, end - start))
        fit = hit * shared / (np.maximum(ends, end) - np.minimum(starts, start))
        chosen = [fit.argmax()] if fit.max() >= SAME_SPAN else np.flatnonzero(hit)
        for i in chosen:
            seconds[int(i)][text] += shared[i]
        faults[
            f"annotation(s) of `{column}` lie on no utterance, and are left out"
        ] += not hit.any()
    for i, found in seconds.items():
        several = len({*found, labels[i].get(column)} - {None}) > 1
        faults[f"utterance(s) have several values of `{column}`, and keep the longest"] += several
        labels[i].setdefault(column, found.most_common(1)[0][0])
