"""Lowers ONNX to the canonical ops. `model.lower` is the entry, and `rules` has the families."""
