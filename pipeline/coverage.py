"""Which utterances an extractor's shards lack, and why."""

from collections import Counter
from typing import Any

from affectflow.pipeline.store import Store
from affectflow.pipeline.unreadable import check_share

LENGTH_TOLERANCE = 0.5  # seconds, and as a share of the stated length


def coverage(store: Store, modality: str, clips: list[list[Any]], limit: float) -> dict[str, Any]:
    """`clips` has each utterance's id, file and stated length. Stops if too many are unreadable."""
    missing = []
    for name, path, _ in clips:
        if name not in store:
            reason, fault = store.missing.get(name, (f"no {modality}", False))
            missing.append({"id": name, "reason": reason, "unreadable": fault, "file": path})
    faults = {row["id"]: f"{row['file']}: {row['reason']}" for row in missing if row["unreadable"]}
    named = sum(bool(path) for _, path, _ in clips) or len(clips)
    check_share(modality, named, faults, limit)

    seconds = {name: value for shard in store.shards for name, value in shard.seconds.items()}
    notes = {name: found for shard in store.shards for name, found in shard.notes.items()}
    off = [
        {"id": name, "stated": stated, "decoded": seconds[name]}
        for name, _, stated in clips
        if stated is not None
        and name in seconds
        and abs(seconds[name] - stated) > LENGTH_TOLERANCE * max(1, stated)
    ]
    return {
        "counts": {
            "utterances": len(clips),
            "stored": len(store),
            "missing": len(missing),
            **Counter(note for found in notes.values() for note in found),
        },
        "missing": missing,
        "notes": notes,
        "length_differs": off,
    }


def summary(modality: str, missing: list[dict[str, Any]]) -> str:
    """The reasons with their counts, then the first unreadable files."""
    reasons = Counter("unreadable" if row["unreadable"] else row["reason"] for row in missing)
    lines = [f"{modality}: masked " + ", ".join(f"{n:,} ({why})" for why, n in reasons.items())]
    bad = [row for row in missing if row["unreadable"]]
    lines += [f"  {row['file'] or row['id']}: {row['reason']}" for row in bad[:10]]
    return "\n".join(lines)
