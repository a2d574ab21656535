"""What the rules ask the planner, and how Snakemake learns which outputs are stale."""

import argparse
import atexit
import gc
import json
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial, wraps
from pathlib import Path
from typing import Any

from snakemake.cli import get_profile_dir
from snakemake.io import ancient
from snakemake.profiles import ProfileConfigFileParser
from snakemake.settings.enums import RerunTrigger

from affectflow.pipeline.cache import lock
from affectflow.pipeline.compute import machine
from affectflow.pipeline.compute.progress import TERMINAL
from affectflow.pipeline.errors import SettingsError, UserError
from affectflow.pipeline.files import remove, write_text
from affectflow.pipeline.settings.arguments import TYPED, settings_flags
from affectflow.pipeline.settings.layers import from_words
from affectflow.pipeline.settings.project import Project
from affectflow.pipeline.stages import server, studies
from affectflow.pipeline.stages.decode import MEDIA
from affectflow.pipeline.stages.job import CHECKPOINTS, REQUESTS, Job, Spec, View, is_stale
from affectflow.pipeline.stages.planner import MOST_THREADS, Planner
from affectflow.pipeline.terminal.calm import Calm

DEMO = "results/demo_comparison.md"
NEVER_FORK = (*MEDIA, "finetune")  # these rules fill their cores with new processes or with threads

Plan = Callable[..., Job]  # a stage's, from the planner and a rule's wildcards


def exit_on_user_error(function: Callable[..., Any]) -> Callable[..., Any]:
    """End the run with a user's error as one message. Snakemake would bury it in a traceback."""

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except UserError as error:
            print(f"error: {error}", file=sys.stderr, flush=True)
            raise SystemExit(1) from None

    return wrapper


class Jobs:
    @exit_on_user_error
    def __init__(self, workflow: Any, checkpoints: Any) -> None:
        """`workflow` and `checkpoints` are the Snakefile's globals."""
        self.workflow, self.checkpoints = workflow, checkpoints
        self.cores, self.checked = MOST_THREADS, set[str]()
        self.current = set[str]()  # the outputs that this run will leave as they are
        self.dropped = set[str]()  # decoded media that are absent, and not forced
        self.started, self.on_start = False, list[Callable[[], None]]()
        self.planned, self.job = cache(self._planned), cache(self._job)
        if not workflow.is_main_process:
            return  # a cluster's job reads the Snakefile again, but never plans again
        if Calm.active:
            Calm.active.watch(self)
        machine.collect_rarely()
        atexit.register(gc.freeze)  # or Python would search every object once more as it ends
        self.planner = Planner(given_project(workflow), self.wait_for)
        requests = workflow.resource_settings.overwrite_resources.values()
        self.planner.asks_for_gpus = any("gpu" in request for request in requests)
        lock.register_run()
        if workflow.resource_settings.cores:
            self.cores = min(workflow.cores, machine.usable_cores())
            workflow.register_resource("_cores", self.cores)

    @property
    def is_real(self) -> bool:
        """False in a dry run, and when Snakemake only lists or draws the jobs."""
        return bool(self.workflow.executor_plugin) and not self.workflow.dryrun

    def start(self) -> None:
        """Called once the run holds the folder's lock."""
        self.started = True
        self.check_new_jobs()
        if Calm.active:
            Calm.active.start(self.workflow.local_exec)
        if self.workflow.local_exec:
            if sys.stderr.isatty():
                os.environ[TERMINAL] = os.ttyname(2)
            if machine.can_fork():
                server.start()

    def succeed(self) -> None:
        self.planner.keep_precision()

    # The rules whose outputs are named by key

    def _job(self, key: str) -> Job:
        known = self.planner.jobs.get(key) if self.workflow.is_main_process else None
        return known or Job.load(key)

    def inputs(self, wildcards: Any) -> list[str]:
        return self.inputs_of(self.job(wildcards.key))

    def inputs_of(self, job: Job) -> list[str]:
        """Stamps tell whether an input has changed, so its time must not.

        Decoded media may have been deleted to save room. Making them again for one extractor then
        leaves the others alone.
        """
        skipped = self.dropped if str(job.output) in self.current else ()
        return [ancient(p) if p in self.current else p for p in job.inputs if p not in skipped]

    def title(self, wildcards: Any) -> str:
        return self.job(wildcards.key).title

    def threads(self, wildcards: Any) -> int:
        """The cores that a job can keep busy. Siblings share them, so that stages overlap."""
        job = self.job(wildcards.key)
        if not (machine.can_fork() or job.rule in NEVER_FORK):
            return 1  # so that more jobs run side by side
        share = max(math.ceil(self.cores / job.siblings), self.cores // 4)
        return max(1, min(share, job.most_threads, MOST_THREADS))

    def gpu_threads(self, wildcards: Any) -> int:
        """A job that feeds a GPU claims one core, so that decoding goes on beside it."""
        return 1 if machine.gpus(self.job(wildcards.key).device) else self.threads(wildcards)

    # The rules that write public paths

    def inputs_by(self, plan: Plan) -> Callable[[Any], list[str]]:
        return lambda wildcards: self.inputs_of(self.planned(plan, **wildcards))

    def key_by(self, plan: Plan) -> Callable[[Any], str]:
        return lambda wildcards: self.planned(plan, **wildcards).key

    @exit_on_user_error
    def paper(self, wildcards: Any = None) -> list[str]:
        return studies.paper(self.planner)

    def targets(self) -> list[str]:
        """The files that the run was asked for."""
        named: dict[str, Callable[[], list[str]]] = {"demo": lambda: [DEMO]}
        named["paper"] = lambda: [*self.paper(), studies.REPORT]
        targets = sorted(self.workflow.dag_settings.targets) or ["demo"]
        paths = (named[name]() if name in named else [os.path.relpath(name)] for name in targets)
        return [path for found in paths for path in found]

    def to_run(self) -> list[Job]:
        dag = self.workflow.dag
        outputs = {str(x) for job in dag.needrun_jobs(exclude_finished=False) for x in job.output}
        return [job for job in self.planner.jobs.values() if str(job.output) in outputs]

    def plan_report(self, planner: Planner) -> Job:
        return studies.plan_report(planner, self.targets())

    @exit_on_user_error
    def _planned(self, plan: Plan, **wildcards: str) -> Job:
        job = plan(self.planner, **wildcards)
        self.check_new_jobs()
        return job

    def wait_for(self, job: Job) -> None:
        self.check_new_jobs()
        if not job.output.exists():  # without its table, nothing can tell whether a view is stale
            self.workflow.dag.forcefiles.add(str(job.output))
        self.checkpoints.prepare.get(key=job.key)

    def check_new_jobs(self) -> None:
        """Jobs are planned after their inputs, so they are checked in that order too."""
        for key in [key for key in self.planner.jobs if key not in self.checked]:
            self.checked.add(key)
            self.check(self.planner.jobs[key], self.planner.specs[key])
        if self.is_real:
            self.planner.save()
        while self.started and self.on_start:
            self.on_start.pop()()

    @cached_property
    def forced(self) -> set[str]:
        """The rules and the files that the command forces, read before `check` adds to them."""
        dag = self.workflow.dag
        files = {os.path.relpath(file) for file in dag.forcefiles}
        studied = {f"results/{Path(file).stem}.md" for file in files}  # by any of their formats
        return {rule.name for rule in dag.forcerules} | files | studied

    def check(self, job: Job, spec: Spec) -> None:
        """Snakemake must never rerun a job that is called current here. It would leave out all
        that comes after that job, whose output is `ancient`, and still report success."""
        output, exists, dag = str(job.output), job.output.exists(), self.workflow.dag
        dag.ignore_incomplete = True  # an output is written whole, and its stamp tells the rest
        forced = {job.rule, output} & self.forced
        doubted = self.workflow.rerun_triggers - {RerunTrigger.MTIME}
        if stale := exists and is_stale(job, spec):
            dag.forcefiles.add(output)
        if forced:
            self.on_start.append(partial(remove, CHECKPOINTS / job.key))  # it starts afresh
        elif not exists and job.rule in MEDIA:
            self.dropped.add(output)
        elif exists and not (stale or doubted) and set(job.inputs) <= self.current | self.dropped:
            self.current.add(output)
        if isinstance(spec, View) and (stale or not exists):
            self.on_start.append(partial(write_text, REQUESTS / output, job.key))
            with suppress(OSError, ValueError):
                if changes := spec.changes(job):
                    print(f"{output} will be replaced: {'; '.join(changes)}.", file=sys.stderr)


def given_project(workflow: Any) -> Project:
    """With the profiles' settings and those of every --configfile and --config."""
    kept = workflow.config_settings  # Snakemake's own reading: of the last flag, or of a profile
    files, words = list(kept.configfiles), list(kept.config_args or [])
    if TYPED in os.environ:
        typed = json.loads(os.environ[TYPED])
        files += typed["configfile"]
    else:
        typed = vars(settings_flags().parse_known_args()[0])
        if (dropped := typed["configfile"][: -len(files)]) and workflow.overwrite_workdir:
            raise SettingsError("With --directory, name all the files after one --configfile.")
        files = [*dropped, *files]
    words = [*profile_words(), *words, *typed["config"]]
    return Project(map(Path, files), from_words(words))


def profile_words() -> Iterator[str]:
    """The `config` of each profile, which Snakemake drops whole when the command has --config."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--profile", action="append")
    names = parser.parse_known_args()[0].profile or [os.environ.get("SNAKEMAKE_PROFILE")]
    for _, file in filter(None, map(get_profile_dir, filter(None, names))):
        with file.open() as stream:
            words = ProfileConfigFileParser().parse(stream).get("config", [])
        yield from [words] if isinstance(words, str) else words
