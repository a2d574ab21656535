"""affectflow: raw conversation corpora to result tables. docs/architecture.md is the map."""

import sys

from affectflow.pipeline.files import ANY_HASH
from affectflow.pipeline.settings.project import NAME
from affectflow.pipeline.stages import features, score, studies
from affectflow.pipeline.stages.workflow import DEMO, Jobs

jobs = Jobs(workflow, checkpoints)

# Every rule runs one planned job, which writes its log under logs/{corpus}/{rule}/.
# -P keeps the working folder off sys.path, where a user's own models/ could shadow ours.
RUN = [sys.executable, "-P", "-m", "affectflow.pipeline.stages"]
KEYED = "{RUN:q} {wildcards.key} --threads {threads} --gpus {resources.gpu} --parent $PPID"
VIEW = "{RUN:q} {params.key} --parent $PPID"


wildcard_constraints:
    key=ANY_HASH,
    corpus="[^/]+",
    model=NAME,
    extractor=NAME,


onstart:
    jobs.start()


onsuccess:
    jobs.succeed()


rule demo:
    """Both models on the generated corpus. This runs when no target is named."""
    localrule: True
    input: DEMO


include: "pipeline/rules/features.smk"
include: "pipeline/rules/results.smk"
