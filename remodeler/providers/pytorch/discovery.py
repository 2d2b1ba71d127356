"""A module's signature. A trace proposes each output dim, and real runs must bear it out."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import torch

from remodeler.appliers.examples import Array, Examples
from remodeler.appliers.pytorch.tensors import dtype_name, to_array
from remodeler.contracts.contract import Contract, sizes_text
from remodeler.contracts.trials import Trials
from remodeler.dims import Dim, Sizes, name_of
from remodeler.model.errors import ContractError, RemodelerError, cause_of
from remodeler.model.signature import Shape, SubnetSignature, TensorSignature, checked_signature
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import listing, quoted
from remodeler.providers.assumptions import Untraceable
from remodeler.providers.observed import Run, settle_dim
from remodeler.providers.pytorch.axes import declared_axes, find_axes, named_axes
from remodeler.providers.pytorch.paths import Paths
from remodeler.providers.pytorch.proposals import (
    MOST_SUSPECTS,
    Proposal,
    bears_out,
    eager_trace,
    propose,
)
from remodeler.providers.pytorch.runnable import Runnable
from remodeler.providers.pytorch.tracing import Axis, Trace, trace

_log = logging.getLogger(__name__)

_FAR = 2048


class Discovery(NamedTuple):
    signature: SubnetSignature
    examples: Examples
    suspects: list[Sizes]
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
    shapes, proposal = _output_shapes(source, examples, paths, [tensor for _, tensor in results])
    outputs = [
        {"name": name, "dtype": dtype_name(tensor.dtype), "shape": shape}
        for name, (_, tensor), shape in zip(names, results, shapes, strict=True)
    ]
    signature = checked_signature({**dict(inputs_only), "outputs": outputs})
    return Discovery(signature, examples, proposal.suspects, paths)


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
) -> tuple[list[Shape], Proposal]:
    contract = Contract(examples.signature)
    runs = [Run(examples.sizes, [tuple(tensor.shape) for tensor in results]), *refuting]

    def attempt(sizes: Sizes, choices: Sequence[list[Array]] = ()) -> str | None:
        cause = None
        # Large runs are slow. A whole trace speaks for its own sizes, and others need no values.
        if is_traced and trials.elements(sizes) > trials.elements(start or sizes):
            if paths.known[0].serves(sizes):
                return None
            with suppress(Exception):
                runs.append(Run(sizes, source.shapes_on_meta(examples.shapes(sizes))))
                return None
        for arrays in choices or examples.candidates(sizes):
            try:
                runs.append(Run(sizes, [tuple(t.shape) for _, t in source.results(arrays)]))
            except Exception as error:
                cause = cause_of(error)
            else:
                return None
        return cause

    trials = Trials(contract, examples.sizes, attempt)
    is_traced = False
    start = trials.start(floor=2)
    eager = None if refuting else eager_trace(paths, start or examples.sizes)
    proposal = propose(source, examples, eager, start or examples.sizes, results)
    is_traced = eager is not None
    if start is not None or trials.start() is not None:
        # Just past a threshold, a formula can still agree by chance. Far past it, it cannot.
        above = [s for s in proposal.suspects if all(s[n] > examples.sizes[n] for n in s)]
        far = [{name: 2 * size + 1 for name, size in sizes.items()} for sizes in above]
        proposal.suspects.extend(_long_sizes(trials, proposal.untraced, start or examples.sizes))
        trials.explore([*proposal.suspects, *far])
        for ones in proposal.broadcasts:
            sizes = (start or examples.sizes) | ones
            if contract.objection(sizes) is None and attempt(sizes) is None:
                proposal.suspects.append(ones)
    for name in examples.steering:
        attempt(examples.sizes, [examples.contrary(examples.sizes, name)])
    runs += _runs_on_meta(source, examples, [examples.sizes | goal for goal in trials.too_large])
    if eager and not bears_out(proposal, runs):
        return _output_shapes(source, examples, paths, results, refuting=runs)
    if stuck := trials.stuck():
        cause = f": {trials.refused[-1].cause}" if trials.refused else ""
        _log.warning("%s ran at one size only of %s%s", quoted(source.name), listing(stuck), cause)
    usable = _same_layout(source.name, runs)
    shapes_found = [
        tuple(settle_dim(options, usable, output, axis) for axis, options in enumerate(shape))
        for output, shape in enumerate(proposal.options)
    ]
    if proposal.doubt and not _follows(source, examples, paths, start, shapes_found):
        _log.warning(
            "the output shapes of %s rest on %d runs alone, since %s",
            quoted(source.name),
            len(usable),
            proposal.doubt,
        )
    return shapes_found, proposal


def _follows(
    source: Runnable, examples: Examples, paths: Paths, sizes: Sizes | None, shapes: list[Shape]
) -> bool:
    """Whether our own trace, which follows more than torch.export does, gives these shapes."""
    if sizes is None or source.call.is_meta:
        return False
    with suppress(Untraceable):
        reads = source.observe(examples.resized(sizes)).reads
        return list(paths.at(sizes, reads).shapes) == shapes
    return False


def _long_sizes(trials: Trials, untraced: Collection[str], base: Sizes) -> list[Sizes]:
    """No trace tells where these symbols meet a limit, so each is run far past the usual ones."""
    ranges = trials.contract.ranges
    lean = {name: ranges[name].least for name in trials.dynamic if trials.is_batch(name)}
    # A multiple of a size that ran keeps whatever multiple the module needs.
    goals = [
        lean | {name: base[name] * (_FAR // base[name] + 1)}
        for name in trials.dynamic
        if name in untraced and name not in lean and 0 < 4 * base[name] < _FAR
    ]
    return [goal for goal in goals if trials.affordable(base | goal)][:MOST_SUSPECTS]


def _runs_on_meta(source: Runnable, examples: Examples, goals: list[Sizes]) -> list[Run]:
    """For sizes that are too large to run with values."""

    def run(sizes: Sizes) -> Run | None:
        try:
            return Run(sizes, source.shapes_on_meta(examples.shapes(sizes)))
        except Exception:
            return None

    if goals and run(examples.sizes) is None:
        _log.warning(
            "the output shapes of %s are unconfirmed at %s: it is too large to run, and the module "
            "does not run on the meta device",
            quoted(source.name),
            sizes_text(goals[0]),
        )
        return []
    return [found for sizes in goals if (found := run(sizes))]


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
