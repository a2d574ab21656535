"""A job is a stage's spec with a name. Its key is a hash of that spec and of the code behind it.

work/specs/{key}.json    what the job reads
work/jobs/{key}.json     how to run it
work/{rule}/{key}        its output, which an old job's can therefore never stand in for
work/stamps/{key}.json   the content of that output, and of the inputs that it was made from
"""

import pkgutil
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self

from xxhash import xxh3_128_hexdigest

from affectflow.pipeline.cache.libraries import versions
from affectflow.pipeline.cache.sources import code_behind
from affectflow.pipeline.classes import NamedClass, named_class
from affectflow.pipeline.files import WORK, Record, content_hash, digest, remove

JOBS, SPECS, STAMPS = WORK / "jobs", WORK / "specs", WORK / "stamps"
CHECKPOINTS = WORK / "checkpoints"  # outside the outputs, which Snakemake deletes before a job
REQUESTS = WORK / "requests"  # the key of each view that was asked for and is not made yet


class Job(Record):
    key: str
    stage: str  # its spec's class
    rule: str
    source_hash: str  # of the code and the libraries behind it
    corpus: str  # empty for the report
    title: str
    log: Path
    inputs: list[str]
    output: Path
    imports: list[str]  # the slow ones, which a local run's jobs share
    most_threads: int  # that it can keep busy
    siblings: int  # the jobs of its stage, which share the cores
    threads: int = 1
    device: str = "auto"
    tensorboard: Path | None = None  # where it may write training's curves

    @classmethod
    def load(cls, key: str) -> Self:
        return cls.read(JOBS / f"{key}.json")

    @property
    def checkpoints(self) -> Path:
        """Where it keeps unfinished work, which holds only for these very inputs."""
        return CHECKPOINTS / self.key / digest(input_hashes(self))


class Spec(Record):
    """All that one job reads, and nothing else."""

    rule: str  # the Snakemake rule that runs it

    suffix: ClassVar[str] = ".h5"  # of the output; a folder has none
    unkeyed: ClassVar[set[str]] = set()  # the fields that cannot change the output

    def keyed(self) -> str:
        return self.model_dump_json(exclude=self.unkeyed)

    def key(self, source_hash: str) -> str:
        return short_hash(source_hash + self.keyed())

    def inputs(self) -> list[str]:
        return []

    def output(self, key: str) -> str:
        return f"work/{self.rule}/{key}{self.suffix}"

    def libraries(self) -> list[str]:
        """The imports whose versions can change the output, beyond those of a named class."""
        return []

    def run(self, job: Job) -> None:
        raise NotImplementedError


class ClassSpec(Spec):
    """Of a job that runs a model's or an extractor's class."""

    code: str  # names the class, as "module:Class" or "file.py:Class"
    options: dict[str, Any]  # a user's class gets these

    def named_class(self) -> NamedClass:
        return named_class(self.code, self.options)


class View(Spec):
    """Of a job that writes a public path. Its output holds its key, since its name cannot."""

    def is_current(self, job: Job) -> bool:
        raise NotImplementedError

    def changes(self, job: Job) -> list[str]:
        """The settings in which it differs from the output that it replaces."""
        return []


class Stamp(Record):
    output: str
    inputs: dict[str, str | None]


def short_hash(text: str) -> str:
    """For keys, which cover whole tables. It is faster than `digest`, which stored cards use."""
    return xxh3_128_hexdigest(text.encode())[:20]


def source_hash(spec: Spec, named: NamedClass | None) -> str:
    roots = [f"{type(spec).__module__}.{type(spec).__name__}"]
    if named:
        roots.append("affectflow.pipeline.compute.runtime.prepare_process")
    return digest([code_behind(*roots).hash, versions(spec.libraries()), named and named.hash])


def load_shared[R: Record](kind: type[R], key: str) -> R:
    """Rows that several specs name by their key."""
    return kind.read(SPECS / f"{key}.json")


def load_spec(job: Job) -> Spec:
    return load_shared(pkgutil.resolve_name(job.stage), job.key)


def execute(job: Job, spec: Spec) -> None:
    stamp = STAMPS / f"{job.key}.json"
    remove(stamp)
    inputs = input_hashes(job)
    spec.run(job)
    Stamp(output=content_hash(job.output), inputs=inputs).write(stamp)
    remove(CHECKPOINTS / job.key)
    remove(REQUESTS / job.output)


def is_stale(job: Job, spec: Spec) -> bool:
    """Whether an output that exists must be made again, whatever the files' times say."""
    if isinstance(spec, View) and not spec.is_current(job):
        return True
    if (stamp := read_stamp(job.key)) is None:
        return not isinstance(spec, View)  # a view outlasts work/
    return any(now not in (None, stamp.inputs.get(path)) for path, now in input_hashes(job).items())


def input_hashes(job: Job) -> dict[str, str | None]:
    """None for an input that has not been made."""
    hashes: dict[str, str | None] = {}
    for path in map(Path, job.inputs):
        if path.parts[0] == WORK.name:
            hashes[str(path)] = stamp.output if (stamp := read_stamp(path.stem)) else None
        else:
            hashes[str(path)] = content_hash(path) if path.exists() else None
    return hashes


def read_stamp(key: str) -> Stamp | None:
    with suppress(FileNotFoundError, ValueError):
        return Stamp.read(STAMPS / f"{key}.json")
    return None
