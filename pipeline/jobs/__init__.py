"""One module per kind of job. Each has `run(job)`, and runs without Snakemake too."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from affectflow.pipeline.runtime import Runtime


@dataclass
class Job:
    key: str
    spec: dict[str, Any]  # the planner's description
    output: Path
    runtime: Runtime
