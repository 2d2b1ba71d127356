"""oneDNN's convolution on weights that are reordered once, as torch's own compiler calls it.

Each kernel that uses it falls back on torch's public one, where this build of torch lacks it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from remodeler.ir import ops
from remodeler.ir.runtime.kernels.elementwise import activation
from remodeler.ir.runtime.kernels.registry import Site

LEAST_WORK = 2**18  # multiplications; below it, the call costs more than it saves

# Its relu and clip would turn a NaN into a number, and its GELU is slower than torch's.
_POST_OPS = {"hard_swish": "hardswish", "silu": "swish"}


class Geometry(NamedTuple):
    pads: Sequence[int] = (0, 0)
    strides: Sequence[int] = (1, 1)
    dilations: Sequence[int] = (1, 1)
    groups: int = 1


def packed_convolution(
    site: Site, geometry: Geometry, then: ops.Activation | None, arrange: Callable[[Tensor], Tensor]
) -> Callable[[Tensor, Tensor | None], Tensor] | None:
    """Takes an NCHW view of NHWC memory, and the bias. `arrange` gives the weights as OIHW."""
    weights, onednn = site.constants[1], torch.ops.mkldnn
    if weights is None or weights.dtype != torch.float32:
        return None
    if not (torch.backends.mkldnn.enabled and hasattr(onednn, "_convolution_pointwise")):
        return None
    post_op = _POST_OPS.get(then.function) if then else None
    activate, convolve = (
        activation(None if post_op else then),
        onednn._convolution_pointwise.default,
    )
    settings = (*geometry, post_op or "none", (), "")

    def run(x: Tensor, bias: Tensor | None) -> Tensor:
        if site.packed is None:
            plain = arrange(weights).contiguous(memory_format=torch.channels_last)
            site.packed = onednn._reorder_convolution_weight(plain, *geometry, x.shape)
        return activate(
            convolve(x, site.packed, bias if bias is None else bias.contiguous(), *settings)
        )

    return run
