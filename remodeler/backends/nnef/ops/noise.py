"""Random draws, which tract keeps in its registry for ONNX."""

from __future__ import annotations

from remodeler.backends.nnef.emitter import Emitter
from remodeler.backends.nnef.registry import emits
from remodeler.ir import ops
from remodeler.ir.graph import Tensor


@emits
def random(build: Emitter, op: ops.Random) -> Tensor:
    return build.call(
        "tract_onnx_random",
        like=op.infer([])[0],
        datum_type="f32",
        shape=list(op.shape),
        dist=op.distribution,
        parameters=[0.0, 1.0],
    )
