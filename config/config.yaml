# Every setting, with its default. Override them with --configfile or --config, or in a
# config/config.yaml of your own project folder. docs/settings.md explains how they combine,
# and studies.yaml beside this file holds the ablations and sweeps.

size: full              # small: lighter encoders, all from the Hugging Face Hub
seeds: [0, 1, 2, 3, 4]  # one training run each
folds: 0                # 3 or more: cross-validate over `group` in place of the corpus's split
device: auto            # cuda where there is one; or cpu, or cuda to insist on it
precision: auto         # bf16 where the hardware has it, decided once per project; or bf16, fp32
language: en            # chooses the default encoders: en, zh, or any other for multilingual ones
modalities: [text, audio, video]
max_unreadable: 0.05    # stop when a larger share of a modality's files cannot be read
shard_size: 1024        # the most clips that one decoding or extraction job takes

audio:
  resampler: librosa    # soxr, as librosa calls it; or torchaudio (an extra)
  max_seconds: 60       # a longer utterance is cut here, and counted

video:
  fps: 1                # frames kept per second, and at least one per clip
  leeway: 0             # a frame may be this share of a period early, where that spares decoding
  short_side: 360       # larger frames are scaled down to this many pixels
  quality: 95           # of the JPEG that each frame is kept as
  reader: av            # or decord (an extra)
  max_seconds: 60       # a longer utterance is cut here, and counted
  max_pixels: 64000000  # a file with larger frames is masked

# Each extractor also takes `weights` (a hub name or a local path; by default it follows `size`
# and `language`) and `revision` (a hub commit). A new name needs a `base` or a `class`:
#   wavlm: {base: wav2vec2, weights: microsoft/wavlm-base-plus}
#   loudness: {class: my_loudness.py:Loudness, modality: audio, options: {bands: 8}}
extractors:
  opensmile:
    feature_set: ComParE_2016  # 6,373 values; or eGeMAPSv02 (88), GeMAPSv01b, emobase
  wav2vec2:
    layer: null              # null is the middle one; 0 is the first layer's input
  visextnet:
    architecture: null       # timm's name for the network, if `weights` is a bare checkpoint
    face_size: 160           # pixels; null, or a backbone of fixed size, takes the backbone's own
    faces: all               # or largest: one face per frame
    min_face: 40             # the smallest face to look for, in pixels of the kept frame
  swin: {}
  bert: {}
  roberta:
    context: dialogue        # one pass per dialogue; or window, EmoBERTa's pass per utterance
    sides: both              # a window's context: both, past, future or none
    epochs: 5                # of fine-tuning on the train split; 0 leaves the encoder frozen
    lr: 0                    # AdamW's peak rate; 0 takes 1.5e-5, or 3e-5 with `size: small`
    head_lr: 5.0e-4          # for the linear head, which is dropped afterwards
    warmup: 0.08             # share of the steps; linear decay follows
    weight_decay: 0.01
    batch_tokens: 768
    train_embeddings: false
    seed: 0                  # all the `seeds` of a model share this one encoder
  roberta-window:            # EmoBERTa's recipe
    {base: roberta, context: window, epochs: 5, lr: 3.2e-6, head_lr: 3.2e-6, warmup: 0.2,
     batch_tokens: 1024, train_embeddings: true}
  visextnet-101:             # MultiEMO's network, with ImageNet weights
    {base: visextnet, weights: timm/resnet101.a1h_in1k, face_size: 224, faces: all, min_face: 20}

# Every model takes the training keys listed under odpfa. A new name needs a `base` or a `class`:
#   odpfa-wavlm: {base: odpfa, audio: wavlm}
#   fusion: {class: my_fusion.py:Fusion, options: {width: 64}}
models:
  odpfa:
    text: roberta            # any extractor of the right modality
    audio: opensmile
    video: visextnet
    modalities: null         # a subset of the top-level `modalities`
    tasks: null              # task names, or first and second; null is the corpus's first task
    epochs: 60               # at most
    patience: 4              # stop after this many epochs without a better dev score; 0 never
    min_steps: 300           # no early stop before this many updates, which small corpora need
    batch_size: 16           # dialogues, or utterances for a model without context
    lr: 1.0e-4               # Adam
    betas: [0.9, 0.999]
    weight_decay: 1.0e-5
    clip: 1.0                # gradient norm; 0 does not clip
    schedule: constant       # or plateau (x0.95 after 10 flat epochs), decay (from epoch 50 to 150)
    select: weighted_f1      # the dev metric that picks the epoch; or accuracy, macro_f1, mean_recall
    combine: mean            # of that metric over the tasks; or product
    class_weights: none      # or balanced: inverse to the class counts of train
    width: 256
    heads: 4
    feedforward: 1024
    layers: 2                # of each Transformer
    hidden: 512              # of the classifier
    dropout: 0.1
    media_dropout: 0.8       # of the audio and video features, whose thousands of values overfit
    bidirectional: true      # DialogueRNN in both directions
    text_rnn: false          # a DialogueRNN for text too
    positions: false         # sinusoidal positions in the Transformers
    reduction: 512           # width of the audio's first layer
    detach_targets: true     # of the rec and cross losses
    projection: true         # false is the paper's "w/o Pro"
    dis: 0.01                # the four loss weights, which the paper does not give
    rec: 0.003
    pa: 0.003
    cross: 0.003

  odpfa-paper:               # as near to the paper as its sources allow; it inherits no tuning
    {base: odpfa, text: roberta-window, audio: opensmile, video: visextnet-101,
     epochs: 15, patience: 0, batch_size: 100, lr: 1.0e-4, betas: [0.9, 0.999],
     weight_decay: 1.0e-5, clip: 0, schedule: plateau, select: weighted_f1, class_weights: none,
     width: 256, heads: 4, feedforward: 1024, layers: 2, hidden: 512, dropout: 0,
     media_dropout: 0,
     bidirectional: false, text_rnn: false, positions: false, reduction: 512,
     detach_targets: true, projection: true, dis: 0.01, rec: 0.003, pa: 0.003, cross: 0.003}

  delta:
    preset: paper            # or released, the authors' code; a null below takes the preset's value
    text: bert
    audio: wav2vec2
    video: swin
    tasks: null              # null is the corpus's first two tasks
    epochs: null             # paper 100, released 150
    patience: null           # paper 8, released 0
    select: null             # paper weighted_f1, released mean_recall
    combine: null            # paper mean, released product
    batch_size: 32
    lr: 2.0e-4
    betas: [0.5, 0.999]
    schedule: decay
    init: null               # paper neutral (PyTorch's, with equal modality weights), released kaiming
    width: 128
    filters: 128             # of each of TextCNN's convolutions
    hidden: 128              # of the heads
    dropout: 0.3
    text_dropout: 0.5
    dfd:
      enabled: true
      triplet: null          # paper all, released mean
      weight: 0.3            # of the four losses together
      orth: 0.1
      rec: 0.01
      cyc: 0.01
      tri: 0.1
      margin: 0.2
    iga:
      enabled: true
      low: 0.9               # gradient weights are clipped to [low, high]
      high: 1.1
      probe: 0.1             # weight of the probes' loss
    mdw:
      enabled: true
      gate: null             # paper softmax, released sigmoid_ln
    htbi:
      enabled: true
      layers: null           # paper 4, released 2
      tokens: null           # paper 16, released 4
      skip: null             # paper false, released true
      heads: 2

  dialoguernn: {batch_size: 16, lr: 1.0e-4, width: 256, dropout: 0.1, bidirectional: true}
  linear: {lr: 1.0e-4, weight_decay: 1.0e-3}
  linear-delta: {base: linear, text: bert, audio: wav2vec2, video: swin}

# Per corpus: how to read it (`path`, `tasks` and the other keys in docs/corpora.md), and
# overrides of anything above but `device` and `precision`.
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
      roberta-window: {sides: past, lr: 8.8e-6, head_lr: 8.8e-6}
    models:
      odpfa: {batch_size: 4}
      odpfa-paper:
        {epochs: 100, batch_size: 64, layers: 6, hidden: 256, bidirectional: true}
