"""The emitters, a file for each family. Importing this package registers them."""

from remodeler.backends.nnef.ops import (
    activations,
    algebra,
    control,
    convolution,
    elementwise,
    indexing,
    movement,
    noise,
    padding,
    pooling,
    resampling,
    sizes,
    temporal,
    users,
)

__all__ = [
    "activations", "algebra", "control", "convolution", "elementwise", "indexing", "movement",
    "noise", "padding", "pooling", "resampling", "sizes", "temporal", "users",
]  # fmt: skip
