"""Between the plan's boundary and Core ML's: once in the graph, and back again for verification."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from remodeler.appliers.examples import Array
from remodeler.appliers.pytorch.module import RemodeledModule
from remodeler.appliers.pytorch.tensors import torch_dtype
from remodeler.backends.respelling.masks import MASKS
from remodeler.backends.respelling.mode import Respelling
from remodeler.backends.respelling.pooling import ADAPTIVE_POOLING
from remodeler.backends.respelling.resizing import RESIZING
from remodeler.model.signature import SubnetSignature, TensorSignature
from remodeler.verification.subjects import Runtime


class Adapter(torch.nn.Module):
    """A remodelled module with the types and ranks of `outer`."""

    def __init__(self, remodeled: RemodeledModule, outer: SubnetSignature) -> None:
        super().__init__()
        self.remodeled, self.outer = remodeled, outer

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        inner, outer = self.remodeled.signature, self.outer
        with Respelling(MASKS, ADAPTIVE_POOLING, RESIZING):
            results = self.remodeled(*map(converted, inputs, outer.inputs, inner.inputs))
        # coremltools names an output by renaming its value, which goes wrong where that value is
        # also an input or another output. It sees through `clone`, but not through this.
        return tuple(each * 1 for each in map(converted, results, inner.outputs, outer.outputs))


def converted(tensor: torch.Tensor, old: TensorSignature, new: TensorSignature) -> torch.Tensor:
    if old.dtype != new.dtype:
        tensor = tensor.to(torch_dtype(new.dtype))
    if old.shape == new.shape:
        return tensor
    return tensor.reshape(1) if new.shape else tensor.select(0, 0)


def as_planned(runtime: Runtime, outer: SubnetSignature, final: SubnetSignature) -> Runtime:
    """A runtime with the boundary `outer`, as one with the plan's."""

    def run(arrays: Sequence[Array]) -> list[Array]:
        results = runtime(list(map(_converted_array, arrays, final.inputs, outer.inputs)))
        return list(map(_converted_array, results, outer.outputs, final.outputs))

    return run


def _converted_array(array: Array, old: TensorSignature, new: TensorSignature) -> Array:
    # Python's binding of Core ML widens float16, so the declared type is held in the spec instead.
    array = array.astype(new.dtype)
    return array if old.shape == new.shape else array.reshape((1,) * len(new.shape))
