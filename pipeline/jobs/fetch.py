"""Fetch pretrained weights, before any job that may have no network needs them."""

from affectflow.pipeline import weights
from affectflow.pipeline.files import write_json
from affectflow.pipeline.jobs import Job


def run(job: Job) -> None:
    write_json(job.output, weights.fetch(job.spec["record"]))
