extractors:
  bands: {class: "examples/bands.py:Bands", modality: audio, options: {count: 32}}
models:
  gated: {class: "examples/gated.py:Gated", options: {width: 64}, audio: bands, epochs: 20}
