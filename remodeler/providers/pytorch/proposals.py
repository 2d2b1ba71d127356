"""Gets formulas for a module's output dims from a trace, and sizes to test them at."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import sympy
import torch

from remodeler.appliers.examples import Examples
from remodeler.contracts.contract import sizes_text
from remodeler.dims import Dim, Sizes, maximum, solve, symbol, symbols_of
from remodeler.model.errors import CannotCompare, cause_of
from remodeler.model.spelling import listing
from remodeler.providers.assumptions import Untraceable
from remodeler.providers.observed import Run, settle_dim
from remodeler.providers.pytorch.runnable import Runnable
from remodeler.providers.pytorch.trace.paths import Paths
from remodeler.providers.pytorch.trace.symbolic import to_dim
from remodeler.providers.pytorch.trace.torch_export import Trace, trace
from remodeler.torch_internals import expression_of

MOST_SUSPECTS = 16


class Proposal(NamedTuple):
    options: list[list[list[Dim] | None]]  # for each output dim; None where it depends on data
    suspects: list[Sizes]
    doubt: str | None
    untraced: Collection[str]  # the symbols that the trace did not follow
    broadcasts: Sequence[Sizes] = ()


def propose(
    source: Runnable,
    examples: Examples,
    eager: Trace | None,
    sizes: Sizes,
    results: list[torch.Tensor],
) -> Proposal:
    dims = {
        (i, axis): dim
        for i, tensor in enumerate(examples.signature.inputs)
        for axis, dim in enumerate(tensor.shape)
        if dim is not None and symbols_of(dim)
    }
    try:
        traced = eager or trace(source.flat, source.tensors(examples.resized(sizes)), dims)
    except CannotCompare:
        raise
    except Exception as error:
        untraced: list[list[list[Dim] | None]] = [[[] for _ in tensor.shape] for tensor in results]
        return Proposal(untraced, [], f"torch.export cannot trace it ({cause_of(error)})", sizes)
    # The trace gives one symbol to axes that it takes to be equal, also where one may be 1.
    equal: dict[Any, list[Dim]] = {}
    frozen: set[str] = set()
    for (i, axis), dim in dims.items():
        expression = traced.inputs[i][axis]
        free = getattr(expression, "free_symbols", ())
        if not free:
            frozen.update(symbols_of(dim))
        elif len(free) == 1:
            linear = to_dim(expression, {min(free): symbol("s")})
            if linear is not None and (value := solve(linear, "s", dim)) is not None:
                equal.setdefault(min(free), []).append(value)
    choices = [
        {each: found[min(n, len(found) - 1)] for each, found in equal.items()}
        for n in range(max(map(len, equal.values()), default=1))
    ]
    choices += [{each: maximum(choices[0][each], c[each]) for each in equal} for c in choices[1:]]
    choices.append({each: maximum(*found) for each, found in equal.items()})
    options = [
        [
            None
            if to_dim(e, choices[0]) is None
            else [d for c in choices if (d := to_dim(e, c)) is not None]
            for e in shape
        ]
        for shape in traced.outputs
    ]
    for output, input in _carried(traced):
        for found, own in zip(options[output], examples.signature.inputs[input].shape, strict=True):
            if found is not None and own is not None:
                found.insert(0, own)
    suspects = {sizes_text(each): each for each in traced.breaking_sizes(choices[0], sizes)}
    doubt = f"a trace freezes {listing(sorted(frozen))}" if frozen else None
    # Of three or more, one may be broadcast against all the others, which only move together.
    classes = [sorted({n for dim in found for n in symbols_of(dim)}) for found in equal.values()]
    broadcasts = [
        {name: 1 for name in names if name != alone}
        for names in classes
        for alone in names
        if len(names) > 2
    ]
    return Proposal(
        options,
        list(suspects.values())[:MOST_SUSPECTS],
        doubt,
        frozen,
        broadcasts[:MOST_SUSPECTS],
    )


def eager_trace(paths: Paths, sizes: Sizes) -> Trace | None:
    """Our own trace, which verification needs too. None where the model reads its tensors' values.

    A size may then depend on the data, which only torch.export can tell.
    """
    with suppress(Untraceable):
        traced = paths.trace(sizes, {})
        if traced.error is None and not traced.recording.needed_values:
            paths.keep(traced)
            symbolic = traced.recording.torch
            inputs, outputs = (
                [[symbolic.settled(expression_of(size)) for size in each.shape] for each in side]
                for side in (traced.inputs, traced.outputs)
            )
            numbers = [sympy.Eq(*each) for each in traced.recording.numbers.items()]
            return Trace(inputs, outputs, [*symbolic.guards, *numbers])
    return None


def _carried(traced: Trace) -> Iterator[tuple[int, int]]:
    """Outputs and inputs of one shape, paired from the end, so that a state keeps its symbols."""
    free = dict(enumerate(traced.inputs))
    for output in range(len(traced.outputs) - 1, 0, -1):  # the first is the result
        alike = (i for i in reversed(free) if free[i] == traced.outputs[output])
        if (input := next(alike, None)) is not None:
            del free[input]
            yield output, input


def bears_out(proposal: Proposal, runs: list[Run]) -> bool:
    ranks = [len(shape) for shape in proposal.options]
    return all([len(shape) for shape in run.shapes] == ranks for run in runs) and all(
        options is None or (options and settle_dim(options, runs, output, axis) == options[0])
        for output, shape in enumerate(proposal.options)
        for axis, options in enumerate(shape)
    )
