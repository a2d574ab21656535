"""From results to tables, plots and the report."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache, reduce
from operator import getitem
from pathlib import Path
from typing import Any

from pydantic import Field

from affectflow.models import MODELS
from affectflow.pipeline import corpora
from affectflow.pipeline.corpora.reader import UserReaderSettings
from affectflow.pipeline.errors import SettingsError
from affectflow.pipeline.extractors.card import Inputs
from affectflow.pipeline.files import PACKAGE, content_hash, digest, write_text
from affectflow.pipeline.reports.document import (
    Axis,
    Contender,
    Document,
    Layout,
    Point,
    Variant,
    study_files,
)
from affectflow.pipeline.reports.names import name_of
from affectflow.pipeline.reports.published import facts
from affectflow.pipeline.reports.result import METRIC_NAMES, Result, results_on_disk
from affectflow.pipeline.settings.checks import nearest
from affectflow.pipeline.settings.project import Settings
from affectflow.pipeline.settings.studies import AS, JOIN, Ablation, Bootstrap, Need
from affectflow.pipeline.settings.tables import Reference, TableSettings
from affectflow.pipeline.settings.tuning import Keys
from affectflow.pipeline.stages import causal, score, train
from affectflow.pipeline.stages.extract import Extract
from affectflow.pipeline.stages.job import Job, View, load_shared
from affectflow.pipeline.stages.planner import CorpusPlanner, Planner
from affectflow.pipeline.stages.train import SeedRun, Train

REPORT = "results/report.html"


@cache
def templates() -> str:
    """A hash of the templates and the published figures, which no import leads to."""
    folder = PACKAGE / "pipeline/reports"
    return digest([content_hash(p) for p in (folder / "templates", *sorted(folder.glob("*.yaml")))])


class Study(View):
    name: str  # of its files under results/
    results: dict[str, str]  # their keys by path, the full model's first
    templates: str = Field(default_factory=templates)

    def inputs(self) -> list[str]:
        return list(self.results)

    def output(self, key: str) -> str:
        return f"results/{self.name}.md"

    def is_current(self, job: Job) -> bool:
        with suppress(OSError, ValueError):
            return Document.read(Path("results/studies", f"{self.name}.json")).key == job.key
        return False

    def publish(self, document: Document, job: Job) -> None:
        from affectflow.pipeline.reports import formats

        made_from = {path: Result(path).hash for path in self.results}
        formats.publish(document.replace(key=job.key, results=made_from), job.output)


class Comparison(Study):
    rule: str = "comparison"

    def run(self, job: Job) -> None:
        from affectflow.pipeline.reports.comparison import comparison
        from affectflow.pipeline.reports.formats import terminal

        self.publish(document := comparison(list(map(Result, self.results))), job)
        print(terminal(document, document.tables[0]))
        print(f"Per-class scores and departures from the papers are in {job.output}.\n")


class Table(Study):
    rule: str = "table"
    contenders: list[Contender]  # ours is the last
    settings: TableSettings
    bootstrap: Bootstrap
    references: list[Reference]
    left_out: list[str]  # a sentence for each rival that cannot learn these tasks

    def run(self, job: Job) -> None:
        from affectflow.pipeline.reports.formats import bib
        from affectflow.pipeline.reports.paper_table import paper_table

        document = paper_table(
            self.contenders, self.settings, self.bootstrap, self.references, self.left_out
        )
        write_text(job.output.with_suffix(".bib"), bib(document))
        self.publish(document, job)


class Ablations(Study):
    rule: str = "ablations"
    variants: list[Variant]
    left_out: dict[str, str]  # what each needs, by its title
    bootstrap: Bootstrap

    def run(self, job: Job) -> None:
        from affectflow.pipeline.reports.ablations import ablations

        full = Result(next(iter(self.results)))
        self.publish(ablations(full, self.variants, self.left_out, self.bootstrap), job)


class Errors(Study):
    rule: str = "errors"

    def run(self, job: Job) -> None:
        from affectflow.pipeline.reports.slices import errors

        self.publish(errors(Result(next(iter(self.results)))), job)


class Sweeps(Study):
    """Every result here is a dev result, so no job behind a sweep holds a test label."""

    rule: str = "sweeps"
    axes: list[Axis]
    left_out: dict[str, str]
    runs: list[SeedRun]  # of the full model

    unkeyed = {"runs"}

    def inputs(self) -> list[str]:
        return [*self.results, *(run.output for run in self.runs)]

    def run(self, job: Job) -> None:
        from affectflow.pipeline.reports import plots
        from affectflow.pipeline.reports.sweeps import sweeps
        from affectflow.pipeline.training.history import read_history

        histories = [read_history(run.folder / "history.json") for run in self.runs]
        document = sweeps(Result(next(iter(self.results))), self.axes, self.left_out, histories)
        plots.write(document, job.output)
        self.publish(document, job)


class Report(View):
    """It shows what is on disk, and waits only for what this run was asked for anyway.

    Any other result as an input would be trained again whenever its settings had changed.
    """

    rule: str = "report_page"
    waits_for: list[str]
    layouts: dict[str, Layout]  # by corpus; "" stands for any other
    templates: str = Field(default_factory=templates)

    unkeyed = {"waits_for"}

    def inputs(self) -> list[str]:
        return self.waits_for

    def output(self, key: str) -> str:
        return REPORT

    def is_current(self, job: Job) -> bool:
        page = job.output.read_text("utf-8", "replace")
        return mark(job, results_on_disk(), studies_on_disk()) in page

    def run(self, job: Job) -> None:
        from affectflow.pipeline.reports.page import page

        results, studies = results_on_disk(), studies_on_disk()
        faces = {result.corpus: found for result in results if (found := faces_behind(result))}
        html = page(results, studies, self.layouts, faces)
        write_text(job.output, html + mark(job, results, studies))


def mark(job: Job, results: list[Result], studies: list[Document]) -> str:
    """Ends the page, and says what it was made from."""
    shown = [job.key, *(result.hash for result in results), *(s.model_dump_json() for s in studies)]
    return f"<!-- {digest([shown, study_files()])} -->\n"


def studies_on_disk() -> list[Document]:
    """A study counts while its table exists. The report makes its own comparisons and slices."""
    found = []
    for path in sorted(Path("results/studies").glob("[!.]*.json")):
        table = Path("results", f"{path.stem}.md")
        if (
            path.stem.endswith(("_ablations", "_sweeps", "_tuning", "_robustness"))
            and table.exists()
        ):
            with suppress(ValueError):
                found.append(Document.read(path))
    return found


def faces_behind(result: Result) -> list[Inputs]:
    """The shards of frames and faces that a result was made from, while work/ holds them."""
    with suppress(OSError, ValueError, KeyError):
        trained = load_shared(score.Score, result.provenance.key).runs[0].output
        by_role = load_shared(Train, Path(trained).name).shards
        shards = (s for role in by_role if role.startswith("video") for s in by_role[role])
        found = [load_shared(Extract, Path(shard).stem).reads for shard in shards]
        return [x for x in found if x.faces and all(Path(p).exists() for p in x.media + x.faces)]
    return []


def keys_by_path(jobs: Iterable[Job]) -> dict[str, str]:
    return {str(job.output): job.key for job in jobs}


def plan_comparison(planner: Planner, corpus: str) -> Job:
    p = planner.corpus(corpus)
    jobs = [score.plan(planner, corpus, model) for model in p.settings.studies.compare]
    spec = Comparison(name=f"{corpus}_comparison", results=keys_by_path(jobs))
    return p.add(spec, "comparison", "comparing models")


def plan_table(planner: Planner, corpus: str, model: str) -> Job:
    p, ours = planner.corpus(corpus), score.plan(planner, corpus, model)
    studies, models = p.settings.studies, p.settings.models
    settings = studies.table_of(models, model)
    if metric := next((name for name in settings.metrics if name not in METRIC_NAMES), None):
        hint = nearest(metric, METRIC_NAMES)
        raise SettingsError(f"`studies.tables.{model}.metrics` has `{metric}`. {hint}")
    jobs, left_out = dict[str, Job](), []
    tasks = train.tasks_of(p, p.settings.model(model)) if settings.same_inputs else p.corpus.tasks
    for rival in studies.compare if settings.rivals is None else settings.rivals:
        chosen, title = p.settings.model(rival), name_of(studies, models, rival)
        own = chosen.settings
        offered = len(tasks) if settings.same_inputs else min(len(tasks), own.default_tasks)
        if own.exact_tasks and offered != own.default_tasks:
            left_out.append(f"{title} is left out, since it needs {own.default_tasks} tasks.")
        elif causal.refusal(p, chosen, []):
            left_out.append(f"{title} is left out, since it reads later turns.")
        elif rival != model:
            name = like(p, rival, model) if settings.same_inputs else rival
            jobs[rival] = score.plan(planner, corpus, name)
    jobs[model] = ours
    spec = Table(
        name=f"{corpus}_{model}_table",
        results=keys_by_path(jobs.values()),
        contenders=[
            Contender(name=name_of(studies, models, name), result=job.output)
            for name, job in jobs.items()
        ],
        settings=settings,
        bootstrap=studies.bootstrap,
        references=studies.references,
        left_out=left_out,
    )
    return p.add(spec, f"{model}_table", f"the table of {model}")


def like(p: CorpusPlanner, rival: str, model: str) -> str:
    """The name of a rival with a model's inputs. It is its own, if it has them already."""

    def given(name: str) -> tuple[object, ...]:
        chosen = p.settings.model(name)
        how = chosen.settings.centre_speakers, chosen.settings.select, chosen.settings.combine
        return train.extractors_of(p, chosen), train.tasks_of(p, chosen), *how

    variant = f"{rival}{AS}{model}"
    with suppress(SettingsError):  # as it is, it may want a modality or a task that is absent
        if AS in rival or given(rival) == given(variant):
            return rival
    return variant


def plan_ablations(planner: Planner, corpus: str, model: str) -> Job:
    p = planner.corpus(corpus)
    jobs, variants, left_out = [score.plan(planner, corpus, model)], [], {}
    for name, ablation in p.settings.studies.ablations_of(p.settings.models, model).items():
        title, variant = ablation.title or name, f"{model}{JOIN}{name}"
        if lack := lacking_for(p, model, ablation, variant):
            left_out[title] = lack
            continue
        same = train.plan(p, variant) == train.plan(p, model)
        jobs.append(jobs[0] if same else score.plan(planner, corpus, variant))
        variants.append(Variant(name=name, title=title, result=jobs[-1].output))
    spec = Ablations(
        name=f"{corpus}_{model}_ablations",
        results=keys_by_path(jobs),
        variants=variants,
        left_out=left_out,
        bootstrap=p.settings.studies.bootstrap,
    )
    return p.add(spec, f"{model}_ablations", f"ablations of {model}")


def plan_errors(planner: Planner, corpus: str, model: str) -> Job:
    results = keys_by_path([score.plan(planner, corpus, model)])
    spec = Errors(name=f"{corpus}_{model}_errors", results=results)
    return planner.corpus(corpus).add(spec, f"{model}_errors", f"errors of {model}")


def plan_sweeps(planner: Planner, corpus: str, model: str) -> Job:
    p, full = planner.corpus(corpus), score.plan_dev(planner, corpus, model)
    if not (grids := p.settings.studies.sweeps_of(p.settings.models, model)):
        raise SettingsError(
            f"`{model}` has no sweeps. Add one, such as "
            f"`studies: {{sweeps: {{{model}: {{lr: {{values: [0.0001, 0.001]}}}}}}}}`."
        )

    def value_in(name: str, setting: str) -> Any:
        return values_in(p.settings, name, {setting: tuple(setting.split("."))}).get(setting)

    jobs, axes, left_out = [full], [], {}
    for setting, sweep in grids.items():
        title = sweep.title or setting
        if lack := lacking(p, model, sweep.needs):
            left_out[title] = lack
            continue
        points = [Point(value=value_in(model, setting), result=full.output)]
        for name in (f"{model}{JOIN}{variant}" for variant in sweep.variants(setting)):
            if (value := value_in(name, setting)) not in [other.value for other in points]:
                jobs.append(score.plan_dev(planner, corpus, name))
                points.append(Point(value=value, result=jobs[-1].output))
        if all(isinstance(one.value, int | float) for one in points):
            points.sort(key=lambda one: one.value)
        axes.append(Axis(setting=setting, title=title, metric=sweep.metric, points=points))
    spec = Sweeps(
        name=f"{corpus}_{model}_sweeps",
        results=keys_by_path(jobs),
        axes=axes,
        left_out=left_out,
        runs=train.plan(p, model),
    )
    return p.add(spec, f"{model}_sweeps", f"sweeps of {model}")


def values_in(settings: Settings, model: str, paths: dict[str, Keys]) -> dict[str, Any]:
    """A model's values of the settings at `paths`, without an option that is not set."""
    values, found = settings.model(model).settings.model_dump(mode="json", by_alias=True), {}
    for path, keys in paths.items():
        with suppress(KeyError, TypeError):
            found[path] = reduce(getitem, keys, values)
    return found


def lacking(p: CorpusPlanner, model: str, needs: Iterable[Need]) -> str:
    """What the full model does not have, in words."""
    used = set[str](train.modalities_of(p, p.settings.model(model)))
    met = {"audio or video": bool(used & {"audio", "video"}), "two modalities": len(used) > 1}
    return " and ".join(need for need in needs if not met.get(need, need in used))


def lacking_for(p: CorpusPlanner, model: str, ablation: Ablation, variant: str) -> str:
    changed = p.settings.model(variant)
    subset = changed.settings.modalities if "modalities" in ablation.changes else None
    if lack := lacking(p, model, [*ablation.needs, *(subset or [])]):
        return lack
    positions = [train.POSITIONS.get(task.lower(), 0) for task in changed.settings.tasks or []]
    if any(position >= len(p.corpus.tasks) for position in positions):
        return "a second task"
    tasks, full = train.tasks_of(p, changed), train.tasks_of(p, p.settings.model(model))
    return f"the task {tasks[0]}" if set(tasks).isdisjoint(full) else ""


def plan_report(planner: Planner, targets: list[str]) -> Job:
    """`targets` are the files that the run was asked for."""
    project = planner.project
    settings = {name: project.of(name).studies for name in ("", *project.corpora)}
    layouts = {name: Layout(order=x.compare, bootstrap=x.bootstrap) for name, x in settings.items()}
    waits_for = [path for path in targets if path.startswith("results/") and path != REPORT]
    return planner.add(Report(waits_for=waits_for, layouts=layouts), "", "report", "the report")


def tabulated(planner: Planner, corpus: str) -> list[str]:
    """The model whose paper uses a corpus. On any other, DELTA if it has several tasks."""
    if (chosen := planner.project.of(corpus).studies.tabulate) is not None:
        return chosen
    found = planner.corpus(corpus).corpus
    for model, code in MODELS.items():
        if found.protocol.benchmark in facts("papers").get(code, {}).get("corpora", []):
            return [model]
    return ["delta" if len(found.tasks) > 1 else "odpfa"]


def paper(planner: Planner) -> list[str]:
    """The studies of every corpus under raw/ or read by a user's class, or else of the demo."""
    project, targets = planner.project, []
    by_class = (
        name for name in project.corpora if isinstance(project.of(name).corpus, UserReaderSettings)
    )
    for corpus in sorted({*corpora.present(), *by_class}) or ["demo"]:
        settings = project.of(corpus)
        targets.append(f"results/{corpus}_comparison.md")
        targets += [f"results/{corpus}_{model}_table.md" for model in tabulated(planner, corpus)]
        for model in settings.studies.examine:
            targets.append(f"results/{corpus}_{model}_ablations.md")
            if settings.studies.sweeps_of(settings.models, model) and not settings.folds:
                targets.append(f"results/{corpus}_{model}_sweeps.md")
    return targets
