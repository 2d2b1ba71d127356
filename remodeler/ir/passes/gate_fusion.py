"""Turn the arithmetic that spells SiLU or hard swish into one activation."""

from __future__ import annotations

from functools import partial

from remodeler.ir.graph import Graph
from remodeler.ir.ops import Activation
from remodeler.ir.passes.gates import Gated, fuse
from remodeler.ir.passes.rewriting import rewrite

ACTION = "swishes fused"

_X, _X_TIMES_GATE = {(1, 0): 1.0}, {(1, 1): 1.0}
_PATTERNS = (
    Gated(Activation("silu"), Activation("sigmoid"), _X, _X_TIMES_GATE),
    Gated(Activation("hard_swish"), Activation("hard_sigmoid", 1 / 6, 0.5), _X, _X_TIMES_GATE),
    Gated(Activation("hard_swish"), Activation("clip", 0, 6), {**_X, (0, 0): 3}, {(1, 1): 1 / 6}),
)


def run(graph: Graph) -> int:
    return rewrite(graph, partial(fuse, _PATTERNS))
