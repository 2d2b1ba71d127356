"""Makes a float16, int8 or int4 form of a verified ONNX file, with onnxruntime's tools."""
