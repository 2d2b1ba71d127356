"""From ONNX to the canonical ops. `model.lower` is the entry, and `rules` holds the families."""
