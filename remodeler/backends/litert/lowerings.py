"""Replaces two lowerings of litert-torch that no other words in torch can avoid."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from litert_converter.mlir import ir
from litert_converter.mlir.dialects import stablehlo
from litert_torch.backend import lowerings

from remodeler.patches import patched

aten = torch.ops.aten


def with_our_lowerings() -> AbstractContextManager[None]:
    usual = lowerings.lookup

    def lookup(target: Any) -> Any:
        if target in (aten.mul.Tensor, aten.mul.Scalar):
            return partial(_product, usual(target))
        if target is aten.index_select.default:
            return partial(_picked, usual(target), usual(torch.ops.tfl.gather.default))
        return usual(target)

    return patched(lowerings, "lookup", lookup)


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
