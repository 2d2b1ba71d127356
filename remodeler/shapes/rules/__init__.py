"""The built-in rules, a file for each family of ops. Importing this package registers them."""

from remodeler.shapes.rules import (  # noqa: F401
    attention,
    branches,
    convolution,
    creation,
    elementwise,
    indexing,
    joining,
    loops,
    matrices,
    normalization,
    quantized,
    recurrent,
    reduction,
    reshaping,
    resizing,
    selection,
    sequences,
    signal,
    slicing,
    unary,
)
