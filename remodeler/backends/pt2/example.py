"""Makes the example inputs to save with a program, so that the user's own do not ship."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import torch

from remodeler.appliers.arrays import example_at_boundary
from remodeler.appliers.examples import Array, Examples
from remodeler.appliers.pytorch.tensors import to_tensor
from remodeler.backends.trace_inputs import copies
from remodeler.dims import Sizes
from remodeler.model.dtypes import FLOATS
from remodeler.model.plan import SubnetPlan
from remodeler.patches import silenced
from remodeler.providers.pytorch.calls import restored
from remodeler.providers.pytorch.source import TorchSource


def made_up_example(
    source: TorchSource, plan: SubnetPlan, sizes: Sizes, like: Sequence[torch.Tensor]
) -> tuple[torch.Tensor, ...]:
    """Compilers run it, so it is the first one for which the model gives finite results."""
    module, tried = source.traceable(plan), []
    for arrays in _candidates(source.examples):
        at_boundary = example_at_boundary(plan, Examples(source.examples.signature, arrays), sizes)
        example = tuple(map(to_tensor, at_boundary, (tensor.device for tensor in like)))
        tried.append(example)
        with suppress(Exception), restored(module), silenced(), torch.no_grad():
            if all(result.isfinite().all() for result in module(*copies(example))):
                return example
    return tried[0]


def _candidates(examples: Examples) -> Iterator[list[Array]]:
    """They take only shapes and types from the example, and which inputs are lengths."""
    random = np.random.default_rng(0)
    inputs = list(zip(examples.signature.inputs, examples.arrays, examples.measured, strict=True))
    for is_signed, whole in ((True, 1), (False, 1), (True, 0), (False, 0)):
        arrays = []
        for tensor, given, measured in inputs:
            values: Array
            if measured:
                values = np.full(given.shape, examples.sizes[measured])
            elif tensor.dtype in FLOATS:
                values = random.uniform(-1 if is_signed else 0.1, 1, given.shape)
            elif is_signed and given.size > 1 and "mask" not in tensor.name.lower():
                values = random.integers(0, 256 if tensor.dtype == "uint8" else 2, given.shape)
                values *= whole
            else:
                values = np.full(given.shape, whole)
            arrays.append(np.array(values, given.dtype))
        yield arrays
