"""Replaces the lowerings of litert-torch that no other words in torch can avoid."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from litert_converter.mlir import ir
from litert_converter.mlir.dialects import stablehlo
from litert_torch.backend import inline_consts, lowerings
from litert_torch.backend.experimental import torch_tfl
from litert_torch.backend.experimental.torch_tfl._lowerings import _ir_operation

from remodeler.patches import environment, patched

aten = torch.ops.aten
_COMPARISONS: dict[object, str] = {
    aten.eq: "tfl.equal",
    aten.ne: "tfl.not_equal",
    aten.lt: "tfl.less",
    aten.le: "tfl.less_equal",
    aten.gt: "tfl.greater",
    aten.ge: "tfl.greater_equal",
}
_REDUCTIONS = {
    aten.amax.default: "tfl.reduce_max",
    aten.amin.default: "tfl.reduce_min",
    aten.sum.dim_IntList: "tfl.sum",
}


@contextmanager
def with_our_lowerings(*, in_tfl_ops: bool) -> Iterator[None]:
    usual, select = lowerings.lookup, torch_tfl.decomps[aten.select.int]

    def lookup(target: Any) -> Any:
        if target in (aten.mul.Tensor, aten.mul.Scalar):
            return partial(_product, usual(target))
        if target is aten.index_select.default:
            return partial(_picked, usual(target), usual(torch.ops.tfl.gather.default))
        if in_tfl_ops and (name := _COMPARISONS.get(getattr(target, "overloadpacket", None))):
            return partial(_compared, usual(target), name)
        if in_tfl_ops and target is aten.logical_or.default:
            return partial(_either, usual(target))
        if in_tfl_ops and target in _REDUCTIONS:
            return partial(_reduced, usual(target), _REDUCTIONS[target])
        return usual(target)

    def select_from_the_front(x: torch.Tensor, axis: int, index: int) -> Any:
        """It takes `-1:0` for the place -1, which is empty."""
        return select(x, axis, index + x.shape[axis] if index < 0 else index)

    with (
        patched(lowerings, "lookup", lookup),
        patched(torch_tfl.decomps, aten.select.int, select_from_the_front),  # type: ignore[arg-type]
        # It would make each infinite constant finite, and that in the user's own tensors.
        patched(inline_consts, "_clamp_inf_values", lambda tensor: tensor),
        environment("LITERT_TORCH_FULL_TFL_DECOMPS", str(in_tfl_ops)),
    ):
        yield


def _compared(usual: Any, name: str, context: Any, x: Any, other: Any) -> Any:
    """It would spread a number to the tensor's shape, which it cannot for a dynamic one."""
    left, right = context.node.args
    own = left.meta["val"].dtype
    if type(right) not in (int, float) or own != torch.result_type(left.meta["val"], right):
        return usual(context, x, other)
    if own not in (torch.float32, torch.int32, torch.int64):
        return usual(context, x, other)
    number = lowerings.utils.splat(right, x.type.element_type)
    return _ir_operation(name, lowerings.utils.node_meta_to_ir_types(context.node), [x, number])


def _either(usual: Any, context: Any, *pair: Any) -> Any:
    """It cannot spread one operand along a dynamic axis of the other."""
    if any(each.type.element_type != ir.IntegerType.get_signless(1) for each in pair):
        return usual(context, *pair)
    types = lowerings.utils.node_meta_to_ir_types(context.node)
    return _ir_operation("tfl.logical_or", types, list(pair))


def _reduced(
    usual: Any, name: str, context: Any, x: Any, axes: Any = (), keepdim: bool = False, **named: Any
) -> Any:
    """It takes a dynamic axis for an empty one."""
    if not x.type.rank or named.get("dtype") or x.type.element_type != ir.F32Type.get():
        return usual(context, x, axes, keepdim, **named)
    places = lowerings.utils.numpy_array_constant(np.array(axes or range(x.type.rank), np.int32))
    types = lowerings.utils.node_meta_to_ir_types(context.node)
    return _ir_operation(name, types, [x, places], {"keep_dims": ir.BoolAttr.get(keepdim)})


def _product(usual: Any, context: Any, *operands: Any) -> Any:
    """Even with `enable_x64`, it makes a product of int64 in int32."""
    result = context.node.meta["val"]
    if result.dtype != torch.int64 or not all(isinstance(size, int) for size in result.shape):
        return usual(context, *operands)
    wide, shape = ir.IntegerType.get_signless(64), list(result.shape)

    def widened(operand: Any) -> Any:
        x = operand if isinstance(operand, ir.Value) else lowerings.utils.splat(operand, wide)
        x = stablehlo.convert(ir.RankedTensorType.get(x.type.shape, wide), x)
        axes = ir.DenseI64ArrayAttr.get(list(range(len(shape) - x.type.rank, len(shape))))
        return stablehlo.broadcast_in_dim(ir.RankedTensorType.get(shape, wide), x, axes)

    return stablehlo.multiply(*map(widened, operands))


def _picked(usual: Any, gather: Any, context: Any, x: Any, axis: int, index: Any) -> Any:
    """It masks the result for indices out of range, by an op that takes no bytes."""
    if x.type.rank == 0 or index.type.rank != 1:
        return usual(context, x, axis, index)
    return gather(context, x, index, axis % x.type.rank)
