"""Write one model's ablations, each with an interval for its difference from the full model."""

from affectflow.pipeline.jobs import Job
from affectflow.pipeline.reports import formats
from affectflow.pipeline.reports.ablations import Variant, ablations
from affectflow.pipeline.reports.result import Result
from affectflow.pipeline.settings.studies import Bootstrap


def run(job: Job) -> None:
    spec = job.spec
    variants = [Variant(v["name"], v["title"], Result(v["result"])) for v in spec["variants"]]
    bootstrap = Bootstrap(**spec["bootstrap"])
    formats.publish(ablations(Result(spec["full"]), variants, spec["left_out"], bootstrap), job)
