"""Opens and saves ONNX files without loading their weights."""
