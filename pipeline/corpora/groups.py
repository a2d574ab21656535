"""Finds the rows of a user's table that a drawn split or a fold must keep together."""

from collections import Counter
from collections.abc import Sequence

from affectflow.pipeline.corpora.corpus import SPLITS, Utterance

NEARLY_ALL = 0.8


def assign_groups(rows: Sequence[Utterance]) -> list[str]:
    """Replace each row's `group`, which is the table's or empty, and return notes for the user."""
    notes = []
    groups = _linked(rows, by_speaker=True)
    sizes = Counter(groups)
    if len(sizes) < len(SPLITS) or max(sizes.values()) > NEARLY_ALL * len(rows):
        without = _linked(rows, by_speaker=False)
        if len(set(without)) > len(sizes):
            groups = without
            notes.append(
                "Speakers link nearly every row, so drawn splits and folds do not keep them "
                "apart. A `group` column sets what they keep together."
            )
    for row, group in zip(rows, groups, strict=True):
        row.group = group
    return notes


def _linked(rows: Sequence[Utterance], by_speaker: bool) -> list[str]:
    """Connected components, each named after its first group, speaker or dialogue."""
    kinds = ("group", "speaker", "dialogue")  # a link is a position in this, or 3 for a file
    parent: dict[tuple[int, str], tuple[int, str]] = {}

    def root(link: tuple[int, str]) -> tuple[int, str]:
        while parent.setdefault(link, link) != link:
            parent[link] = parent[parent[link]]
            link = parent[link]
        return link

    for row in rows:
        links = [(2, row.dialogue)]
        if row.group:
            links.append((0, row.group))
        else:
            links += [(1, row.speaker)] if by_speaker and row.speaker else []
            links += [(3, clip.path) for clip in (row.audio, row.video) if clip]
        roots = {root(link) for link in links}
        parent.update(dict.fromkeys(roots, min(roots)))

    roots_of_rows = [root((2, row.dialogue)) for row in rows]
    # Speaker 1 and dialogue 1 may head different components.
    uses = Counter(name for _, name in set(roots_of_rows))
    return [name if uses[name] == 1 else f"{kinds[kind]} {name}" for kind, name in roots_of_rows]
