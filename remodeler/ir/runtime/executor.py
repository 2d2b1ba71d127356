"""Runs a model, and checks its inputs and outputs against its contract."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from remodeler.contracts.contract import Contract, sizes_text
from remodeler.dims import evaluate, symbols_of
from remodeler.ir.graph import Array, Model
from remodeler.ir.runtime.arrays import to_numpy, to_torch
from remodeler.ir.runtime.program import Memory, Program, Sizes, Unmet
from remodeler.model.errors import ContractError
from remodeler.model.signature import TensorSignature, shape_text
from remodeler.model.spelling import listing, quoted


class Executor:
    """Runs a model that is known to be well formed."""

    def __init__(self, model: Model) -> None:
        self._signature, self._contract = model.contract, Contract(model.contract)
        self._memory = Memory()
        self._program = Program(model.graph, self._memory)

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        arrays = self._in_order(inputs)
        sizes = self._contract.solve([array.shape for array in arrays])
        # A caller's autocast would change the precision of some kernels, and not of others.
        with torch.inference_mode(), torch.autocast("cpu", enabled=False):
            try:
                slots, tensors = list(self._memory.initial), list(map(to_torch, arrays))
                results = self._program.run(slots, sizes, tensors)
            except Unmet as unmet:
                raise self._refusal(unmet, arrays) from None
            outputs = {}
            owned = zip(self._signature.outputs, results, self._program.exclusive, strict=True)
            for due, result, is_exclusive in owned:
                self._check_output(due, result, sizes)
                if not (is_exclusive and result.is_contiguous()):
                    result = result.clone(memory_format=torch.contiguous_format)
                outputs[due.name] = to_numpy(result)
        return outputs

    def _in_order(self, inputs: Mapping[str, Any]) -> list[Array]:
        subnet, due = quoted(self._signature.name), self._signature.inputs
        names = [tensor.name for tensor in due]
        has = f"its inputs are {listing(names)}" if names else "it has no inputs"
        if not isinstance(inputs, Mapping):
            raise ContractError(f"{subnet} takes a mapping of names to arrays; {has}")
        if strays := [str(name) for name in inputs if name not in names]:
            raise ContractError(f"{subnet} has no input {listing(strays)}; {has}")
        if missing := [f"{quoted(x.name)} ({x})" for x in due if x.name not in inputs]:
            raise ContractError(f"{subnet} also needs {', '.join(missing)}")
        arrays = []
        for tensor in due:
            where = f"input {quoted(tensor.name)} of {subnet}"
            try:
                arrays.append(np.asarray(inputs[tensor.name]))
            except (RuntimeError, TypeError, ValueError):
                raise ContractError(f"{where} is no array") from None
            if (dtype := arrays[-1].dtype.name) != tensor.dtype:
                raise ContractError(f"{where} is {dtype}, but the contract is {tensor.dtype}")
        return arrays

    def _check_output(self, due: TensorSignature, result: torch.Tensor, sizes: Sizes) -> None:
        for dim, size in zip(due.shape, result.shape, strict=True):
            if dim is not None and symbols_of(dim) <= sizes.keys() and evaluate(dim, sizes) != size:
                raise ContractError(
                    f"output {quoted(due.name)} has shape {shape_text(result.shape)} at "
                    f"{sizes_text(sizes)}, but the contract is {shape_text(due.shape)}"
                )

    def _refusal(self, unmet: Unmet, arrays: list[Array]) -> ContractError:
        names = unmet.node.symbols()
        sizes = {name: size for name, size in unmet.sizes.items() if name in names}
        sources = {r.input for name, r in self._contract.readings.items() if name in names}
        shapes = [
            f"input {quoted(x.name)} has shape {shape_text(array.shape)} for {shape_text(x.shape)}"
            for x, array in zip(self._signature.inputs, arrays, strict=True)
            if x.name in sources
        ]
        found = " and ".join(shapes) or f"the values of the inputs give {sizes_text(sizes)}"
        return ContractError(
            f"{quoted(self._signature.name)} cannot run: {found}, but {unmet.node.op} "
            f"(for {unmet.node.name})"
        )
