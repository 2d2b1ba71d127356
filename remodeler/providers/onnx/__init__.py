"""Discovery for ONNX files."""
