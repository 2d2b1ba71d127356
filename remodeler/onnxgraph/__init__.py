"""All that knows ONNX: its files, a graph toolkit, shape inference, folding and edits."""
