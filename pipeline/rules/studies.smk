"""The tables, the plots and the report. Each is a view of results, as those are of keyed outputs."""

from affectflow.pipeline.plan import studies

comparison = planner.view("results/{corpus}_comparison.md", studies.comparison)
ablations = planner.view("results/{corpus}_{model}_ablations.md", studies.ablations)
sweeps = planner.view("results/{corpus}_{model}_sweeps.md", studies.sweeps)
page = planner.view("results/report.html", studies.report)


rule paper:
    """Every study of every corpus under raw/, and the report."""
    localrule: True
    input:
        plan.plainly(lambda wildcards: studies.paper(planner)),
        page.path,


use rule features as comparison with:
    localrule: True
    input:
        comparison.inputs,
    output:
        multiext("results/{corpus}_comparison", ".md", ".csv", ".tex"),
        "results/studies/{corpus}_comparison.json",
    log:
        "logs/results/{corpus}_comparison.log",
    params:
        key=comparison.key,


use rule features as ablations with:
    localrule: True
    input:
        ablations.inputs,
    output:
        multiext("results/{corpus}_{model}_ablations", ".md", ".csv", ".tex"),
        "results/studies/{corpus}_{model}_ablations.json",
    log:
        "logs/results/{corpus}_{model}_ablations.log",
    params:
        key=ablations.key,


use rule features as sweeps with:
    localrule: True
    input:
        sweeps.inputs,
    output:
        multiext("results/{corpus}_{model}_sweeps", ".md", ".csv", ".tex", ".png", ".pdf"),
        "results/studies/{corpus}_{model}_sweeps.json",
    log:
        "logs/results/{corpus}_{model}_sweeps.log",
    params:
        key=sweeps.key,


use rule features as report_page with:
    localrule: True
    input:
        page.inputs,
    output:
        page.path,
    log:
        "logs/results/report.log",
    params:
        key=page.key,
