"""Branches and loops, which tract's NNEF does not have."""

from __future__ import annotations

from typing import NoReturn

from remodeler.backends.nnef.emitter import Emitter
from remodeler.backends.nnef.registry import Inexpressible, emits
from remodeler.ir import ops
from remodeler.ir.graph import Tensor


@emits
def if_(build: Emitter, op: ops.If, condition: Tensor) -> NoReturn:
    raise Inexpressible(
        "NNEF has no branch (a `constant`, a pin or a range may settle its condition)"
    )


@emits
def loop(build: Emitter, op: ops.Loop, *operands: Tensor) -> NoReturn:
    raise Inexpressible("NNEF has no loop with a condition")
