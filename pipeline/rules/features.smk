"""From raw files to features. An output under work/ is named by the key of its job."""


checkpoint prepare:
    """Unpack a corpus's archives, or generate the demo. Planning goes on once its table exists."""
    input: jobs.inputs
    output: directory("work/corpora/{key}")
    params: title=jobs.title
    message: "{params.title}"
    resources: gpu=0
    shell: KEYED


rule weights:
    """Fetch pretrained weights."""
    input: jobs.inputs
    output: "work/weights/{key}.json"
    params: title=jobs.title
    message: "{params.title}"
    localrule: True  # a cluster's nodes may have no network
    priority: 3  # weights that cannot be fetched stop a run before any long work
    resources: gpu=0
    shell: KEYED


rule sound:
    """Decode one shard of clips to 16 kHz mono."""
    input: jobs.inputs
    output: "work/sound/{key}.h5"
    params: title=jobs.title
    message: "{params.title}"
    threads: jobs.threads
    resources: gpu=0
    shell: KEYED


rule frames:
    """Decode one shard of clips to sampled, scaled and compressed frames."""
    input: jobs.inputs
    output: "work/frames/{key}.h5"
    params: title=jobs.title
    message: "{params.title}"
    threads: jobs.threads
    resources: gpu=0
    shell: KEYED


rule faces:
    """Find the faces in one shard of frames, for the extractors that need them."""
    input: jobs.inputs
    output: "work/faces/{key}.h5"
    params: title=jobs.title
    message: "{params.title}"
    threads: jobs.gpu_threads
    priority: 1
    resources: gpu=0
    shell: KEYED


rule finetune:
    """Fit an extractor, such as RoBERTa, on the train split."""
    input: jobs.inputs
    output: directory("work/finetune/{key}")
    params: title=jobs.title
    message: "{params.title}"
    threads: jobs.gpu_threads
    priority: 2  # it is the longest job, and has no shards
    resources: gpu=0
    shell: KEYED


rule text_features:
    """Encode one shard of dialogues."""
    input: jobs.inputs
    output: "work/text_features/{key}.h5"
    params: title=jobs.title
    message: "{params.title}"
    threads: jobs.gpu_threads
    priority: 1
    resources: gpu=0
    shell: KEYED


rule audio_features:
    """Encode one shard of sound."""
    input: jobs.inputs
    output: "work/audio_features/{key}.h5"
    params: title=jobs.title
    message: "{params.title}"
    threads: jobs.gpu_threads
    priority: 1
    resources: gpu=0
    shell: KEYED


rule video_features:
    """Encode one shard of frames or faces."""
    input: jobs.inputs
    output: "work/video_features/{key}.h5"
    params: title=jobs.title
    message: "{params.title}"
    threads: jobs.gpu_threads
    priority: 1
    resources: gpu=0
    shell: KEYED


rule cpu_features:
    """Encode one shard with an extractor that needs no GPU, or import a corpus's own features."""
    input: jobs.inputs
    output: "work/cpu_features/{key}.h5"
    params: title=jobs.title
    message: "{params.title}"
    threads: jobs.threads
    resources: gpu=0
    shell: KEYED


rule features:
    """Publish one extractor's shards, with its settings, counts and missing utterances."""
    localrule: True
    input: jobs.inputs_by(features.plan)
    output: "features/{corpus}/{extractor}.json"
    params: key=jobs.key_by(features.plan)
    message: "Writing {output[0]}"
    shell: VIEW
