"""Write results/report.html from the results and studies that the planner found."""

from affectflow.pipeline.files import write_text
from affectflow.pipeline.jobs import Job
from affectflow.pipeline.reports.page import page


def run(job: Job) -> None:
    write_text(job.output, page(job.spec["records"], job.spec["corpora"]))
