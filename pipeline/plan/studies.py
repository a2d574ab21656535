"""The jobs from results to tables, plots and the report."""

import os
import re
from collections.abc import Callable, Iterable
from functools import cache, reduce
from pathlib import Path
from typing import Any

from affectflow.pipeline import corpora
from affectflow.pipeline.errors import SettingsError
from affectflow.pipeline.files import PACKAGE, described, digest, read_json
from affectflow.pipeline.plan import keys
from affectflow.pipeline.plan import workflow as plan
from affectflow.pipeline.plan.results import POSITIONS, ResultPlan
from affectflow.pipeline.plan.workflow import Planner
from affectflow.pipeline.settings.project import NAME
from affectflow.pipeline.settings.studies import JOIN, Ablation, Need, point

RESULTS = Path("results")
TABLE = r"\.(?:md|csv|tex|png|pdf)"


def comparison(planner: Planner, corpus: str) -> str:
    models = dict.fromkeys(planner.corpus(corpus).settings.studies.compare)
    results = dict(result(planner, corpus, model) for model in models)
    return study("comparison", f"{corpus}: comparing models", results, {"corpus": corpus})


def ablations(planner: Planner, corpus: str, model: str) -> str:
    full = planner.corpus(corpus)
    studies = full.settings.studies
    path, key = result(planner, corpus, model)
    results, variants, left_out = {path: key}, [], []
    for name, ablation in studies.ablations_of(full.settings.models, model).items():
        title, variant = ablation.title or name, f"{model}{JOIN}{name}"
        if lack := lacking_for(full, model, ablation, variant):
            left_out.append([title, lack])
            continue
        own_path, own_key = result(planner, corpus, variant)
        if described(own_key)["trained"] == described(key)["trained"]:
            own_path, own_key = path, key
        results[own_path] = own_key
        variants.append({"name": name, "title": title, "result": own_path})
    spec = {
        "full": path,
        "variants": variants,
        "left_out": left_out,
        "bootstrap": studies.bootstrap.model_dump(),
    }
    return study("ablations", f"{corpus}: ablations of {model}", results, spec)


def sweeps(planner: Planner, corpus: str, model: str) -> str:
    """Every result here is a dev result, so no job behind a sweep holds a test label."""
    full = planner.corpus(corpus)
    settings = full.settings
    path, key = result(planner, corpus, model, dev=True)
    if not (grids := settings.studies.sweeps_of(settings.models, model)):
        raise SettingsError(
            f"`{model}` has no sweeps. Add one, such as "
            f"`studies: {{sweeps: {{{model}: {{lr: {{values: [0.0001, 0.001]}}}}}}}}`."
        )

    def value_in(name: str, setting: str) -> Any:
        values: Any = settings.model(name).model_dump(mode="json", by_alias=True)
        return reduce(lambda found, part: (found or {}).get(part), setting.split("."), values)

    results, axes, left_out = {path: key}, [], []
    for setting, sweep in grids.items():
        title = sweep.title or setting
        if lack := lacking(sweep.needs, modalities(full, model)):
            left_out.append([title, lack])
            continue
        names = [f"{model}{JOIN}{point(setting, value).name}" for value in sweep.values]
        values = [value_in(name, setting) for name in names]
        points = [[value_in(model, setting), path]]
        for name, value in zip(names, values, strict=True):
            if all(value != other for other, _ in points):
                own_path, own_key = result(planner, corpus, name, dev=True)
                results[own_path] = own_key
                points.append([value, own_path])
        if all(isinstance(value, int | float) for value, _ in points):
            points.sort()
        axes.append({"setting": setting, "title": title, "metric": sweep.metric, "points": points})
    trained = described(key)["trained"]
    spec = {"full": path, "trained": trained, "axes": axes, "left_out": left_out}
    return study("sweeps", f"{corpus}: sweeps of {model}", results, spec, trained)


def result(planner: Planner, corpus: str, model: str, dev: bool = False) -> tuple[str, str]:
    """A result's public path and its key."""
    key = planner.key(plan.dev_result if dev else plan.result, corpus=corpus, model=model)
    return f"results/{'dev/' * dev}{corpus}_{model}.json", key


def study(
    module: str, title: str, results: dict[str, str], spec: dict[str, Any], *more: str
) -> str:
    spec = {**spec, "results": results, "order": list(results), "assets": assets()}
    return keys.job(module, title, [*results, *more], spec)


@cache
def assets() -> str:
    """A hash of the templates and the published figures, which no import leads to."""
    folder = PACKAGE / "pipeline/reports"
    files = sorted([*folder.glob("*.yaml"), *folder.glob("templates/*.jinja")])
    return digest([file.read_text("utf-8") for file in files])


def modalities(full: ResultPlan, model: str) -> set[str]:
    return set(full.extractors(model, full.settings.model(model)))


def lacking(needs: Iterable[Need], used: set[str]) -> str:
    met = used | {"audio or video" for _ in used & {"audio", "video"}}
    met |= {"two modalities"} if len(used) > 1 else set()
    return " and ".join(need for need in needs if need not in met)


def lacking_for(full: ResultPlan, model: str, ablation: Ablation, variant: str) -> str:
    """What an ablation needs and the full model does not have, in words."""
    changed = full.settings.model(variant)
    subset = changed.modalities if "modalities" in ablation.changes else None
    if lack := lacking([*ablation.needs, *(subset or [])], modalities(full, model)):
        return lack
    tasks = full.tasks(model, full.settings.model(model))
    for task in changed.tasks or []:
        if task.lower() in POSITIONS and POSITIONS[task.lower()] >= len(full.corpus.tasks):
            return "a second task"
    if set(full.tasks(variant, changed)).isdisjoint(tasks):
        return f"the task {full.tasks(variant, changed)[0]}"
    return ""


def paper(planner: Planner) -> list[str]:
    """The studies of every corpus under raw/, or of the demo if there is none."""
    targets = []
    for corpus in corpora.present() or ["demo"]:
        settings = planner.project.of(corpus)[0]
        targets.append(f"results/{corpus}_comparison.md")
        for model in settings.studies.examine:
            targets.append(f"results/{corpus}_{model}_ablations.md")
            if settings.studies.sweeps_of(settings.models, model):
                targets.append(f"results/{corpus}_{model}_sweeps.md")
    return targets


def report(planner: Planner) -> str:
    """The report shows what is on disk, and waits only for what this run was asked for anyway.

    Any other result as an input would be trained again whenever its settings had changed.
    """
    coming: dict[str, str] = {}
    for target in sorted(planner.workflow.dag_settings.targets):
        named = {"paper": lambda: paper(planner), "demo": lambda: ["results/demo_comparison.md"]}
        for path in named[target]() if target in named else [os.path.relpath(target)]:
            coming |= records_behind(planner, path)
    records = records_on_disk() | coming
    settings = {}
    for name in sorted(set(map(corpus_of, records))):
        general, reading = planner.project.of(name)
        settings[name] = {"reading": reading.model_dump(), "order": general.studies.compare}
    spec = {"records": dict(sorted(records.items())), "corpora": settings, "assets": assets()}
    return keys.job("report", "Writing the report", list(coming), spec)


def corpus_of(record: str) -> str:
    path = Path(record)
    of_a_model = path.parent.name == "studies" and not path.stem.endswith("_comparison")
    return path.stem.rsplit("_", 2 if of_a_model else 1)[0]


PATTERNS: dict[str, Callable[..., str]] = {
    rf"results/(?P<corpus>[^/]+)_(?P<model>{NAME})\.json": plan.result,
    rf"results/dev/(?P<corpus>[^/]+)_(?P<model>{NAME})\.json": plan.dev_result,
    rf"results/(?P<corpus>[^/]+)_comparison{TABLE}": comparison,
    rf"results/(?P<corpus>[^/]+)_(?P<model>{NAME})_ablations{TABLE}": ablations,
    rf"results/(?P<corpus>[^/]+)_(?P<model>{NAME})_sweeps{TABLE}": sweeps,
}


def records_behind(planner: Planner, target: str) -> dict[str, str]:
    """The JSON files that building a target leaves under results/, with their keys."""
    for pattern, describe in PATTERNS.items():
        if match := re.fullmatch(pattern, target):
            key = planner.key(describe, **match.groupdict())
            if target.endswith(".json"):
                return {target: key}
            return {f"results/studies/{Path(target).stem}.json": key, **described(key)["results"]}
    return {}


def records_on_disk() -> dict[str, str]:
    """A study counts while its table exists."""
    studies = (RESULTS / "studies").glob("*_*.json")
    paths = [path for path in studies if (RESULTS / f"{path.stem}.md").exists()]
    found = {}
    for path in [*paths, *RESULTS.glob("*_*.json"), *RESULTS.glob("dev/*_*.json")]:
        try:
            record = read_json(path)
            found[str(path)] = record.get("provenance", record)["key"]
        except (ValueError, KeyError, AttributeError):
            continue  # a user's own file
    return found
