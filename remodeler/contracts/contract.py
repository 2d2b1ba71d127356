"""Decides which sizes a signature admits, and explains why it refuses others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

from remodeler.contracts.readings import AXIS_SIZE, read_sizes
from remodeler.dims import evaluate, symbol, symbols_of
from remodeler.dims.assertion import parse_assertion
from remodeler.dims.conditions import Comparison, Condition, all_of, any_of, rewritten
from remodeler.model.errors import ContractError
from remodeler.model.signature import SubnetSignature, TensorSignature, shape_text
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import quoted


def sizes_text(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items()) or "its fixed sizes"


class Contract:
    def __init__(self, signature: SubnetSignature) -> None:
        self.signature = signature
        self.rows = signature.enumerated_sizes
        self.ranges = {name: self._range(name) for name in signature.input_symbols}
        self.readings = read_sizes({tensor.name: tensor.shape for tensor in signature.inputs})
        self._slots = {tensor.name: slot for slot, tensor in enumerate(signature.inputs)}
        parsed = {text: parse_assertion(text) for text in signature.extensions}
        self.assertions = {text: a for text, a in parsed.items() if a and a.label is None}

    @cached_property
    def asserted(self) -> Condition:
        return all_of(rewritten(each.condition, {}) for each in self.assertions.values())

    @cached_property
    def condition(self) -> Condition:
        """All that it asks of sizes within its ranges."""
        rows = ((Comparison(symbol(n) - size, "==") for n, size in r.items()) for r in self.rows)
        return all_of([self.asserted, any_of(map(all_of, rows)) if self.rows else True])

    def _range(self, name: str) -> SymbolRange:
        declared = self.signature.symbols.get(name)
        if self.rows and name in self.rows[0]:
            values = tuple(dict.fromkeys(row[name] for row in self.rows))
            return SymbolRange(values=values, default=values[0])
        return declared or SymbolRange()

    def objection(self, sizes: Mapping[str, int]) -> tuple[str, str] | None:
        """A symbol whose size is outside the contract, and what the contract asks."""
        for name, size in sizes.items():
            if not self.ranges[name].allows(size):
                return name, f"{name} must be {self.ranges[name]}"
        if self.rows and self.rows[0].keys() <= sizes.keys():
            row = {name: sizes[name] for name in self.rows[0]}
            if row not in self.rows:
                return next(iter(row)), f"{sizes_text(row)} is none of the enumerated sizes"
        for text, assertion in self.assertions.items():
            names = symbols_of(assertion.margin)
            if names and names <= sizes.keys():
                try:
                    holds = all(evaluate(margin, sizes) >= 0 for margin in assertion.margins)
                except ZeroDivisionError:
                    holds = False
                if not holds:
                    return min(names), f"{quoted(text)} must hold"
        return None

    def check_rank(self, tensor: TensorSignature, rank: int) -> None:
        if rank != len(tensor.shape):
            raise ContractError(
                f"input {quoted(tensor.name)} of {quoted(self.signature.name)} has rank {rank}, "
                f"but the contract is {shape_text(tensor.shape)}, of rank {len(tensor.shape)}"
            )

    def read(self, shapes: Sequence[Sequence[int]]) -> dict[str, int]:
        """Each symbol's size, from the inputs' shapes, with no check."""
        sizes: dict[str, int] = {}
        for own, name, axis, formula in self.readings.values():
            sizes[own] = evaluate(formula, {**sizes, AXIS_SIZE: shapes[self._slots[name]][axis]})
        return sizes

    def check_shapes(self, shapes: Sequence[Sequence[int]]) -> dict[str, int]:
        """The sizes, as `read` gives them. Raises unless every axis is what its dim comes to."""
        for tensor, shape in zip(self.signature.inputs, shapes, strict=True):
            self.check_rank(tensor, len(shape))
        sizes = self.read(shapes)
        for tensor, shape in zip(self.signature.inputs, shapes, strict=True):
            for axis, dim in enumerate(tensor.shape):
                names = sorted(symbols_of(dim))
                if dim is None or not sizes.keys() >= set(names):
                    continue
                if shape[axis] != (size := evaluate(dim, sizes)):
                    whence = [
                        f"{n} is {sizes[n]} in {quoted(self.readings[n].input)}" for n in names
                    ]
                    reason = ", as ".join([f"axis {axis} must be {size}", *whence])
                    raise self._refusal(tensor.name, shapes, reason)
        return sizes

    def solve(self, shapes: Sequence[Sequence[int]]) -> dict[str, int]:
        """The sizes of inputs that keep the whole contract. Raises for any others."""
        sizes = self.check_shapes(shapes)
        if objection := self.objection(sizes):
            raise self._refusal(self.readings[objection[0]].input, shapes, objection[1])
        return sizes

    def _refusal(self, name: str, shapes: Sequence[Sequence[int]], reason: str) -> ContractError:
        slot = self._slots[name]
        return ContractError(
            f"input {quoted(name)} of {quoted(self.signature.name)} has shape "
            f"{shape_text(shapes[slot])} for {shape_text(self.signature.inputs[slot].shape)}, "
            f"but {reason}"
        )
