"""A plan, applied to an ONNX graph."""
