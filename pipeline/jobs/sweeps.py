"""Write one model's sweeps and their plots, from dev scores alone."""

from pathlib import Path

from affectflow.pipeline.jobs import Job
from affectflow.pipeline.reports import formats, plots
from affectflow.pipeline.reports.curves import histories
from affectflow.pipeline.reports.result import Result
from affectflow.pipeline.reports.sweeps import Axis, sweeps


def run(job: Job) -> None:
    spec = job.spec
    axes = [
        Axis(a["setting"], a["title"], a["metric"], [(v, Result(path)) for v, path in a["points"]])
        for a in spec["axes"]
    ]
    runs = histories(Path(spec["trained"]))
    document = sweeps(Result(spec["full"]), axes, spec["left_out"], runs)
    plots.write_sheet(document.panels, document.warning, job.output.with_suffix(".png"))
    plots.write_pages(document.panels, document.warning, job.output.with_suffix(".pdf"))
    formats.publish(document, job)
