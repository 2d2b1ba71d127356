"""The canonical ops. Each is a frozen dataclass of its parameters, with the rule of its types."""

from remodeler.ir.graph import Op, Type
from remodeler.ir.ops.algebra import CumSum, LayerNorm, MatMul, Reduce, Softmax, TopK
from remodeler.ir.ops.control import If, Loop
from remodeler.ir.ops.elementwise import Activation, Binary, Cast, Select, Unary
from remodeler.ir.ops.indexing import (
    Gather,
    GatherElements,
    GatherNd,
    NonZero,
    ScatterElements,
    ScatterNd,
)
from remodeler.ir.ops.movement import Concat, Expand, Pad, Reshape, Slice, Transpose
from remodeler.ir.ops.noise import Random
from remodeler.ir.ops.sizes import Dims, Iota, Measure, Require
from remodeler.ir.ops.spatial import Conv, ConvTranspose, GridSample, Pool, Resize, Windowed
from remodeler.ir.ops.temporal import Recurrent, Stft

OPS: tuple[type[Op], ...] = (
    *(Unary, Binary, Activation, Select, Cast),
    *(Reshape, Transpose, Expand, Slice, Concat, Pad),
    *(Gather, GatherElements, GatherNd, ScatterElements, ScatterNd, NonZero),
    *(MatMul, Reduce, CumSum, TopK, Softmax, LayerNorm),
    *(Conv, ConvTranspose, Pool, Resize, GridSample),
    *(Recurrent, Stft),
    *(Dims, Iota, Measure, Require),
    *(If, Loop),
    Random,
)

__all__ = [
    "OPS", "Activation", "Binary", "Cast", "Concat", "Conv", "ConvTranspose", "CumSum", "Dims",
    "Expand", "Gather", "GatherElements", "GatherNd", "GridSample", "If", "Iota", "LayerNorm",
    "Loop", "MatMul", "Measure", "NonZero", "Op", "Pad", "Pool", "Random", "Recurrent", "Reduce",
    "Require", "Reshape", "Resize", "ScatterElements", "ScatterNd", "Select", "Slice", "Softmax",
    "Stft", "TopK", "Transpose", "Type", "Unary", "Windowed",
]  # fmt: skip
