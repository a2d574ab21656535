"""Follows a run through Snakemake's log records, and keeps most of them off the terminal.

Snakemake's own log file still gets them all.
"""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from affectflow.pipeline.compute.progress import CALM

if TYPE_CHECKING:
    from affectflow.pipeline.stages.job import Job
    from affectflow.pipeline.stages.workflow import Jobs
    from affectflow.pipeline.terminal.stages import Stages

PREAMBLE = re.compile("for setting default command line arguments|^Assuming unrestricted shared")
# What Snakemake adds when a job fails, after the job has given the cause
AFTERMATH = re.compile(
    "CalledProcessError|Exiting because a job execution failed|At least one job did not complete"
)
NO_TARGET = "error: a target has a name that no rule makes. `affectflow run --help` lists them."


class Calm(logging.Filter):
    active: ClassVar["Calm | None"] = None

    def __init__(self) -> None:
        super().__init__()
        self.jobs: Jobs | None = None
        self.stages: Stages | None = None
        self.by_output: dict[str, Job] = {}
        self.running: dict[int, Job] = {}  # by Snakemake's number
        self.folder = Path.cwd()

    def watch(self, jobs: "Jobs") -> None:
        self.jobs, self.folder = jobs, Path.cwd()

    def start(self, local: bool) -> None:
        from affectflow.pipeline.terminal.stages import Stages

        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            from affectflow.pipeline.terminal.live import LiveStages

            self.stages = LiveStages(local)
        else:
            self.stages = Stages()

    def filter(self, record: Any) -> bool:
        event = getattr(record, "event", None)
        if event == "workflow_started" or PREAMBLE.search(str(record.msg)):
            return False
        if not (self.jobs and self.jobs.is_real):  # a dry run or a listing keeps its output
            return True
        match event:
            case "job_info":
                self.begin(record.jobid, record.output)
            case "job_finished" if self.stages and record.job_id in self.running:
                self.stages.finish(self.running.pop(record.job_id))
            case "job_error":
                self.fail(record.jobid)
                return False
        if record.levelno == logging.INFO:
            return event == "shellcmd"
        if record.getMessage().startswith("MissingRuleException"):
            print(NO_TARGET, file=sys.stderr)
        return not AFTERMATH.search(record.getMessage())

    def begin(self, number: int, outputs: list[str]) -> None:
        if not (outputs and self.jobs and self.stages):
            return
        if outputs[0] not in self.by_output:  # the plan grows once a corpus is unpacked
            self.by_output = {str(job.output): job for job in self.jobs.to_run()}
            self.stages.expect(self.by_output.values())
        if job := self.by_output.get(outputs[0]):
            self.running[number] = job
            self.stages.start(job)

    def fail(self, number: int) -> None:
        """A job gives its own cause, unless it was killed or ran on another machine."""
        if not (self.jobs and (job := self.running.pop(number, None))):
            return
        log = ""
        with suppress(OSError):
            log = job.log.read_text("utf-8", "replace")
        _, found, cause = log.rpartition(f"error: {job.title}: ")
        if not found:
            cause = f"it ended without giving a cause, as a killed job does. Its log is {job.log}."
        if not (found and self.jobs.workflow.local_exec):
            print(f"error: {job.title}: {cause.strip()}", file=sys.stderr)


@contextmanager
def calm() -> Iterator[None]:
    """Around Snakemake's main function. A run that succeeds ends with its scores and files."""
    logger = logging.getLogger("snakemake.logging")
    Calm.active, os.environ[CALM] = (watcher := Calm()), "1"

    def attach(record: logging.LogRecord) -> bool:  # Snakemake makes its handler as it starts
        for handler in logger.handlers:
            if handler.name == "DefaultStreamHandler" and watcher not in handler.filters:
                handler.filters.insert(0, watcher)
        return True

    def print_rest(text: object = "", *more: object, **options: Any) -> None:
        if not PREAMBLE.search(str(text)):
            print(text, *more, **options)

    logger.addFilter(attach)
    vars(import_module("snakemake.cli"))["print"] = print_rest  # one line bypasses the logger
    try:
        yield
    except SystemExit as end:
        if end.code:
            raise
    finally:
        if watcher.stages:
            watcher.stages.close()
    if watcher.jobs and watcher.jobs.is_real:
        from affectflow.pipeline.terminal.ending import ending

        with chdir(watcher.folder):
            print("\n".join(ending(watcher.jobs.targets(), worked=bool(watcher.stages))))
