"""Every target. `check`, `export` and `profile` know no other list."""

from __future__ import annotations

from collections.abc import Mapping

from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import full_listing, quoted
from remodeler.targets.options import (
    CoremlOptions,
    IrOptions,
    NnefOptions,
    OnnxOptions,
    PhoneOptions,
)
from remodeler.targets.target import Format, Target
from remodeler.validators.validate import TargetRules

_ROWS = [
    Target(
        "onnx",
        "targets.rules.onnx",
        OnnxOptions,
        Format("ONNX", ".onnx", "onnx", "backends.onnx.backend"),
    ),
    Target(
        "ir", "targets.rules.ir", IrOptions, Format("the IR", ".rir", "onnx", "backends.ir.backend")
    ),
    Target(
        "nnef",
        "targets.rules.nnef",
        NnefOptions,
        Format("NNEF", ".nnef.tgz", "nnef", "backends.nnef.backend"),
    ),
    Target(
        "coreml",
        "targets.rules.coreml",
        CoremlOptions,
        Format("Core ML", ".mlpackage", "coreml", "backends.coreml.backend", needs_torch=True),
    ),
    Target(
        "pt2",
        format=Format(
            "a `.pt2` program", ".pt2", "torch", "backends.pt2.backend", needs_torch=True
        ),
    ),
    Target(
        "litert",
        "targets.rules.litert",
        PhoneOptions,
        Format(
            "LiteRT",
            ".tflite",
            "litert",
            "backends.litert.backend",
            needs_torch=True,
            reading_needs_extra=False,
        ),
    ),
    Target(
        "executorch",
        "targets.rules.executorch",
        PhoneOptions,
        Format(
            "ExecuTorch",
            ".pte",
            "executorch",
            "backends.executorch.backend",
            needs_torch=True,
            reading_needs_extra=False,
        ),
    ),
    Target("tensorrt", "targets.rules.tensorrt"),
    Target("triton", "targets.rules.triton"),
    Target("openvino", "targets.rules.openvino"),
]
TARGETS = {row.name: row for row in _ROWS}
FORMATS = {row.name: row.format for row in _ROWS if row.format}


def target_named(name: str, among: Mapping[str, object] = TARGETS) -> Target:
    if name not in among:
        raise RemodelerError(f"there is no target {quoted(name)}; there are {full_listing(among)}")
    return TARGETS[name]


def rules_for(name: str, **options: object) -> TargetRules:
    target = target_named(name)
    return target.rules_with(target.read_options(options))
