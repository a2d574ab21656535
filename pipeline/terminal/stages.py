"""A run's jobs as a few stages, and a plain account of them for a log file."""

import re
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from tqdm import tqdm

from affectflow.pipeline.stages.job import Job

EVERY_SECONDS = 30


@dataclass
class Stage:
    """One job, or all the shards of one extractor or decoder."""

    title: str
    jobs: set[str] = field(default_factory=set)  # their keys
    done: int = 0
    started: float | None = None

    @property
    def elapsed(self) -> float:
        return time.monotonic() - (self.started or 0)

    def remark(self) -> str:
        if len(self.jobs) == 1:
            return ""
        left = self.done and tqdm.format_interval(self.elapsed * (len(self.jobs) / self.done - 1))
        return f"{self.done} of {len(self.jobs)} shards" + f", {left} left" * bool(left)


class Stages:
    """Each gets a line as it starts."""

    def __init__(self) -> None:
        self.stages: dict[str, Stage] = {}
        self.said_at = time.monotonic()

    def of(self, job: Job) -> Stage:
        title = re.sub(r", shard \d+ of \d+$", "", job.title)
        return self.stages.setdefault(title, Stage(title))

    def expect(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            self.of(job).jobs.add(job.key)

    def start(self, job: Job) -> None:
        if not (stage := self.of(job)).started:
            stage.started = time.monotonic()
            self.show_start(stage)

    def finish(self, job: Job) -> None:
        (stage := self.of(job)).done += 1
        self.show_progress(stage)

    def show_start(self, stage: Stage) -> None:
        begun = sum(bool(other.started) for other in self.stages.values())
        print(f"[{begun}/{len(self.stages)}] {stage.title}", file=sys.stderr)

    def show_progress(self, stage: Stage) -> None:
        if stage.done < len(stage.jobs) and time.monotonic() - self.said_at > EVERY_SECONDS:
            self.said_at = time.monotonic()
            print(f"{stage.title}: {stage.remark()}", file=sys.stderr)

    def close(self) -> None:
        pass
