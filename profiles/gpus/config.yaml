# One machine with one or more GPUs. Each job takes a free place on a GPU by itself, and fails if
# there is no GPU. CUDA_VISIBLE_DEVICES limits which ones they use.
cores: all
set-resources:
  faces: {gpu: 1}
  text_features: {gpu: 1}
  audio_features: {gpu: 1}
  video_features: {gpu: 1}
  finetune: {gpu: 1}
  train: {gpu: 1}
