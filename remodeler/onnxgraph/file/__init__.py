"""ONNX files, opened and saved without loading their weights."""
