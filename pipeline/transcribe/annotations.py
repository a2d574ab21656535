"""Tiers as cues: some tiers are a speaker's words, and the others label those."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from affectflow.pipeline.corpora.raters import RATER
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.transcribe.cues import Cue, spoken
from affectflow.pipeline.transcribe.tiers import Annotated, Mark, Tier

TEXT = {"text", "tx", "transcript", "transcription", "speech", "utterance", "utterances", "default"}
LABELS = re.compile(
    r"(emotion|intent|sentiment|valence|arousal|dominance|affect|mood|label|act|gesture|gaze"
    r"|comment|note|translation|ref|word|phone|syllable)s?\d*"
)
WORD = re.compile(r"[^\W_]+")
BY_RATER = re.compile(rf"(?i)(?:{RATER.pattern})[\W_]*(?:\d+|[a-z])(?![a-z])")
SAME_SPAN = 0.8  # a label that shares this much of its time with one utterance is that one's alone


def read_cues(
    path: Path, file: Annotated, named: Sequence[str], recording: Path
) -> tuple[list[Cue], list[str]]:
    """The cues, and sentences on how they were found. `named` lists the tiers of speech."""
    tiers = {tier.name: tier for tier in file.tiers}
    speech = _speech(path, tiers, named)
    owners = {tier.name: _speaker(tier) for tier in speech}
    others = [tier for tier in file.tiers if tier.name not in owners]
    said = ((owners[tier.name], mark) for tier in speech for mark in tier.marks)
    cues = [Cue(mark.start, mark.end, who, spoken(mark.text)) for who, mark in said]
    cues = sorted(cue for cue in cues or _spans(others) if cue.end > cue.start)
    if not cues:
        raise UserError(f"{path} has no annotation with a value and a length. Check its tiers.")
    columns, strays = defaultdict(list), Counter[str]()
    seconds: dict[tuple[int, str], dict[str, float]] = defaultdict(dict)  # by cue and column
    for tier in others:
        owner = _owner(tier, tiers, owners)
        columns[column := _column(tier, owner, owners)].append(tier.name)
        for mark, shared in zip(tier.marks, _overlaps(tier.marks, cues, owner), strict=True):
            strays[column] += not shared
            for i, length in shared.items():
                seconds[i, column][mark.text] = seconds[i, column].get(mark.text, 0) + length
    roles = [f"speech in {', '.join(owners)}"] * bool(owners)
    roles += [f"`{column}` in {', '.join(names)}" for column, names in columns.items()]
    notes = [f"found {'; '.join(roles)}. To name the tiers of speech, add --tiers."]
    mixed = Counter(column for (_, column), found in seconds.items() if len(found) > 1)
    for column, count in (+strays).items():
        notes.append(
            f"{count:,} annotation(s) of `{column}` lie on no utterance, and are left out."
        )
    for column, count in mixed.items():
        notes.append(
            f"{count:,} utterance(s) have several values of `{column}`. The longest stays."
        )
    offset = next((x for place, x in file.media.items() if place.name == recording.name), 0)
    for i, cue in enumerate(cues):
        given = ((column, seconds.get((i, column))) for column in columns)
        labels = ((column, max(x, key=x.__getitem__)) for column, x in given if x)
        cues[i] = cue._replace(start=cue.start + offset, end=cue.end + offset, labels=(*labels,))
    return cues, [f"{path}: {note}" for note in notes]


def _spans(tiers: list[Tier]) -> list[Cue]:
    """Where no tier has speech, each labelled span is an utterance. Near twins are one."""
    found: dict[str, list[Cue]] = defaultdict(list)
    for who, start, end in sorted((t.participant, *mark[:2]) for t in tiers for mark in t.marks):
        near = (x for x in found[who][-len(tiers) :] if start < x.end)
        if all(min(end, x.end) - start < SAME_SPAN * (max(end, x.end) - x.start) for x in near):
            found[who].append(Cue(start, end, who, ""))
    return [cue for cues in found.values() for cue in cues]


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
    words = set(_words(BY_RATER.sub(" ", tier.name)))
    names = ((x, who) for name, who in owners.items() for x in (who, _without(name, TEXT)))
    named = [(len(x), who) for x, who in names if x and words.issuperset(_words(x))]
    return max(named)[1] if named else tier.participant or None


def _column(tier: Tier, owner: str | None, owners: dict[str, str]) -> str:
    """The tier's name without its speaker's. A rater's name stays, as in `emotion rater 2`."""
    own = " ".join([owner or "", *(name for name, who in owners.items() if who == owner)])
    name = _without(BY_RATER.sub(" ", tier.name), set(_words(own)))
    rater = BY_RATER.search(tier.name)
    return f"{name.replace('@', ' ')} {rater[0] if rater else ''}".strip().lower() or tier.name


def _overlaps(marks: list[Mark], cues: list[Cue], owner: str | None) -> Iterator[dict[int, float]]:
    """For each mark, the seconds that it shares with each cue that it labels."""
    starts, ends = np.array([cue[:2] for cue in cues]).T
    theirs = np.array([owner in (None, cue.speaker) for cue in cues])
    for start, end, _ in marks:
        shared = np.minimum(ends, end) - np.maximum(starts, start)
        hit = theirs & (2 * shared >= np.minimum(ends - starts, end - start))
        fit = hit * shared / (np.maximum(ends, end) - np.minimum(starts, start))
        chosen = [fit.argmax()] if fit.max() >= SAME_SPAN else np.flatnonzero(hit)
        yield {int(i): shared[i] for i in chosen}
