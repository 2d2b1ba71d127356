"""Makes a source of torch's cases, which a back end exports like any other."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import cast

import torch
from torch import Tensor

from remodeler.appliers.examples import Examples
from remodeler.appliers.pytorch.tensors import to_tensor
from remodeler.backends.audit.case import Case
from remodeler.backends.audit.hard_values import LONGEST_SWEEP
from remodeler.backends.audit.torch_calls import Replay
from remodeler.model.signature import SubnetSignature, checked_signature
from remodeler.providers.pytorch.discovery import Discovery
from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.pytorch.subnet import Subnet
from remodeler.providers.pytorch.trace.paths import Paths


class SideBySide(torch.nn.Module):
    def __init__(self, cases: Sequence[Case]) -> None:
        super().__init__()
        self._replays = [(cast(Replay, each.oracle).results, len(each.operands)) for each in cases]

    def forward(self, operands: list[Tensor]) -> list[Tensor]:
        rest = iter(operands)
        results = [y for replay, count in self._replays for y in replay(list(islice(rest, count)))]
        # onnxruntime cannot load some ops in float16 where they are the whole graph.
        return [y.float() if y.dtype == torch.float16 else y for y in results]


class TorchBench(TorchSource):
    """Its signature is known, so nothing is discovered."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self.cases, self._arrays = cases, [array for each in cases for array in each.operands]
        example = [to_tensor(array, torch.device("cpu")) for array in self._arrays]
        super().__init__("audit", Subnet(SideBySide(cases), (example,)))

    @cached_property
    def _discovery(self) -> Discovery:
        signature = self._signature()
        return Discovery(signature, Examples(signature, self._arrays), Paths(self.flat, signature))

    def _signature(self) -> SubnetSignature:
        inputs, outputs, symbols = [], [], {}
        for i, case in enumerate(self.cases):
            for slot, array in enumerate(case.operands):
                shape: list[int | str] = list(array.shape)
                for axis in case.swept if slot == 0 else ():
                    shape[axis] = f"SIZE_{i}_{axis}"
                    size = array.shape[axis]
                    most = max(size, case.least - 1 + LONGEST_SWEEP)
                    symbols[shape[axis]] = {"max": most, "default": size}
                inputs.append({"dtype": array.dtype.name, "shape": shape})
            for array in case.oracle(case.operands):
                dtype = "float32" if array.dtype.name == "float16" else array.dtype.name
                outputs.append({"dtype": dtype, "shape": [None] * array.ndim})
        return checked_signature(
            {
                "name": self.name,
                "inputs": [{"name": n, **t} for n, t in zip(self.call.names, inputs, strict=True)],
                "outputs": [{"name": f"result_{i}", **t} for i, t in enumerate(outputs)],
                "symbols": symbols,
            }
        )
