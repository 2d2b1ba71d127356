crossed-states:
  target: triton
  text: >-
    With `--target triton`: Triton pairs the inputs and outputs of its states by their sorted names,
    and these sort differently, as `state` and `state_c` do beside `state_next` and `state_c_next`.
    Give each output its input's name behind one prefix, with `rename`.
doubtful-dtype:
  severity: warning
  target: tensorrt
  text: >-
    With `--target tensorrt`: an input or output has a type that TensorRT lacks. Cast it with
    `dtype`, so that the contract names the type that the engine really has.
  example: |
    net:
      outputs_keep: [features]
      outputs:
        features: {dtype: float64}
      symbols: {BATCH: {max: 8}, TIME: {min: 3, max: 3000}}
doubtful-size:
  severity: warning
  target: litert
  text: >-
    With `--target litert`: an axis is dynamic. litert-torch keeps it so through matrix products,
    arithmetic and the batch of a convolution, but not through most other ops, and the lock does
    not show which the model has. The export finds out. Pin the symbol with `eval_symbols`, or list
    its sizes in `values` and export with `--static`.
  example: |
    net:
      outputs_keep: [features]
      eval_symbols: {BATCH: 1}
dynamic-size:
  target: litert
  text: >-
    With `--target litert`: a key of the registry needs an op that litert-torch converts only at
    fixed sizes, such as `argmax`, and its tensor has a dynamic axis. Pin the symbol with
    `eval_symbols`, or list its sizes in `values` and export with `--static`.
  example: |
    net:
      outputs_keep: [features]
      eval_symbols: {BATCH: 1}
      outputs:
        features: {postprocess: argmax}
mixed-flexibility:
  target: coreml
  text: >-
    With `--target coreml`: one symbol has a list of sizes and another a range. A Core ML model
    has enumerated shapes or ranges, and never both, so the range is listed too; here that comes
    to more than 128 shapes. Collapse or pin the ranged symbol, list its sizes, or use ranges only.
  example: |
    net:
      outputs_keep: [features]
      symbols: {BATCH: {values: [1, 4]}, TIME: {min: 3, max: 3000}}
several-enumerated:
  target: coreml
  text: >-
    With `--target coreml`: more than one input has enumerated shapes, which needs an `mlprogram`
    for iOS 18 or macOS 15. Pass `--deployment-target iOS18`, use ranges, or take the other inputs
    off the boundary with `bind_scalar_to_dim_size` or `constant`.
  example: |
    net:
      outputs_keep: [features]
      symbols: {BATCH: {values: [1, 4]}, TIME: {values: [100, 200]}}
too-many-shapes:
  target: coreml
  text: >-
    With `--target coreml`: the lists of sizes multiply to more than the 128 shapes that Core ML
    allows. List fewer, name the combinations that are needed in `enumerated_sizes`, or use ranges.
  example: |
    net:
      outputs_keep: [features]
      symbols:
        BATCH: {values: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]}
        TIME: {values: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110]}
unbounded-batch:
  severity: warning
  target: triton
  text: >-
    With `--target triton`: every input and output leads with the batch, but the batch has no
    `max`. Triton batches only up to a stated size, so the profile has `max_batch_size: 0`.
  example: |
    net:
      outputs_keep: [features]
unbounded-size:
  target: tensorrt
  text: >-
    With `--target tensorrt` or `executorch`, or `coreml` for an `mlprogram`: a dynamic axis of an
    input has no greatest size. Give its symbol a `max` or `values`, or collapse or pin it.
  example: |
    net:
      outputs_keep: [features]
      symbols: {BATCH: {max: 8}, TIME: {min: 3}}
unenforced-sizes:
  severity: warning
  target: nnef
  text: >-
    The target will take sizes that the registry rules out, and at which nothing was verified.
    With `--target nnef`, that is any list of sizes; with `--target coreml`, a `multiple_of`, which
    `values` can replace. The caller has to keep to `contract.json`.
  example: |
    net:
      outputs_keep: [features]
      symbols: {TIME: {values: [100, 200]}}
unspellable-name:
  target: tensorrt
  text: >-
    With `--target tensorrt`: the name of a dynamic input holds a comma or a single quote, for
    which trtexec's shape flags have no escape. Give it a `rename`. With `--target nnef`: an
    extension holds a `#`, or does not begin with a name. With any format: a subnet's name cannot
    name a file.
  example: |
    net:
      inputs:
        audio: {rename: "left,right"}
      outputs_keep: [features]
      symbols: {BATCH: {max: 8}, TIME: {min: 3, max: 3000}}
unfit-for-bundle:
  target: onnx
  text: >-
    With `--bundle transformers.js`: the registry changes something that this library relies on. It
    finds tensors by their names, passes them as transformers does, pads batches, and grows a cache
    from empty. Take the key out, or give the bundle a registry of its own.
unsupported-dtype:
  target: triton
  text: >-
    With any `--target` but `tensorrt`: an input or output has a type that the target cannot hold.
    Cast it with `dtype`, or leave the output out of `outputs_keep`.
  example: |
    net:
      outputs_keep: [features, spectrum]
      symbols: {BATCH: {max: 8}}
unsupported-key:
  target: nnef
  text: >-
    With `--target nnef` or `--target ir`: the format has no op for the `iou` of `detections`.
    With `--target nnef`: a `resize` that keeps the aspect needs static `sizes`.
  example: |
    net:
      detections:
        boxes: {output: features, take: "0:4", format: xyxy}
        scores: {output: features, take: "4:"}
        iou: 0.5
      outputs_keep: [features]
unsupported-shape:
  target: coreml
  text: >-
    With `--target coreml`: a tensor has more than 5 axes, an input's axis can be empty or too long
    for an int32, an image has a batch, or no input is left.
    With `--target tensorrt`: a tensor has more than 8 axes.
    With `--target triton`: an axis is always empty.
  example: |
    net:
      outputs_keep: [features]
      symbols: {BATCH: {min: 0, max: 8}, TIME: {min: 3, max: 3000}}
