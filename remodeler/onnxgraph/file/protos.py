"""Loads ONNX's message classes without the second or so that `import onnx` takes.

Protobuf keeps one class for each message type, so these are the very classes that `onnx` exports,
whichever is imported first.
"""

import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = [
    "AttributeProto",
    "FunctionProto",
    "GraphProto",
    "ModelProto",
    "NodeProto",
    "TensorProto",
    "TypeProto",
    "ValueInfoProto",
]


class _OnFirstUse:
    """A module of `onnx` that a pin or a fold of sizes seldom needs."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> object:
        return getattr(import_module(self._name), attribute)


def _generated_module() -> ModuleType:
    from google.protobuf.internal import api_implementation  # type: ignore[import-untyped]

    package = find_spec("onnx")
    if package and "onnx" not in sys.modules and api_implementation.Type() == "upb":
        spec = PathFinder.find_spec("onnx.onnx_ml_pb2", package.submodule_search_locations)
        if spec and spec.loader:
            module = module_from_spec(spec)
            spec.loader.exec_module(module)
            return module
    return import_module("onnx")


if TYPE_CHECKING:
    from onnx import (
        AttributeProto,
        FunctionProto,
        GraphProto,
        ModelProto,
        NodeProto,
        TensorProto,
        TypeProto,
        ValueInfoProto,
    )
    from onnx import checker as checker
    from onnx import helper as helper
    from onnx import numpy_helper as numpy_helper
else:
    _module = _generated_module()
    globals().update({name: getattr(_module, name) for name in __all__})
    checker, helper, numpy_helper = map(
        _OnFirstUse, ("onnx.checker", "onnx.helper", "onnx.numpy_helper")
    )
