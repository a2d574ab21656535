"""Unpack a corpus's archives, or generate the demo."""

from importlib import import_module

from affectflow.pipeline.files import replacing
from affectflow.pipeline.jobs import Job


def run(job: Job) -> None:
    # Imported by name to keep the readers out of this job's key: editing one unpacks nothing.
    corpora = import_module("affectflow.pipeline.corpora")
    with replacing(job.output) as draft:
        draft.mkdir()
        corpora.prepare(job.spec["what"], draft)
