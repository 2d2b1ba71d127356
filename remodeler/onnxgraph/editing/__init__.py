"""Edits of an ONNX graph itself, which a registry's `source` block asks for. No weight is read."""

from remodeler.extras import require

require("onnx", "editing an ONNX graph")
