"""Turn the arithmetic that spells GELU, exactly or by tanh, into one activation."""

from __future__ import annotations

from functools import partial
from math import pi, sqrt

from remodeler.ir.graph import Graph
from remodeler.ir.ops import Activation, Unary
from remodeler.ir.passes.gates import Gated, fuse
from remodeler.ir.passes.rewriting import rewrite

ACTION = "GELUs fused"

_HALVES = {(1, 0): 0.5, (1, 1): 0.5}
_CUBIC = {(1, 0): sqrt(2 / pi), (3, 0): sqrt(2 / pi) * 0.044715}
_PATTERNS = (
    Gated(Activation("gelu"), Unary("erf"), {(1, 0): sqrt(0.5)}, _HALVES),
    Gated(Activation("gelu_tanh"), Activation("tanh"), _CUBIC, _HALVES),
)


def run(graph: Graph) -> int:
    return rewrite(graph, partial(fuse, _PATTERNS))
