"""Applies a plan to an ONNX graph."""
