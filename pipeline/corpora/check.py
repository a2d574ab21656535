"""What `affectflow check` reports about a corpus, without decoding anything."""

import os
from collections import Counter
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np

from affectflow.pipeline.corpora.corpus import KINDS, SPLITS, Corpus, Utterance
from affectflow.pipeline.corpora.groups import overlap
from affectflow.pipeline.corpora.reader import walk
from affectflow.pipeline.corpora.readers.utterances import IMAGES
from affectflow.pipeline.files import Record

RECORDINGS = (
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".flv", ".mpg", ".wmv",
    ".wav", ".flac", ".mp3", ".m4a", ".ogg", ".opus", ".aif", ".aiff",
)  # fmt: skip


class Audit(Record):
    """What a corpus's table shows. Each result keeps that of the corpus as it was scored."""

    counts: dict[str, dict[str, int]]  # by split, then by what is counted
    labels: dict[str, dict[str, dict[str, int]]]  # by task, split and class
    overlap: dict[str, dict[str, list[str]]]  # by what is shared, then by pair of splits
    notes: list[str]


def audit(corpus: Corpus) -> Audit:
    main = next(iter(corpus.tasks))
    by_split = {split: [u for u in corpus.utterances if u.split == split] for split in SPLITS}
    labels = {
        task: _value_counts(by_split, task)
        if x.continuous
        else {split: _label_counts(rows, task, x.names) for split, rows in by_split.items()}
        for task, x in corpus.tasks.items()
    }
    counts = {
        split: {
            "utterances": len(rows),
            "labelled": sum(main in row.labels for row in rows),
            "dialogues": len({row.dialogue for row in rows}),
            "speakers": len({row.speaker for row in rows} - {""}),
            "with text": sum(bool(row.text) for row in rows),
            "naming audio": sum(bool(row.audio) for row in rows),
            "naming video": sum(bool(row.video) for row in rows),
        }
        for split, rows in by_split.items()
    }
    notes = corpus.notes + _untrained({t: x for t, x in labels.items() if corpus.tasks[t].names})
    return Audit(counts=counts, labels=labels, overlap=_shared(corpus), notes=notes)


def describe(corpus: Corpus) -> str:
    """The audit, and which of the files that the table names exist."""
    from affectflow.pipeline.corpora.agreement import agreement
    from affectflow.pipeline.corpora.npz import read_features

    found, files, used = audit(corpus), [], set[str]()
    for modality in ("audio", "video"):
        clips = [(u.split, clip.path) for u in corpus.utterances if (clip := getattr(u, modality))]
        named = {path for _, path in clips}
        absent = sorted(path for path in named if not Path(path).is_file())
        used |= named.difference(absent)
        for split, counts in found.counts.items():
            counts[f"with {modality}"] = sum(s == split and path in used for s, path in clips)
        if named:
            files.append(f"{modality}: {len(absent):,} of {len(named):,} missing{_first(absent)}")
    if extra := extra_files(corpus.root, used):
        files.append(f"{len(extra):,} media file(s) that no row names{_first(extra)}")
    for modality, paths in corpus.features.items():
        count = len(read_features(*paths).keys() & {row.id for row in corpus.utterances})
        files.append(f"{paths[0]}: {modality} features for {count:,} utterances")

    lines = [f"{corpus.name} ({corpus.root})", "", *_columns("", found.counts)]
    for task, labels in found.labels.items():
        kind = corpus.tasks[task]
        title = task + " (multi-label)" * kind.multilabel + " (continuous)" * kind.continuous
        lines += ["", *_columns(title, labels)]
    shared = [
        f"{pair} share {len(values):,} of their {kind}{_first(values)}"
        for kind, pairs in found.overlap.items()
        for pair, values in pairs.items()
        if values
    ]
    places = [{row.id: row.split for row in corpus.utterances}]
    caveats = [*corpus.caveats, *overlap(corpus, places, "dev"), *overlap(corpus, places, "test")]
    repairs = [corpus.unsaved.repair] if corpus.unsaved and corpus.unsaved.repair else []
    for title, entries in (
        ("Files", files),
        ("Agreement between raters", list(agreement(corpus))),
        ("Overlap between splits", shared or ["none"]),
        ("Shown beside scores", caveats),
        ("Notes", repairs + found.notes),
    ):
        if entries:
            lines += ["", title, *(f"  {entry}" for entry in entries)]
    return "\n".join(lines)


def _shared(corpus: Corpus) -> dict[str, dict[str, list[str]]]:
    """Its texts include short ones such as "Yeah.", which tie no rows."""
    seen = {f"{kind}s": {split: set[str]() for split in SPLITS} for kind in (*KINDS, "text")}
    for tie in corpus.ties:
        if len(splits := {row.split for row in tie.rows}) > 1:
            for split in splits:
                seen[f"{tie.kind}s"][split].add(tie.name)
    for row in corpus.utterances:
        seen["texts"][row.split].add(" ".join(row.text.casefold().split()))
    return {
        kind: {f"{a} and {b}": sorted(x[a] & x[b] - {""}) for a, b in combinations(SPLITS, 2)}
        for kind, x in seen.items()
    }


def _label_counts(rows: list[Utterance], task: str, names: tuple[str, ...]) -> dict[str, int]:
    counts = Counter(label for row in rows for label in row.labels.get(task, ()))
    return {name: counts[name] for name in names}


def _value_counts(by_split: dict[str, list[Utterance]], task: str) -> dict[str, dict[str, int]]:
    """In five equal parts of a continuous task's range."""
    values = {
        split: [float(row.labels[task][0]) for row in rows if task in row.labels]
        for split, rows in by_split.items()
    }
    edges = np.histogram_bin_edges(np.concatenate(list(values.values())), 5)
    names = [f"{low:.6g} to {high:.6g}" for low, high in pairwise(edges)]
    return {
        split: dict(zip(names, np.histogram(x, edges)[0].tolist(), strict=True))
        for split, x in values.items()
    }


def _untrained(labels: dict[str, dict[str, dict[str, int]]]) -> list[str]:
    return [
        f"The `{task}` label {name!r} is in dev or test but not in train. Is it misspelt?"
        for task, counts in labels.items()
        for name, count in counts["train"].items()
        if not count and counts["dev"][name] + counts["test"][name]
    ]


def extra_files(root: Path, used: set[str]) -> list[str]:
    """Media under the corpus's folder, or beside a file in use, that no row names."""
    used = set(map(os.path.normpath, used))
    found = {os.path.normpath(file.path) for file in walk(root)}
    for folder in {Path(path).parent for path in used - found}:
        found |= {str(path) for path in folder.glob("[!.]*")}
    return sorted(path for path in found - used if path.lower().endswith(RECORDINGS + IMAGES))


def _first(values: list[str]) -> str:
    return f" (first: {values[0][:200]})" if values else ""


def _columns(title: str, counts: dict[str, dict[str, int]]) -> list[str]:
    names = list(counts["train"])
    width = max(24, len(title), *(len(name) + 2 for name in names))
    return [
        f"{title:{width}}" + "".join(f"{split:>9}" for split in SPLITS),
        *(
            f"{'  ' + name:{width}}" + "".join(f"{counts[split][name]:>9,}" for split in SPLITS)
            for name in names
        ),
    ]
