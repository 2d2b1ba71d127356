"""Random draws."""

from __future__ import annotations

from remodeler.ir import ops
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.source import SourceNode
from remodeler.ir.lowering.weights import dtype_of


@lowers("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", limits="a `seed`")
def _random(node: SourceNode) -> Tensor:
    if "seed" in node.attributes:
        raise Unsupported("it has a `seed`, whose draws no other runtime repeats")
    build = node.build
    shape, dtype = (node[0].shape, node[0].dtype) if node.has(0) else ((), "float32")
    shape = tuple(node.attribute("shape", shape))
    if "Normal" in node.op_type:
        draws = build.emit(ops.Random("normal", shape))
        offset, scale = node.attribute("mean", 0.0), node.attribute("scale", 1.0)
    else:
        draws = build.emit(ops.Random("uniform", shape))
        offset = node.attribute("low", 0.0)
        scale = node.attribute("high", 1.0) - offset
    scaled = build.mul(draws, scale)
    declared = node.attribute("dtype", 0)
    return build.cast(
        build.add(scaled, offset) if offset else scaled, dtype_of(declared) if declared else dtype
    )
