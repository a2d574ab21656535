"""The rules that do the work. Each output is named by the key of its job's description."""


rule sound:
    """Decode one shard of clips to 16 kHz mono. The rules below differ only in what they name."""
    input:
        plan.job_inputs,
    output:
        "work/sound/{key}.h5",
    log:
        "logs/{key}.log",
    params:
        title=plan.job_title,
    message:
        "{params.title}"
    threads: planner.threads
    priority: planner.decoding_priority
    resources:
        gpu=0,
    shell:
        "{JOB:q} {wildcards.key} {output:q} --log {log:q} --threads {threads} --gpus {resources.gpu}"


use rule sound as frames with:
    output:
        "work/frames/{key}.h5",


use rule sound as cpu_features with:
    output:
        "work/cpu_features/{key}.h5",
    priority: 0


use rule sound as faces with:
    output:
        "work/faces/{key}.h5",
    threads: planner.gpu_threads
    priority: 1


use rule sound as text_features with:
    output:
        "work/text_features/{key}.h5",
    threads: planner.gpu_threads
    priority: 1


use rule sound as audio_features with:
    output:
        "work/audio_features/{key}.h5",
    threads: planner.gpu_threads
    priority: 1


use rule sound as video_features with:
    output:
        "work/video_features/{key}.h5",
    threads: planner.gpu_threads
    priority: 1


use rule sound as finetune with:
    output:
        directory("work/finetune/{key}"),
    threads: planner.gpu_threads
    priority: 2  # it is the longest job, and has no shards


use rule sound as train with:
    output:
        directory("work/train/{key}"),
    priority: 0


use rule sound as weights with:
    localrule: True  # a cluster's nodes may have no network
    output:
        "work/weights/{key}.json",
    threads: 1
    priority: 4  # weights that cannot be fetched stop a run before any long work


checkpoint prepare:
    """Unpack a corpus's archives, or generate the demo. Planning goes on once its table exists."""
    output:
        directory("work/corpora/{key}"),
    log:
        "logs/{key}.log",
    params:
        title=plan.job_title,
    message:
        "{params.title}"
    shell:
        "{JOB:q} {wildcards.key} {output:q} --log {log:q}"
