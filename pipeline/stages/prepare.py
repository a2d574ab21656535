"""Unpack a corpus's archives, or generate the demo. Planning goes on once its table exists."""

from collections.abc import Callable
from pathlib import Path

from affectflow.pipeline.corpora.reader import Reader
from affectflow.pipeline.corpora.readers import demo
from affectflow.pipeline.files import replacing
from affectflow.pipeline.stages.job import Job, Spec


class Prepare(Spec):
    rule: str = "prepare"

    def output(self, key: str) -> str:
        return f"work/corpora/{key}"


class Unpack(Prepare):
    archives: list[Path]
    contents: list[str]
    members: str
    max_gb: float

    unkeyed = {"archives", "max_gb"}

    def run(self, job: Job) -> None:
        from affectflow.pipeline.corpora.archive import unpack

        with replacing(job.output) as draft:
            unpack(self.archives, draft, self.members, self.max_gb)


class GenerateDemo(Prepare):
    def libraries(self) -> list[str]:
        return ["av", "numpy", "PIL"]

    def run(self, job: Job) -> None:
        with replacing(job.output) as draft:
            demo.generate(draft)


def plan(reader: Reader, content_of: Callable[[Path], str]) -> Spec | None:
    if isinstance(reader, demo.Demo):
        return GenerateDemo()
    if not (archives := reader.archives()):
        return None
    contents, limit = list(map(content_of, archives)), reader.settings.max_archive_gb
    return Unpack(archives=archives, contents=contents, members=reader.members, max_gb=limit)
