"""Symbolic shape inference over ONNX graphs, and the annotations of `fillshape`.

`infer.infer_shapes` is the engine's entry, and `write.write_shapes` stores its result in a model.
An inferred shape holds for every run that succeeds. What cannot be proven stays unknown.
"""

from remodeler.extras import require

require("onnx", "shape inference")
