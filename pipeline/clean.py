"""Freeing the keyed outputs that no public path leads to."""

import re
from pathlib import Path

from affectflow.pipeline.errors import UserError
from affectflow.pipeline.files import WORK, description_path, remove

KEY = re.compile(r"(?<![0-9a-f])[0-9a-f]{20}(?![0-9a-f])")


def clean(dry_run: bool) -> tuple[int, int]:
    """Returns how many files and folders went, and their bytes."""
    if any(Path(".snakemake/locks").glob("*.lock")):
        raise UserError(
            "A run holds this folder. Wait for it, or if it was killed, free the folder with "
            "`affectflow run --unlock`."
        )
    needed = needed_keys()
    stages = [folder for folder in WORK.glob("*/") if folder.name not in ("pointers", "hashes")]
    entries = [entry for folder in stages for entry in folder.iterdir()]
    ours = [entry for entry in entries if KEY.search(entry.name)]
    unneeded = [e for e in ours if e.suffix == ".part" or e.name.partition(".")[0] not in needed]
    files = [file.lstat() for entry in unneeded for file in (entry, *entry.rglob("*"))]
    if not dry_run:
        for entry in unneeded:
            remove(entry)
    return len(unneeded), sum({file.st_ino: file.st_size for file in files}.values())


def needed_keys() -> set[str]:
    """Every key that an existing view's own record or its pointer leads to, at any remove."""
    records = [*Path("features").glob("*/*.json"), *Path("results").glob("**/*.json")]
    for pointer in (WORK / "pointers").rglob("*.key"):
        if pointer.relative_to(WORK / "pointers").with_suffix("").exists():
            records.append(pointer)
    needed: set[str] = set()
    while records:
        for key in set(KEY.findall(records.pop().read_text("utf-8"))) - needed:
            needed.add(key)
            if description_path(key).exists():
                records.append(description_path(key))
    return needed
