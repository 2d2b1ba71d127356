# yaml-language-server: $schema=./shapes.schema.json
embedder:
  inputs:
    input_ids: {collapse_dims: [BATCH], rename: token_ids, dtype: int32}
    attention_mask: {constant: 1}
    token_type_ids: {constant: 0}
  outputs_keep: [embedding]
  symbols:
    SEQ: {min: 2, max: 512}

$build:
  model: model.py:build
  targets:
    onnx: {to: onnx}
