"""Chooses the ops that compute in float16, where that is asked for."""

from __future__ import annotations

from functools import cache
from typing import Any

import coremltools as ct
import numpy as np
from coremltools.converters.mil.mil import types

_EXACT_ON_COUNTS = frozenset(
    """add sub mul real_div floor_div mod floor ceil round abs sign maximum minimum clip cast select
    equal not_equal greater greater_equal less less_equal range_1d fill fill_like tile cumsum
    reduce_sum reduce_max reduce_min identity expand_dims squeeze reshape transpose concat stack
    gather slice_by_index""".split()  # noqa: SIM905
)


def compute_precision(precision: str) -> Any:
    """coremltools turns some integer arithmetic into floats, and float16 counts only to 2048.

    So arithmetic on lengths, positions and ids stays in float32, or a mask would be cut wrongly.
    """
    if precision == "float32":
        return ct.precision.FLOAT32

    @cache  # ops are asked in order, so the recursion is shallow
    def is_counting(op: Any) -> bool:
        return op.op_type in _EXACT_ON_COUNTS and all(map(is_count, op.get_flattened_inputs()))

    def is_count(var: Any) -> bool:
        if not types.is_float(var.dtype):
            return True
        if var.val is not None:
            return bool(np.all(np.mod(var.val, 1) == 0))
        return var.op is not None and is_counting(var.op)

    def may_be_narrow(op: Any) -> bool:
        # Rounded, the end of int16 would lie outside it.
        is_exact_clip = op.op_type == "clip" and any(
            c.op_type == "cast" for c in op.outputs[0].child_ops
        )
        return not (is_exact_clip or is_counting(op))

    return ct.transform.FP16ComputePrecision(op_selector=may_be_narrow)
