"""ExecuTorch's lowering to XNNPACK fails on a pool whose stride is left to its default."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from remodeler.backends.respelling.forms import by_name


def _max_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | None:
    if stride or return_indices:
        return None
    return torch.max_pool2d(input, kernel_size, kernel_size, padding, dilation, ceil_mode)


STRIDES = by_name({"max_pool2d": _max_pool2d})
