"""One declarative registry for a model's IO boundary.

The public API is `__all__` and no more. Each name loads on first use, so that importing the
package costs nothing and needs no extra.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from remodeler.appliers.binding import plan_from_registry
    from remodeler.appliers.stages import remodel_signatures
    from remodeler.backends.nnef.registry import nnef_op
    from remodeler.checking.check import check
    from remodeler.checking.editor_schema import json_schema
    from remodeler.cli.tables import print_signatures_rich
    from remodeler.ir.runtime.session import Session
    from remodeler.model.diagnostic import Diagnostic
    from remodeler.model.errors import (
        ContractError,
        RegistryError,
        RemodelerError,
        VerificationError,
    )
    from remodeler.model.plan import Plan
    from remodeler.model.registry import Registry
    from remodeler.model.signature import Stage, SubnetSignature, TensorSignature
    from remodeler.onnxgraph.shapes.errors import ShapeConflictError
    from remodeler.onnxgraph.shapes.fill import fill_shapes
    from remodeler.onnxgraph.shapes.registry import shape_rule
    from remodeler.pipeline.build.run import build
    from remodeler.pipeline.export import export
    from remodeler.providers.nemo.provider import NemoProvider
    from remodeler.providers.onnx.provider import OnnxProvider
    from remodeler.providers.protocol import Provider
    from remodeler.providers.pytorch.provider import TorchProvider
    from remodeler.providers.pytorch.subnet import Subnet
    from remodeler.providers.transformers.provider import TransformersProvider
    from remodeler.schema.document import load_axis_symbol_registry
    from remodeler.schema.signature_file import load_signatures
    from remodeler.schema.starter import dump_registry_from_signatures
    from remodeler.schema.writer import save_config
    from remodeler.validators.validate import validate_registry_against_signatures

__all__ = [
    "ContractError",
    "Diagnostic",
    "NemoProvider",
    "OnnxProvider",
    "Plan",
    "Provider",
    "Registry",
    "RegistryError",
    "RemodelerError",
    "Session",
    "ShapeConflictError",
    "Stage",
    "Subnet",
    "SubnetSignature",
    "TensorSignature",
    "TorchProvider",
    "TransformersProvider",
    "VerificationError",
    "build",
    "check",
    "dump_registry_from_signatures",
    "export",
    "fill_shapes",
    "json_schema",
    "load_axis_symbol_registry",
    "load_signatures",
    "nnef_op",
    "plan_from_registry",
    "print_signatures_rich",
    "remodel_signatures",
    "save_config",
    "shape_rule",
    "validate_registry_against_signatures",
]

_HOMES = {
    "ContractError": "model.errors",
    "Diagnostic": "model.diagnostic",
    "NemoProvider": "providers.nemo.provider",
    "OnnxProvider": "providers.onnx.provider",
    "Plan": "model.plan",
    "Provider": "providers.protocol",
    "Registry": "model.registry",
    "RegistryError": "model.errors",
    "RemodelerError": "model.errors",
    "Session": "ir.runtime.session",
    "ShapeConflictError": "onnxgraph.shapes.errors",
    "Stage": "model.signature",
    "Subnet": "providers.pytorch.subnet",
    "SubnetSignature": "model.signature",
    "TensorSignature": "model.signature",
    "TorchProvider": "providers.pytorch.provider",
    "TransformersProvider": "providers.transformers.provider",
    "VerificationError": "model.errors",
    "build": "pipeline.build.run",
    "check": "checking.check",
    "dump_registry_from_signatures": "schema.starter",
    "export": "pipeline.export",
    "fill_shapes": "onnxgraph.shapes.fill",
    "json_schema": "checking.editor_schema",
    "load_axis_symbol_registry": "schema.document",
    "load_signatures": "schema.signature_file",
    "nnef_op": "backends.nnef.registry",
    "plan_from_registry": "appliers.binding",
    "print_signatures_rich": "cli.tables",
    "remodel_signatures": "appliers.stages",
    "save_config": "schema.writer",
    "shape_rule": "onnxgraph.shapes.registry",
    "validate_registry_against_signatures": "validators.validate",
}

if not TYPE_CHECKING:  # hidden from type checkers, so that they still catch a misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'remodeler' has no attribute {name!r}")
        return getattr(import_module(f"remodeler.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return list(__all__)
