# The defaults of the project's plain settings, and the built-in variants. Override them with
# --configfile or --config, or in a config/config.yaml of your own project folder.
# `affectflow settings` lists every setting with its value and a comment: also those of decoding
# and of each extractor and model, whose defaults are in their code. docs/settings.md explains how
# settings combine, and studies.yaml beside this file holds the ablations and sweeps.

size: full              # small: lighter encoders, all from the Hugging Face Hub
seeds: [0, 1, 2, 3, 4]  # one training run each
folds: 0                # 3 or more: cross-validate over `group` in place of the corpus's split
device: auto            # cuda where there is one; or cpu, or cuda to insist on it
precision: auto         # bf16 where the hardware has it, decided once per project; or bf16, fp32
language: en            # chooses the default encoders: en, zh, or any other for multilingual ones
modalities: [text, audio, video]
causal: false           # true: no prediction reads a later turn; see docs/inputs.md
tensorboard: false      # true: training writes its curves under logs/tensorboard
max_unreadable: 0.05    # stop when a larger share of a split's files cannot be read
shard_size: 1024        # the most clips that one decoding or extraction job takes
video:
  keep_blank: false     # a clip whose every frame is one flat colour has no picture

# A new name needs a `base` or a `class`:
#   wavlm: {base: wav2vec2, weights: microsoft/wavlm-base-plus}
#   loudness: {class: my_loudness.py:Loudness, modality: audio, options: {bands: 8}}
extractors:
  roberta-window:            # EmoBERTa's recipe; it inherits no tuning, nor does the next
    {base: roberta, context: window, epochs: 5, warmup: 0.2, average: 0, batch_tokens: 1024,
     train_embeddings: true, lr: &rate {full: 3.2e-6, small: 2.0e-5}, head_lr: *rate}
  visextnet-101:             # MultiEMO's network, with ImageNet weights
    {base: visextnet, weights: timm/resnet101.a1h_in1k, face_size: 224, faces: all, min_face: 20}

# A new name needs a `base` or a `class`:
#   odpfa-wavlm: {base: odpfa, audio: wavlm}
#   fusion: {class: my_fusion.py:Fusion, options: {width: 64}}
models:
  odpfa-paper:               # as near to the paper as its sources allow; it inherits no tuning
    {base: odpfa, text: roberta-window, audio: opensmile, video: visextnet-101,
     epochs: 15, patience: 0, batch_size: 100, optimizer: adam, warmup: 0,
     lr: 1.0e-4, betas: [0.9, 0.999],
     weight_decay: 1.0e-5, clip: 0, schedule: plateau, select: weighted_f1, class_weights: none,
     width: 256, heads: 4, feedforward: 1024, layers: 2, hidden: 512, dropout: 0,
     init: pytorch, <<: &plain {average: 0, smoothing: 0, mixup: 0, noise: 0, media_dropout: 0,
                                modality_dropout: 0, prior_shift: false},
     bidirectional: false, text_rnn: false, positions: false, reduction: 512,
     detach_targets: true, projection: true, dis: 0.01, rec: 0.003, pa: 0.003, cross: 0.003}
  delta-paper:               # the paper's training; it inherits no tuning either
    {base: delta, <<: *plain, patience: 8, min_steps: 300, lr: 2.0e-4, select: weighted_f1,
     init: neutral, fusion_pace: 1}
  odpfa-plus: {base: odpfa, <<: &plus {text: roberta, audio: whisper, video: dinov2}}
  delta-plus: {base: delta, <<: *plus}
  linear-plus: {base: linear, <<: *plus}
  linear-delta: {base: linear, text: bert, audio: wav2vec2, video: swin}

# Per corpus: how to read it (`path`, `tasks` and the other keys in docs/corpora.md), and
# overrides of anything above but `device`, `precision` and `tensorboard`.
corpora:
  demo:
    size: small
    models:
      odpfa: {min_steps: 40}
      delta: {min_steps: 60}
  mceiu-zh:
    language: zh
  iemocap:
    extractors:
      roberta-window: {sides: past, lr: {full: 8.8e-6}, head_lr: {full: 8.8e-6}}
    models:
      odpfa: {batch_size: 4}
      odpfa-paper:
        {epochs: 100, batch_size: 64, layers: 6, hidden: 256, bidirectional: true}
      dialoguernn-paper:     # the rivals' authors chose these values for IEMOCAP
        {lr: 1.0e-4, class_weights: balanced, width: 500, emotion_width: 300}
      mmgcn: {lr: 3.0e-4, weight_decay: 3.0e-5, class_weights: balanced}
      mmdfn: {lr: 3.0e-4, class_weights: balanced, speaker_weights: {text: 1, audio: 3, video: 0}}
      sdt:
        {epochs: 150, batch_size: 16, lr: 1.0e-4, class_weights: balanced, learn_gates: true,
         temperature: 1}
      multiemo:
        {batch_size: 64, layers: 6, hidden: 256, bidirectional: true, text_rnn: true,
         ce: 0.2, swfc: 0.4, hgr: 0.4, temperature: 0.8, gamma: 2.4, alpha: 1.1}
      graphsmile:
        {epochs: 120, lr: 1.0e-4, width: 512, layers: 7, window: 17, block: 19, sen: 1, shift: 0.7}
