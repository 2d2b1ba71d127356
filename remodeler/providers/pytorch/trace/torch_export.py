"""Traces a module with torch.export, for its shapes and the assumptions behind them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from remodeler.dims import Dim, Sizes, evaluate, symbols_of
from remodeler.dims.search import first_passing
from remodeler.model.errors import RemodelerError
from remodeler.providers.pytorch.calls import FlatModule, exporting, has_torchscript
from remodeler.providers.pytorch.trace.size_shims import following_sizes
from remodeler.providers.pytorch.trace.stand_ins import ShapesOnly
from remodeler.providers.pytorch.trace.symbolic import to_dim
from remodeler.torch_internals import expression_of, guards_behind, plain_size_algebra

Axis = tuple[int, int]  # an input's position, and one of its axes

_RELATIONS: dict[str, Callable[[int, int], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_FARTHEST = 2**24


@dataclass(frozen=True)
class Trace:
    """Shapes are lists of sympy expressions; a size that the trace froze is a number."""

    inputs: list[list[Any]]
    outputs: list[list[Any]]
    guards: list[Any]

    def breaking_sizes(self, symbols: Mapping[Any, Dim], start: Sizes) -> Iterator[Sizes]:
        """For each assumption, the sizes nearest to `start` at which it no longer holds."""
        for guard in self.guards:
            if getattr(guard, "rel_op", None) not in _RELATIONS:
                continue
            difference = to_dim(guard.lhs - guard.rhs, symbols)
            for name in sorted(symbols_of(difference)):
                assert difference is not None
                holds = _as_function(_RELATIONS[guard.rel_op], difference, name, start)
                for direction in (1, -1):
                    size = _first_failure(holds, start[name], direction)
                    if (
                        size is None and guard.rel_op == "!="
                    ):  # a single size, which is easy to miss
                        sign = operator.gt if evaluate(difference, start) > 0 else operator.lt
                        keeps_sign = _as_function(sign, difference, name, start)
                        size = _first_failure(keeps_sign, start[name], direction)
                    if size is not None:
                        yield {name: size}


def _as_function(
    relation: Callable[[int, int], bool], difference: Dim, name: str, sizes: Sizes
) -> Callable[[int], bool]:
    def holds(size: int) -> bool:
        try:
            return relation(evaluate(difference, {**sizes, name: size}), 0)
        except ZeroDivisionError:
            return True

    return holds


def _first_failure(holds: Callable[[int], bool], start: int, direction: int) -> int | None:
    good = start
    for distance in (*range(1, 65), *(2**power for power in range(7, _FARTHEST.bit_length()))):
        bad = max(start + direction * distance, 1)
        if not holds(bad):
            return first_passing(lambda size: not holds(size), good, bad)
        good = bad
    return None


class _ForShapes(torch.nn.Module):
    def __init__(self, flat: FlatModule) -> None:
        super().__init__()
        self.flat = flat

    def forward(self, tensors: list[torch.Tensor]) -> Any:
        with following_sizes(()), ShapesOnly():
            return self.flat(*tensors)


def trace(flat: FlatModule, tensors: Sequence[torch.Tensor], dynamic: Collection[Axis]) -> Trace:
    """Raises whatever torch does for a module that it cannot trace."""
    if has_torchscript(flat):
        raise RemodelerError("it holds TorchScript")
    shapes = [
        {axis: torch.export.Dim.AUTO for axis in range(tensor.ndim) if (i, axis) in dynamic}
        for i, tensor in enumerate(tensors)
    ]
    with exporting(flat, on_meta=any(tensor.is_meta for tensor in tensors)), plain_size_algebra():
        program = torch.export.export(_ForShapes(flat), (list(tensors),), dynamic_shapes=(shapes,))
    return trace_of(program)


def trace_of(program: torch.export.ExportedProgram) -> Trace:
    values = {node.name: node.meta.get("val") for node in program.graph.nodes}
    inputs, outputs = (
        [value for name in names if isinstance(value := values.get(name), torch.Tensor)]
        for names in (program.graph_signature.user_inputs, program.graph_signature.user_outputs)
    )
    sizes: list[Any] = [n for t in inputs for n in t.shape if isinstance(n, torch.SymInt)]
    return Trace(
        [[expression_of(size) for size in tensor.shape] for tensor in inputs],
        [[expression_of(size) for size in tensor.shape] for tensor in outputs],
        guards_behind(sizes[0]) if sizes else [],
    )
