"""The toolkit that every pass over an ONNX graph uses."""
