"""`affectflow clean`: free what nothing needs of work/, and say what holds the rest."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from affectflow.pipeline.cache import lock, sources
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.files import ANY_HASH, WORK, remove
from affectflow.pipeline.reports.result import results_on_disk
from affectflow.pipeline.settings.project import Project
from affectflow.pipeline.stages import features, score
from affectflow.pipeline.stages.decode import MEDIA
from affectflow.pipeline.stages.job import JOBS, REQUESTS, SPECS, Job
from affectflow.pipeline.stages.planner import Planner

KEY = re.compile(f"(?<![0-9a-f]){ANY_HASH}(?![0-9a-f])")
UNFINISHED = " (unfinished)"
SHOWN = 20  # holders


def clean(project: Project, dry_run: bool, media: bool, unfinished: bool) -> Iterator[str]:
    """Delete, and yield the lines to print. `media` and `unfinished` free those as well."""
    if lock.free_dead_locks():
        raise UserError(
            "A run holds this folder. Wait for it, or if it was killed on another machine, free "
            "the folder with `affectflow run --unlock`."
        )
    held = {
        name: keys
        for name, keys in holders(project).items()
        if not (unfinished and name.endswith(UNFINISHED))
    }
    needed = set[str]().union(*held.values())
    entries = {path: key[0] for path in WORK.glob("*/*") if (key := KEY.search(path.name))}
    unneeded = [
        path
        for path, key in entries.items()
        if key not in needed or path.suffix == ".part" or (media and path.parent.name in MEDIA)
    ]
    sizes = {path: size(path) for path in entries}
    freed = sum(size(path, only_unlinked=True) for path in unneeded)
    if not dry_run:
        for path in [*unneeded, sources.CODE_HASHES]:
            remove(path)
        if unfinished:
            remove(REQUESTS)
    yield f"{'Would delete' if dry_run else 'Deleted'} {len(unneeded):,} items, {amount(freed)}."

    kept = {path: entries[path] for path in entries.keys() - unneeded}
    shares = {name: sum(sizes[p] for p in kept if kept[p] in keys) for name, keys in held.items()}
    if kept:
        total = amount(sum(sizes[path] for path in kept))
        yield f"work/ keeps {total} for these, which share much of it:"
        largest = sorted(filter(shares.get, shares), key=shares.__getitem__, reverse=True)
        yield from (f"  {amount(shares[name]):>10}  {name}" for name in largest[:SHOWN])
        yield "To free it, delete those that you are done with, or pass --unfinished."
    if decoded := sum(sizes[path] for path in kept if path.parent.name in MEDIA):
        yield f"Decoded media take {amount(decoded)} of it. --media frees them alone."


def holders(project: Project) -> dict[str, set[str]]:
    """The keys behind each result and feature file, as it was made and as it would be made now."""
    files = {str(result.path): [result.path] for result in results_on_disk()}
    files |= {str(path): [path] for path in Path("features").glob("*/[!.]*.json")}
    for card in Path("results").glob("*/**/model.json"):  # one of format 1 may need work/finetune
        files.setdefault(f"{Path(*card.parts[:2])}.json", []).append(card)
    for request in REQUESTS.rglob("[!.]*.json"):
        files[f"{request.relative_to(REQUESTS)}{UNFINISHED}"] = [request]

    def require(job: Job) -> None:
        if not job.output.exists():
            raise UserError("The corpus is not unpacked.")

    planner, held = Planner(project, require), {}
    for name, paths in files.items():
        held[name] = keys_behind([path.read_text("utf-8", "replace") for path in paths], planner)
        with suppress(UserError):  # the corpus or the model may be gone
            held[name] |= keys_behind(
                [plan_now(planner, Path(name.removesuffix(UNFINISHED))).key], planner
            )
    unpacked = (job for job in planner.jobs.values() if job.rule == "prepare")
    return held | {f"the unpacked corpus {job.corpus}": {job.key} for job in unpacked}


def plan_now(planner: Planner, path: Path) -> Job:
    if path.parts[0] == "features":
        return features.plan(planner, path.parent.name, path.stem)
    corpus, _, model = path.stem.rpartition("_")
    return (score.plan_dev if path.parent.name == "dev" else score.plan)(planner, corpus, model)


def keys_behind(texts: list[str], planner: Planner) -> set[str]:
    """Every key that the texts mention, and that those keys' jobs do, at any remove."""
    found: set[str] = set()
    while texts:
        for key in set(KEY.findall(texts.pop())) - found:
            found.add(key)
            texts += planner.jobs[key].inputs if key in planner.jobs else []
            saved = (folder / f"{key}.json" for folder in (JOBS, SPECS))
            texts += [path.read_text("utf-8") for path in saved if path.exists()]
    return found


def size(path: Path, only_unlinked: bool = False) -> int:
    """A file that features/ links to as well is not freed by deleting it here."""
    files = (file.lstat() for file in (path, *path.rglob("*")) if not file.is_dir())
    return sum(file.st_size for file in files if not (only_unlinked and file.st_nlink > 1))


def amount(size: int) -> str:
    return f"{size / 1e9:,.2f} GB" if size >= 1e8 else f"{size / 1e6:.1f} MB"
