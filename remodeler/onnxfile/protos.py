"""ONNX's message classes, without the second or so that `import onnx` takes.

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
else:
    _module = _generated_module()
    globals().update({name: getattr(_module, name) for name in __all__})
