"""Write a corpus's comparison of models, and print its summary."""

from affectflow.pipeline.jobs import Job
from affectflow.pipeline.reports import formats
from affectflow.pipeline.reports.comparison import comparison
from affectflow.pipeline.reports.result import Result


def run(job: Job) -> None:
    document = comparison([Result(path) for path in job.spec["order"]])
    formats.publish(document, job)
    print(formats.terminal(document, document.tables[0]))
    print(f"Per-class scores and departures from the papers are in {job.output}.\n")
