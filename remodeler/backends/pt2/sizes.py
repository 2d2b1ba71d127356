"""Writes a contract's sizes into a program: ranges for compilers, and guards for a call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf
from typing import Any

from torch.export import ExportedProgram

from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import span
from remodeler.contracts.readings import AXIS_SIZE
from remodeler.dims import Dim, substitute, symbol, symbols_of
from remodeler.model.errors import VerificationError
from remodeler.model.signature import TensorSignature
from remodeler.model.spelling import quoted
from remodeler.torch_internals import size_range


def state_sizes(program: ExportedProgram, contract: Contract) -> None:
    """The trace's own guards go, since they refuse sizes such as 1 where its graph is right."""
    refuse_frozen(program, contract)
    spans: dict[Any, Any] = {}
    for tensor, axis, size in _axes(program, contract):
        if not _is_number(size):
            # Axes that the trace found equal share a symbol.
            own = size_range(*span(contract, tensor.shape[axis]))
            spans[size.node.expr] = spans.get(size.node.expr, own) & own
    program.range_constraints.update(spans)
    names = program.module_call_graph[0].signature.forward_arg_names
    program._guards_code = list(dict.fromkeys(_guards(contract, names)))


def refuse_frozen(program: ExportedProgram, contract: Contract) -> None:
    for tensor, axis, size in _axes(program, contract):
        if _is_number(size) and len(set(span(contract, dim := tensor.shape[axis]))) > 1:
            raise VerificationError(
                f"axis {axis} of {quoted(tensor.name)} is frozen at {dim}={size}, as by "
                "a Python loop over it, or by `nn.RNN`; pin it with `eval_symbols`"
            )


def _axes(
    program: ExportedProgram, contract: Contract
) -> Iterator[tuple[TensorSignature, int, Any]]:
    """Each axis of each input, with its size in the trace."""
    values = {node.name: node.meta.get("val") for node in program.graph.nodes}
    names = program.graph_signature.user_inputs
    for tensor, name in zip(contract.signature.inputs, names, strict=True):
        for axis, size in enumerate(values[name].shape):
            yield tensor, axis, size


def _is_number(size: Any) -> bool:
    return isinstance(size, int) or bool(size.node.expr.is_number)


def _guards(contract: Contract, parameters: Sequence[str]) -> Iterator[str]:
    """Python expressions over `L`, the arguments by name. They hold just inside the contract."""
    inputs = contract.signature.inputs
    spelt = {tensor.name: name for tensor, name in zip(inputs, parameters, strict=True)}

    def size(input: str, axis: int) -> Dim:
        return symbol(f"L[{spelt[input]!r}].size()[{axis}]")

    sizes: dict[str, Dim] = {}
    for name, input, axis, formula in contract.readings.values():
        sizes[name] = substitute(formula, {**sizes, AXIS_SIZE: size(input, axis)})
    for tensor in inputs:
        for axis, dim in enumerate(tensor.shape):
            if symbols_of(dim) and symbols_of(dim) <= sizes.keys():
                assert dim is not None
                if (due := substitute(dim, sizes)) != size(tensor.name, axis):
                    yield f"{size(tensor.name, axis)} == {due}"
    for name, read in sizes.items():
        allowed = contract.ranges[name]
        if allowed.values is not None:
            yield " or ".join(f"{read} == {value}" for value in allowed.values)
            continue
        yield f"{read} >= {allowed.least}"
        if allowed.greatest != inf:
            yield f"{read} <= {allowed.greatest}"
        if allowed.step > 1:
            yield f"{read % allowed.step} == 0"
    if contract.rows and contract.rows[0].keys() <= sizes.keys():
        rows = ([f"{sizes[name]} == {n}" for name, n in row.items()] for row in contract.rows)
        yield " or ".join(map(" and ".join, rows))
    for assertion in contract.assertions.values():
        if symbols_of(assertion.margin) <= sizes.keys():
            relation = "==" if assertion.is_equality else ">="
            yield f"{substitute(assertion.margin, sizes)} {relation} 0"
