# One SLURM job per shard. Copy this folder and fill in your site's names: see docs/cluster.md.
executor: slurm
jobs: 50
latency-wait: 60
retries: 2                    # each with more memory and time
slurm-status-command: squeue  # sacct never sees a job end on a cluster without accounting

# The login node cannot tell what the compute nodes have. GPUs older than Ampere need fp32.
config:
  - precision=bf16

default-resources:
  # slurm_partition: my-partition
  # slurm_account: my-account
  mem_mb: 4000 * attempt
  runtime: 60 * attempt  # minutes

set-threads:
  sound: 2
  frames: 8
  cpu_features: 4
  faces: 4
  text_features: 1
  audio_features: 2
  video_features: 4
  finetune: 2
  train: 5  # one for each seed

# On a cluster without GPUs, delete each `gpu: 1`.
set-resources:
  prepare: {mem_mb: 2000 * attempt, runtime: 240 * attempt}
  sound: {mem_mb: 2000 * attempt}
  faces: {gpu: 1, mem_mb: 6000 * attempt}
  text_features: {gpu: 1, mem_mb: 6000 * attempt}
  audio_features: {gpu: 1, mem_mb: 6000 * attempt}
  video_features: {gpu: 1, mem_mb: 6000 * attempt}
  finetune: {gpu: 1, mem_mb: 8000 + 4000 * attempt, runtime: 180 * attempt}
  hide: {mem_mb: 8000 * attempt}
  train: {gpu: 1, mem_mb: 8000 * attempt, runtime: 180 * attempt}
