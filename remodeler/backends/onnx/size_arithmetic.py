"""Translates Python's arithmetic on sizes for torch.export's exporter, which would use float32."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx_ir
import torch
from onnxscript import opset18

from remodeler.providers.pytorch.trace.size_formulas import Formula, as_float, as_whole

_NAMES = {"minimum": "Min", "maximum": "Max", "eq": "Equal", "lt": "Less", "remainder": "Mod"}
_NAMES["truncdiv"] = "Div"
_BINARY: dict[Callable[..., Any], str] = {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.truediv: "div",
    operator.mod: "remainder",
    operator.pow: "pow",
    torch.sym_min: "minimum",
    torch.sym_max: "maximum",
}
_UNARY: dict[Callable[..., Any], str] = {
    operator.neg: "neg",
    operator.abs: "abs",
    torch.sym_float: "float",
    torch.sym_sqrt: "sqrt",
}
_ROUNDINGS = math.floor, math.ceil, math.trunc


class _Nodes:
    def __init__(self) -> None:
        self._formulas: dict[onnx_ir.Value, Formula] = {}

    def typed(self, value: Any, dtype: str) -> Any:
        kind = onnx_ir.DataType.from_numpy(np.dtype(dtype))
        if not isinstance(value, int | float):
            return value if value.dtype == kind else opset18.Cast(value, to=kind)
        return opset18.Constant(value=onnx_ir.tensor(np.array(value, dtype)))  # type: ignore[arg-type]

    def apply(self, op: str, *operands: Any) -> Any:
        if op == "floordiv":
            value, by = operands
            return opset18.Div(opset18.Sub(value, opset18.Mod(value, by)), by)
        return getattr(opset18, _NAMES.get(op, op.capitalize()))(*operands)

    def _operand(self, value: Any) -> Any:
        if isinstance(value, int | float) or not value.dtype.is_floating_point():
            return value
        return self._formulas.get(value) or Formula("read", value)

    def arithmetic(self, op: str, *values: Any) -> Any:
        operands = list(map(self._operand, values))
        if op in ("div", "float", "sqrt") or any(isinstance(x, Formula | float) for x in operands):
            formula = Formula(op, *operands)
            result = opset18.Identity(as_float(formula, self))
            self._formulas[result] = formula
            return result
        return self.apply(op, *(self.typed(each, "int64") for each in operands))

    def rounded(self, rounding: str, value: Any, digits: int | None = None) -> Any:
        if digits is not None:
            raise NotImplementedError("Python rounds to digits in decimal")
        operand = self._operand(value)
        return as_whole(rounding, operand, self) if isinstance(operand, Formula) else value


def size_translations() -> dict[Callable[..., Any], Callable[..., Any]]:
    """For the `custom_translation_table` of one export."""
    nodes = _Nodes()

    def unary(write: Callable[..., Any]) -> Callable[..., Any]:
        return lambda a: write(a)

    def binary(write: Callable[..., Any]) -> Callable[..., Any]:
        return lambda a, b=None: write(a, b)

    return {
        **{func: binary(partial(nodes.arithmetic, op)) for func, op in _BINARY.items()},
        **{func: unary(partial(nodes.arithmetic, op)) for func, op in _UNARY.items()},
        **{func: unary(partial(nodes.rounded, func.__name__)) for func in _ROUNDINGS},
        round: binary(partial(nodes.rounded, "round")),
    }
