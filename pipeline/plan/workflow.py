"""What the rules ask the planner."""

import math
import os
import sys
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any

from affectflow.pipeline import corpora
from affectflow.pipeline.corpora.settings import CorpusSettings
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.files import described
from affectflow.pipeline.plan import keys, machine
from affectflow.pipeline.plan.features import FeaturePlan
from affectflow.pipeline.plan.results import ResultPlan
from affectflow.pipeline.settings.project import Project

CLIPS_PER_CORE = 48  # less work than this does not pay for another process
MOST_THREADS = 16


def plainly(function: Callable[..., Any]) -> Callable[..., Any]:
    """End the run with a user's error as one message. Snakemake would bury it in a traceback."""

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except UserError as error:
            print(f"error: {error}", file=sys.stderr, flush=True)
            raise SystemExit(1) from None

    return wrapper


class Planner:
    @plainly
    def __init__(self, workflow: Any, checkpoints: Any) -> None:
        """`workflow` and `checkpoints` are the Snakefile's globals."""
        given = workflow.config_settings
        self.project = Project(map(Path, given.configfiles), dict(given.config))
        self.device = self.project.top.device
        self.workflow, self.checkpoints = workflow, checkpoints
        self.corpus = cache(self._corpus)
        self.key = cache(self._key)
        self.cores = MOST_THREADS
        # Not in a rule's text or params, where a change of device would rerun every job.
        os.environ["AFFECTFLOW_DEVICE"] = self.device
        if workflow.local_exec and workflow.is_main_process and workflow.resource_settings.cores:
            self.cores = min(workflow.cores, machine.usable_cores())
            workflow.register_resource("_cores", self.cores)

    def _corpus(self, name: str) -> ResultPlan:
        settings, reading = self.project.of(name)
        prepared = []
        if key := preparation_key(name, reading):
            prepared = [str(self.checkpoints.prepare.get(key=key).output[0])]
        corpus = corpora.read(name, reading, Path(prepared[0]) if prepared else None)
        requests = self.workflow.resource_settings.overwrite_resources.values()
        asks_for_gpus = any("gpu" in request for request in requests)
        precision = machine.precision(settings.precision, self.device, asks_for_gpus)
        return ResultPlan(FeaturePlan(corpus, settings, precision), prepared)

    def _key(self, describe: Callable[..., str], **wildcards: str) -> str:
        return describe(self, **wildcards)

    def view(self, path: str, describe: Callable[..., str]) -> "View":
        return View(self, path, describe)

    def threads(self, wildcards: Any) -> int:
        """The cores that a job can keep busy. Shards share them, so that stages overlap."""
        hints = described(wildcards.key)["hints"]
        share = max(math.ceil(self.cores / hints.get("shards", 1)), self.cores // 4)
        useful = math.ceil(hints["count"] / CLIPS_PER_CORE) if "count" in hints else share
        return max(1, min(share, useful, hints.get("seeds", share), MOST_THREADS))

    def gpu_threads(self, wildcards: Any) -> int:
        """A job that feeds a GPU claims one core, so that decoding goes on beside it."""
        return 1 if machine.gpus(self.device) else self.threads(wildcards)

    @property
    def decoding_priority(self) -> int:
        """First on a CPU, with the imports beside it; last where GPUs or nodes wait."""
        return 3 if self.workflow.local_exec and not machine.gpus(self.device) else 0

    def imports(self) -> list[str]:
        """The slow imports of the jobs that are about to run."""
        waiting = (job.wildcards.get("key") for job in self.workflow.dag.needrun_jobs())
        hints = (described(key)["hints"] for key in waiting if key)
        return sorted({module for hint in hints for module in hint.get("imports", [])})


class View:
    """A public path. `describe` plans all that leads to it, and returns its job's key."""

    def __init__(self, planner: Planner, path: str, describe: Callable[..., str]) -> None:
        self.planner, self.path, self.describe = planner, path, describe

    @plainly
    def key(self, wildcards: Any) -> str:
        return self.planner.key(self.describe, **dict(wildcards.items()))

    def inputs(self, wildcards: Any) -> list[str]:
        # Snakemake would remember folder listings from before the pointers were written.
        self.planner.workflow.iocache.remaining_wait_time = 0
        key = self.key(wildcards)
        pointer = keys.pointer(self.path.format(**dict(wildcards.items())), key)
        return [pointer, *described(key)["inputs"]]


def preparation_key(name: str, settings: CorpusSettings) -> str | None:
    """The job that must unpack or generate a corpus before its table can be read, if any."""
    what = corpora.preparation(name, settings)
    return (
        keys.job("prepare", f"{name}: preparing the corpus", [], {"what": what}) if what else None
    )


def job_inputs(wildcards: Any) -> list[str]:
    return described(wildcards.key)["inputs"]


def job_title(wildcards: Any) -> str:
    return described(wildcards.key)["title"]


def features(planner: Planner, corpus: str, extractor: str) -> str:
    return planner.corpus(corpus).features_view(extractor)


def result(planner: Planner, corpus: str, model: str) -> str:
    return planner.corpus(corpus).result(model)


def dev_result(planner: Planner, corpus: str, model: str) -> str:
    return planner.corpus(corpus).result(model, parts=("dev",))
