"""Each op as calls of torch's kernels, a file for each family."""

from remodeler.ir.runtime.kernels import (  # noqa: F401
    algebra,
    convolution,
    elementwise,
    indexing,
    movement,
    noise,
    pooling,
    resampling,
    temporal,
)
from remodeler.ir.runtime.kernels.registry import Kernel, Site, prepare

__all__ = ["Kernel", "Site", "prepare"]
