# yaml-language-server: $schema=./shapes.schema.json
encoder:
  inputs:
    audio: {collapse_dims: [BATCH], rename: mel}
    length: {bind_scalar_to_dim_size: audio.TIME}
  outputs_keep: [features]
  symbols:
    TIME: {min: 9, max: 3000, default: 500}

decoder:  # one token a call
  inputs:
    tokens: {collapse_dims: [BATCH, STEPS], rename: token, dtype: int32}
    states_0: {collapse_dims: [BATCH]}
    states_1: {collapse_dims: [BATCH]}
  outputs:
    predicted: {collapse_dims: [0, 1]}

joint:
  inputs:
    encoded: {collapse_dims: [BATCH]}
    predicted: {collapse_dims: [BATCH, STEPS]}
  outputs:
    logits: {collapse_dims: [0, 2]}

$build:
  model: model.py:build
  targets:
    onnx: {to: onnx}
    nnef: {to: nnef}
