"""Checks that torch's exporters kept to the requested opset, and names an op that needs more."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

import onnx
import onnx_ir
import torch

from remodeler.model.errors import Edit, RemodelerError, UnconvertibleOp
from remodeler.model.spelling import quoted

# How TorchScript's exporter names an op that an opset lacks, or lacks in the form that is needed.
_LACKING = re.compile(r"'aten::(\w+)' to ONNX opset|ONNX export of (?:operator )?(\w+) in opset")
_NEEDED = re.compile(r"(?:added in version|try opset version) (\d+)")
_FULLEST = 20  # later opsets add no op that the exporters cannot do without


@contextmanager
def naming_newer_ops() -> Iterator[None]:
    try:
        yield
    except torch.onnx.OnnxExporterError as error:
        op, needed = _LACKING.search(str(error)), _NEEDED.search(str(error))
        if not (op and needed):
            raise
        raise _refusal({op[1] or op[2]: int(needed[1])}) from error


def hold_to_opset(model: onnx_ir.Model, opset: int) -> None:
    """torch.export's exporter keeps its own opset, with no error, where it cannot convert."""
    used = {node.op_type for node in model.graph.all_nodes() if not node.domain}
    firsts: dict[str, int] = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.name in used and not schema.domain:
            firsts[schema.name] = min(firsts.get(schema.name, 99), schema.since_version)
    if newer := {op: first for op, first in sorted(firsts.items()) if first > opset}:
        raise _refusal(newer)
    if (found := model.opset_imports.get("", opset)) != opset:
        message = f"its graph has opset {found}, and cannot be converted to {opset}"
        raise RemodelerError(message, to_try=[Edit("opset", found)])


def _refusal(needs: dict[str, int]) -> UnconvertibleOp:
    told = ", ".join(f"{quoted(op)} needs opset {opset}" for op, opset in needs.items())
    least = max(needs.values())  # a later op may need more
    return UnconvertibleOp(told, to_try=[Edit("opset", n) for n in (least, max(least, _FULLEST))])
