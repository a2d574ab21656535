"""From features to results, and from results to tables, plots and the report."""

from affectflow.pipeline.stages.robustness import plan as plan_robustness
from affectflow.pipeline.stages.tuning import plan as plan_tuning


rule train:
    """Train a model's seeds on one split, and keep each one's epoch that is best on dev."""
    input: jobs.inputs
    output: directory("work/train/{key}")
    params: title=jobs.title
    message: "{params.title}"
    threads: jobs.threads
    resources: gpu=0
    shell: KEYED


rule result:
    """Score a model on dev and on test, and publish its trained seeds."""
    localrule: True
    input: jobs.inputs_by(score.plan)
    output: "results/{corpus}_{model}.json"
    params: key=jobs.key_by(score.plan)
    message: "Writing {output[0]}"
    shell: VIEW


rule dev_result:
    """Score a model on dev alone, for tuning."""
    localrule: True
    input: jobs.inputs_by(score.plan_dev)
    output: "results/dev/{corpus}_{model}.json"
    params: key=jobs.key_by(score.plan_dev)
    message: "Writing {output[0]}"
    shell: VIEW


rule comparison:
    """Set a corpus's results side by side, with the published ones."""
    localrule: True
    input: jobs.inputs_by(studies.plan_comparison)
    output:
        multiext("results/{corpus}_comparison", ".md", ".csv", ".tex"),
        "results/studies/{corpus}_comparison.json",
    params: key=jobs.key_by(studies.plan_comparison)
    message: "Writing {output[0]}"
    shell: VIEW


rule table:
    """Set one model against its rivals, as a paper would print it."""
    localrule: True
    input: jobs.inputs_by(studies.plan_table)
    output:
        multiext("results/{corpus}_{model}_table", ".md", ".csv", ".tex", ".bib"),
        "results/studies/{corpus}_{model}_table.json",
    params: key=jobs.key_by(studies.plan_table)
    message: "Writing {output[0]}"
    shell: VIEW


rule ablations:
    """Compare a model's variants with the full model."""
    localrule: True
    input: jobs.inputs_by(studies.plan_ablations)
    output:
        multiext("results/{corpus}_{model}_ablations", ".md", ".csv", ".tex"),
        "results/studies/{corpus}_{model}_ablations.json",
    params: key=jobs.key_by(studies.plan_ablations)
    message: "Writing {output[0]}"
    shell: VIEW


rule errors:
    """Score a model on each slice of test: by speaker, shift, length and missing modality."""
    localrule: True
    input: jobs.inputs_by(studies.plan_errors)
    output:
        multiext("results/{corpus}_{model}_errors", ".md", ".csv", ".tex"),
        "results/studies/{corpus}_{model}_errors.json",
    params: key=jobs.key_by(studies.plan_errors)
    message: "Writing {output[0]}"
    shell: VIEW


rule hide:
    """Run trained seeds on test with modalities hidden."""
    input: jobs.inputs
    output: "work/hide/{key}.safetensors"
    params: title=jobs.title
    message: "{params.title}"
    threads: jobs.threads
    resources: gpu=0
    shell: KEYED


rule robustness:
    """Plot a model's test scores as modalities go missing."""
    localrule: True
    input: jobs.inputs_by(plan_robustness)
    output:
        multiext("results/{corpus}_{model}_robustness", ".md", ".csv", ".tex", ".png", ".pdf"),
        "results/studies/{corpus}_{model}_robustness.json",
    params: key=jobs.key_by(plan_robustness)
    message: "Writing {output[0]}"
    shell: VIEW


rule sweeps:
    """Plot a model's dev scores as one setting varies at a time."""
    localrule: True
    input: jobs.inputs_by(studies.plan_sweeps)
    output:
        multiext("results/{corpus}_{model}_sweeps", ".md", ".csv", ".tex", ".png", ".pdf"),
        "results/studies/{corpus}_{model}_sweeps.json",
    params: key=jobs.key_by(studies.plan_sweeps)
    message: "Writing {output[0]}"
    shell: VIEW


rule tuning:
    """Rank random trials of a model's settings on dev, and write the winner's to paste."""
    localrule: True
    input: jobs.inputs_by(plan_tuning)
    output:
        multiext("results/{corpus}_{model}_tuning", ".md", ".csv", ".tex"),
        "results/studies/{corpus}_{model}_tuning.json",
    params: key=jobs.key_by(plan_tuning)
    message: "Writing {output[0]}"
    shell: VIEW


rule report_page:
    """Show everything that has been run on one page."""
    localrule: True
    input: jobs.inputs_by(jobs.plan_report)
    output: studies.REPORT
    params: key=jobs.key_by(jobs.plan_report)
    message: "Writing {output[0]}"
    shell: VIEW


rule paper:
    """Every study of every corpus, and the report."""
    localrule: True
    input: jobs.paper, studies.REPORT
