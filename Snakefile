"""affectflow: raw conversation corpora to result tables. docs/architecture.md is the map."""

import sys

from affectflow.pipeline.jobs import warm
from affectflow.pipeline.plan import workflow as plan
from affectflow.pipeline.settings.project import NAME

planner = plan.Planner(workflow, checkpoints)

# -P keeps the working folder off sys.path, where a user's own models/ could shadow ours.
JOB = [sys.executable, "-P", "-m", "affectflow.pipeline.jobs"]


wildcard_constraints:
    key="[0-9a-f]{20}",
    corpus="[^/]+",
    model=NAME,
    extractor=NAME,


onstart:
    if workflow.local_exec:
        warm.start(planner.imports())


rule demo:
    """Both models on the generated corpus. This runs when no target is named."""
    localrule: True
    input:
        "results/demo_comparison.md",


include: "pipeline/rules/jobs.smk"
include: "pipeline/rules/views.smk"
include: "pipeline/rules/studies.smk"
