"""A batching rule for each op, by family. Importing a module registers its rules."""

from remodeler.onnxgraph.editing.batching.rules import (  # noqa: F401
    control,
    elementwise,
    indexing,
    layers,
    matrices,
    quantized,
    reduction,
    reshaping,
    sequences,
    slicing,
)
