"""What `affectflow check` reports about a corpus, without decoding anything."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import combinations
from pathlib import Path
from typing import Any

from affectflow.pipeline.corpora.corpus import SPLITS, Corpus, Utterance
from affectflow.pipeline.corpora.own import IMAGES
from affectflow.pipeline.corpora.source import walk

MEDIA = (
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".flv", ".mpg", ".wmv",
    ".wav", ".flac", ".mp3", ".m4a", ".ogg", ".opus", *IMAGES,
)  # fmt: skip


def audit(corpus: Corpus) -> dict[str, Any]:
    """Counts, labels, files and overlap between splits, as JSON."""
    rows = corpus.utterances
    parts = {split: [row for row in rows if row.split == split] for split in SPLITS}
    main = next(iter(corpus.tasks))
    named = {
        "audio": {row.audio.path for row in rows if row.audio},
        "video": {row.video.path for row in rows if row.video},
    }
    absent = {path for path in named["audio"] | named["video"] if not Path(path).is_file()}
    shared: dict[str, Callable[[Utterance], Iterable[str]]] = {
        "speakers": lambda row: [] if corpus.protocol.get("local_speakers") else [row.speaker],
        "groups": lambda row: [row.group],
        "texts": lambda row: [" ".join(row.text.casefold().split())],
        "recordings": lambda row: [clip.path for clip in (row.audio, row.video) if clip],
    }
    labels = {
        task: {split: _label_counts(part, task, names) for split, part in parts.items()}
        for task, (names, _) in corpus.tasks.items()
    }
    return {
        "corpus": corpus.name,
        "root": str(corpus.root),
        "counts": {
            split: {
                "utterances": len(part),
                "labelled": sum(main in row.labels for row in part),
                "dialogues": len({row.dialogue for row in part}),
                "speakers": len({row.speaker for row in part} - {""}),
                "with text": sum(bool(row.text) for row in part),
                "with audio": sum(bool(r.audio and r.audio.path not in absent) for r in part),
                "with video": sum(bool(r.video and r.video.path not in absent) for r in part),
            }
            for split, part in parts.items()
        },
        "labels": labels,
        "multilabel": [task for task, label_set in corpus.tasks.items() if label_set.multilabel],
        "features": {kind: _coverage(corpus, path) for kind, path in corpus.features.items()},
        "named_files": {modality: len(paths) for modality, paths in named.items()},
        "missing_files": {modality: sorted(paths & absent) for modality, paths in named.items()},
        "extra_files": _extra_files(corpus.root, (named["audio"] | named["video"]) - absent),
        "overlap": {kind: _overlap(rows, values) for kind, values in shared.items()},
        "protocol": corpus.protocol,
        "caveats": corpus.caveats,
        "notes": corpus.notes + _untrained(labels),
    }


def describe(audit: dict[str, Any]) -> str:
    lines = [f"{audit['corpus']} ({audit['root']})", "", *_columns("", audit["counts"])]
    for task, counts in audit["labels"].items():
        title = f"{task} (multi-label)" if task in audit["multilabel"] else task
        lines += ["", *_columns(title, counts)]

    files = []
    for modality, paths in audit["missing_files"].items():
        if total := audit["named_files"][modality]:
            files.append(f"{modality}: {len(paths):,} of {total:,} missing{_first(paths)}")
    if extra := audit["extra_files"]:
        files.append(f"{len(extra):,} media file(s) that no row names{_first(extra)}")
    for modality, found in audit["features"].items():
        files.append(f"{found['path']}: {modality} features for {found['utterances']:,} utterances")
    overlap = [
        f"{pair} share {len(values):,} of their {kind}{_first(values)}"
        for kind, pairs in audit["overlap"].items()
        for pair, values in pairs.items()
        if values
    ]
    for title, entries in (
        ("Files", files),
        ("Overlap between splits", overlap or ["none"]),
        ("Shown beside scores", audit["caveats"]),
        ("Notes", audit["notes"]),
    ):
        if entries:
            lines += ["", title, *(f"  {entry}" for entry in entries)]
    return "\n".join(lines)


def _label_counts(rows: list[Utterance], task: str, names: tuple[str, ...]) -> dict[str, int]:
    counts = Counter(label for row in rows for label in row.labels.get(task, ()))
    return {name: counts[name] for name in names}


def _untrained(labels: dict[str, dict[str, dict[str, int]]]) -> list[str]:
    return [
        f"The `{task}` label {name!r} is in dev or test but not in train. Is it misspelt?"
        for task, counts in labels.items()
        for name, count in counts["train"].items()
        if not count and counts["dev"][name] + counts["test"][name]
    ]


def _coverage(corpus: Corpus, path: Path) -> dict[str, Any]:
    from affectflow.pipeline.corpora.npz import read_features

    features = read_features(path)
    return {"path": str(path), "utterances": sum(row.id in features for row in corpus.utterances)}


def _extra_files(root: Path, used: set[str]) -> list[str]:
    """Media under the corpus's folder, or beside a file in use, that no row names."""
    used = set(map(os.path.normpath, used))
    found = {os.path.normpath(file.path) for file in walk(root)}
    for folder in {Path(path).parent for path in used - found}:
        found |= {str(path) for path in folder.glob("[!.]*")}
    return sorted(path for path in found - used if path.lower().endswith(MEDIA))


def _overlap(
    rows: list[Utterance], values: Callable[[Utterance], Iterable[str]]
) -> dict[str, list[str]]:
    seen: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        seen[row.split].update(filter(None, values(row)))
    return {f"{a} and {b}": sorted(seen[a] & seen[b]) for a, b in combinations(SPLITS, 2)}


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
