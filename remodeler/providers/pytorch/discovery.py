"""Finds a module's signature. A trace proposes each output dim, and real runs confirm it."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import torch

from remodeler.appliers.examples import Array, Examples
from remodeler.appliers.pytorch.tensors import dtype_name, to_array
from remodeler.contracts.contract import Contract, sizes_text
from remodeler.dims import Dim, Sizes, name_of, symbol
from remodeler.model.errors import ContractError, RemodelerError, cause_of
from remodeler.model.naming import likely_batches
from remodeler.model.signature import Shape, SubnetSignature, TensorSignature, checked_signature
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import listing, quoted
from remodeler.providers.assumptions import Untraceable
from remodeler.providers.observed import Run, settle_dim
from remodeler.providers.pytorch.axes import declared_axes, find_axes, named_axes
from remodeler.providers.pytorch.proposals import (
    MOST_SUSPECTS,
    Proposal,
    bears_out,
    eager_trace,
    propose,
)
from remodeler.providers.pytorch.runnable import Runnable
from remodeler.providers.pytorch.shape_runs import ShapeRuns
from remodeler.providers.pytorch.trace.paths import Paths
from remodeler.providers.pytorch.trace.torch_export import Axis, Trace, trace
from remodeler.search.goals import Goal, Goals, usual_sizes
from remodeler.search.runs import NEEDED, Runs
from remodeler.search.start import possible_sums, start

_log = logging.getLogger(__name__)

_FAR = 2048


class Discovery(NamedTuple):
    signature: SubnetSignature
    examples: Examples
    paths: Paths


def discover(source: Runnable) -> Discovery:
    arrays = [to_array(tensor) for tensor in source.call.tensors]
    try:
        results = source.results(arrays)
    except RemodelerError:
        raise
    except Exception as error:
        raise RemodelerError(f"the module fails on its own example: {cause_of(error)}") from error
    names = _output_names(source.subnet.outputs, [name for name, _ in results])
    inputs_only = _signature(source, _dynamic_axes(source, arrays), ())
    examples = _examples(source, inputs_only, arrays)
    paths = Paths(source.flat, inputs_only)
    shapes = _output_shapes(source, examples, paths, [tensor for _, tensor in results])
    outputs = [
        {"name": name, "dtype": dtype_name(tensor.dtype), "shape": shape}
        for name, (_, tensor), shape in zip(names, results, shapes, strict=True)
    ]
    signature = checked_signature({**dict(inputs_only), "outputs": outputs})
    return Discovery(signature, examples, paths)


def _output_names(given: Sequence[str] | None, found: list[str]) -> list[str]:
    if not found:
        raise RemodelerError("the module returns no tensor")
    names = found if given is None else [given] if isinstance(given, str) else list(given)
    if len(names) != len(found):
        raise RemodelerError(
            f"`outputs` has {len(names)} names, but the module returns {len(found)} tensors: "
            f"{listing(found)}"
        )
    return names


def _signature(
    source: Runnable, axes: Mapping[Axis, Dim], outputs: Sequence[TensorSignature]
) -> SubnetSignature:
    tensors = source.call.tensors
    inputs = [
        {
            "name": name,
            "dtype": dtype_name(tensor.dtype),
            "shape": [axes.get((i, axis), size) for axis, size in enumerate(tensor.shape)],
        }
        for i, (name, tensor) in enumerate(zip(source.call.names, tensors, strict=True))
    ]
    # An example with an empty axis, as of a new cache, shows that the axis may be empty.
    empty = (name_of(dim) for (i, axis), dim in axes.items() if not tensors[i].shape[axis])
    symbols = {name: SymbolRange(min=0) for name in empty if name} | {**source.declared.symbols}
    declared = vars(source.declared) | {"symbols": symbols}
    return checked_signature(
        {"name": source.name, "inputs": inputs, "outputs": outputs, **declared}
    )


def _examples(source: Runnable, signature: SubnetSignature, arrays: list[Array]) -> Examples:
    contract = Contract(signature)
    if unread := [name for name in contract.ranges if name not in contract.readings]:
        raise RemodelerError(f"no axis in `axes` gives the size of {listing(unread)} by itself")
    try:
        contract.check_shapes([array.shape for array in arrays])
    except ContractError as error:
        raise RemodelerError(f"the example does not agree with `axes`: {error}") from None
    return Examples(signature, arrays, source.made_inputs if source.subnet.make_inputs else None)


def _dynamic_axes(source: Runnable, arrays: list[Array]) -> dict[Axis, Dim]:
    names, shapes = source.call.names, [array.shape for array in arrays]
    if source.subnet.axes is not None:
        return declared_axes(source.subnet.axes, names, shapes)
    # Every axis has a symbol of its own here, so that the example can be given any shape.
    every = [(i, axis) for i, shape in enumerate(shapes) for axis in range(len(shape))]
    own = named_axes([[axis] for axis in every], names, shapes)
    examples = Examples(_signature(source, own, ()), arrays)

    def changed(sizes: Mapping[Axis, int]) -> list[Array]:
        return examples.resized(examples.sizes | {str(own[axis]): sizes[axis] for axis in sizes})

    def runs(sizes: Mapping[Axis, int]) -> bool:
        try:
            source.results(changed(sizes))
        except Exception:
            return False
        return True

    def traced(sizes: Mapping[Axis, int]) -> Trace | None:
        try:
            return trace(source.flat, source.tensors(changed(sizes)), every)
        except Exception:
            return None

    return named_axes(find_axes(shapes, runs, traced), names, shapes)


def _output_shapes(
    source: Runnable,
    examples: Examples,
    paths: Paths,
    results: list[torch.Tensor],
    *,
    refuting: Sequence[Run] = (),
) -> list[Shape]:
    runs = [Run(examples.sizes, [tuple(tensor.shape) for tensor in results]), *refuting]
    search, example = ShapeRuns(source, examples, runs), examples.sizes
    batches = likely_batches((tensor.shape for tensor in examples.signature.inputs), example)
    sums = possible_sums({name: symbol(name) for name in example}, example, batches)
    refusal = start(search, example, sums=sums)
    first = example if refusal else search.base
    eager = None if refuting else eager_trace(paths, first)
    proposal = propose(source, examples, eager, first, results)
    search.path = paths.known[0] if eager else None
    goals = Goals(search, sums)
    if not refusal:
        goals.visit(usual_sizes, partial(_suspect_sizes, proposal))
        for sizes in (first | ones for ones in proposal.broadcasts):
            if search.contract.objection(sizes) is None:
                search.attempt(sizes)
    for name in examples.steering:
        search.run_on(example, [examples.contrary(example, name)])
    if eager and not bears_out(proposal, runs):
        return _output_shapes(source, examples, paths, results, refuting=runs)
    if stuck := [n for n in search.dynamic if len({sizes[n] for sizes in search.accepted}) < 2]:
        last = goals.needs[-1] if goals.needs else refusal
        cause = f": {last.cause}" if last else ""
        _log.warning("%s ran at one size only of %s%s", quoted(source.name), listing(stuck), cause)
    usable = _same_layout(source.name, runs)
    shapes_found = [
        tuple(settle_dim(options, usable, output, axis) for axis, options in enumerate(shape))
        for output, shape in enumerate(proposal.options)
    ]
    if proposal.doubt and not _follows(source, examples, paths, first, shapes_found):
        _log.warning(
            "the output shapes of %s rest on %d runs alone, since %s",
            quoted(source.name),
            len(usable),
            proposal.doubt,
        )
    return shapes_found


def _follows(
    source: Runnable, examples: Examples, paths: Paths, sizes: Sizes, shapes: list[Shape]
) -> bool:
    """Whether our own trace, which follows more than torch.export does, gives these shapes."""
    if source.call.is_meta:
        return False
    with suppress(Untraceable):
        reads = source.observe(examples.resized(sizes)).reads
        return list(paths.at(sizes, reads).shapes) == shapes
    return False


def _suspect_sizes(proposal: Proposal, runs: Runs) -> Iterator[Goal]:
    """Where a trace stops holding, and far sizes of the symbols that it did not follow."""
    for sizes in proposal.suspects:
        yield sizes, NEEDED
        if all(size > runs.base[name] for name, size in sizes.items()):
            # Just past a threshold, a formula can still agree by chance.
            yield {name: 2 * size + 1 for name, size in sizes.items()}, NEEDED
    lean = {name: runs.ranges[name].least for name in runs.batches}
    for name in runs.dynamic[:MOST_SUSPECTS]:
        if name in proposal.untraced and name not in lean and 0 < 4 * runs.base[name] < _FAR:
            # A multiple of a size that ran keeps whatever multiple the module needs.
            yield lean | {name: runs.base[name] * (_FAR // runs.base[name] + 1)}, NEEDED


def _same_layout(subnet: str, runs: list[Run]) -> list[Run]:
    """The runs with the example's ranks. A signature cannot state a rank that changes."""
    ranks = [len(shape) for shape in runs[0].shapes]
    same = [run for run in runs if [len(shape) for shape in run.shapes] == ranks]
    if odd := next((run for run in runs if run not in same), None):
        _log.warning(
            "at %s, the outputs of %s have other ranks than its signature shows",
            sizes_text(odd.sizes),
            quoted(subnet),
        )
    return same
