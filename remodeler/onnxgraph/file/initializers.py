"""Handles initializers that are inputs too: a caller may override them, so none is folded."""

from __future__ import annotations

from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.file.walk import initializer_names

PLAIN_INITIALIZERS = 4  # before this IR version, each had to be an input too


def freeze_initializers(model: ModelProto) -> None:
    """Takes them off the graph's inputs."""
    model.ir_version = max(model.ir_version, PLAIN_INITIALIZERS)
    stored = set(initializer_names(model.graph))
    inputs = [info for info in model.graph.input if info.name not in stored]
    model.graph.ClearField("input")
    model.graph.input.extend(inputs)
