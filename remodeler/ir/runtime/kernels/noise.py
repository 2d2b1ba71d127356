"""Random draws, from torch's own generator, so that `torch.manual_seed` repeats a run."""

from __future__ import annotations

import torch

from remodeler.ir import ops
from remodeler.ir.runtime.kernels.registry import Kernel, Site, ints, kernel


@kernel(ops.Random)
def _random(op: ops.Random, site: Site) -> Kernel:
    draw = torch.randn if op.distribution == "normal" else torch.rand
    return lambda: draw(ints(op.shape), dtype=torch.float32)
