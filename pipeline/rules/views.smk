"""The public paths. Each is a view of keyed outputs, so a setting changed back costs only this."""

features = planner.view("features/{corpus}/{extractor}.json", plan.features)
result = planner.view("results/{corpus}_{model}.json", plan.result)
dev_result = planner.view("results/dev/{corpus}_{model}.json", plan.dev_result)


rule features:
    """One extractor's shards, with its settings, counts and missing utterances."""
    localrule: True
    input:
        features.inputs,
    output:
        features.path,
        directory("features/{corpus}/{extractor}"),
    log:
        "logs/features/{corpus}/{extractor}.log",
    params:
        key=features.key,
    message:
        "Writing {output[0]}"
    shell:
        "{JOB:q} {params.key} {output[0]:q} --log {log:q}"


use rule features as result with:
    localrule: True
    input:
        result.inputs,
    output:
        result.path,
        directory("results/{corpus}_{model}"),
    log:
        "logs/results/{corpus}_{model}.log",
    params:
        key=result.key,


use rule features as dev_result with:
    localrule: True
    input:
        dev_result.inputs,
    output:
        dev_result.path,
    log:
        "logs/results/dev/{corpus}_{model}.log",
    params:
        key=dev_result.key,
