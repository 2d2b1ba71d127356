"""Rules for `states`: each output can be fed back as its input."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

from remodeler.contracts.contract import Contract
from remodeler.dims import Dim, name_of, never_below, symbol, symbols_of
from remodeler.dims.conditions import Comparison, all_of
from remodeler.dims.search import Undecided, find_sizes
from remodeler.model.diagnostic import Diagnostic, error, warning
from remodeler.model.dtypes import FLOATS
from remodeler.model.signature import TensorSignature, shape_text
from remodeler.model.source import WITH_POSITION_IDS
from remodeler.model.spelling import Vocabulary, full_listing, listing, quoted
from remodeler.resolve.tensor import ResolvedInput, ResolvedOutput
from remodeler.schema.state_pairs import continues, pairs_by_shape, state_pairs
from remodeler.validators.subject import Subject, own_name, unknown_tensor

_NEXT = "next size"  # no symbol has this name


def unknown_state(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    known = Vocabulary(scope.outputs, "outputs")
    renamed = {block.rename: name for name, block in scope.rules.outputs.items()}
    if not scope.signature:
        return
    for input, output in scope.rules.states.items():
        path, subnet = scope.path("states", input), quoted(scope.name)
        message = f"subnet {subnet} has no output {quoted(output)}"
        if input in scope.inputs and output in known:
            continue
        if input in known and output in scope.inputs:
            message = f"{quoted(input)} is an output, and {quoted(output)} an input"
            yield error("unknown-input", path, message, "write `input: output`", on_key=True)
        elif input not in scope.inputs:
            message = f"subnet {subnet} has no input {quoted(input)}"
            yield subject.unknown_input(input, path, message, on_key=True)
        elif renamed.get(output) in known:
            yield error("unknown-output", path, message, own_name(renamed[output]))
        else:
            written = scope.block.written.states[str(scope.block.origin(path[1:])[1])]
            message = f"subnet {subnet} has no output {quoted(written)}"
            found = unknown_tensor("unknown-output", path, message, written, known, on_key=False)
            if written != output:
                message = f"{quoted(input)} would take {quoted(output)}, which is no output"
            yield found.model_copy(update={"message": message})


def state_off_the_boundary(subject: Subject) -> Iterator[Diagnostic]:
    scope, kept = subject.scope, set(subject.scope.kept)
    is_sure = not subject.is_unread("outputs_keep") and kept <= scope.outputs.keys()
    for input, output in scope.rules.states.items():
        path = scope.path("states", input)
        if input in scope.leaving:
            message = f"input {quoted(input)} leaves the boundary, so nothing can be fed to it"
            help = "remove the pair, or the key that fills the input"
            yield error("unfit-state", path, message, help, on_key=True)
        elif is_sure and output in scope.outputs and output not in kept:
            message = f"output {quoted(output)} is dropped, so it cannot be fed back"
            yield error("unfit-state", path, message, "add it to `outputs_keep`")


def dropped_state(subject: Subject) -> Iterator[Diagnostic]:
    scope, signature = subject.scope, subject.scope.signature
    kept = set(scope.kept)
    if signature is None or subject.is_unread("outputs_keep") or not kept < scope.outputs.keys():
        return
    named = state_pairs(signature) | dict(scope.rules.states)
    # Where only its shape tells, an output that is kept is taken to be the next value.
    kept_first = sorted(signature.outputs, key=lambda tensor: tensor.name not in kept)
    pairs = named | pairs_by_shape(signature.model_copy(update={"outputs": kept_first}), named)
    lost = {
        input: pairs[input]
        for input in scope.staying
        if input in pairs
        and pairs[input] not in kept
        and input not in scope.rules.states  # for those, it is an error
        and 0 not in subject.resolved.input(input).shape
    }
    if lost:
        message = f"callers must pass {listing(lost)}, but their next values are dropped"
        help = f"keep {full_listing(lost.values())}"
        if "cache_last_channel" in lost:
            help += "; a cache-aware Conformer has no caches with --offline-encoder"
        yield warning("dropped-state", scope.path("outputs_keep"), message, help, on_key=True)


def changed_state(subject: Subject) -> Iterator[Diagnostic]:
    """The model must get back the values that it gave."""
    scope, resolved = subject.scope, subject.resolved
    if scope.signature is None or _has_other_faults(subject):
        return
    lifted = scope.signature.source.state if scope.signature.source else ()
    pairs = {name: f"{name}_next" for name in lifted}
    pairs |= {**scope.signature.states, **scope.rules.states}
    reported = {found.path for found in subject.errors}
    for input, output in pairs.items():
        is_listed = input in scope.rules.states
        path = scope.path("states", input) if is_listed else scope.path("source")
        if path in reported or input not in scope.staying or input not in scope.inputs:
            continue
        if output in scope.kept and (
            change := _change(resolved.input(input), resolved.output(output))
        ):
            message = (
                f"{quoted(output)} is fed back as {quoted(input)}, but {change.cause}, so the "
                "model would not get back the values that it gave"
            )
            yield error("unfit-state", path, message, change.advice, on_key=not is_listed)


def unfit_state(subject: Subject) -> Iterator[Diagnostic]:
    scope, resolved = subject.scope, subject.resolved
    if not scope.rules.states or scope.signature is None or _has_other_faults(subject):
        return
    fitting = _Fitting(subject)
    for input, output in scope.rules.states.items():
        taken, given = resolved.inputs.get(input), resolved.outputs.get(output)
        if taken and given and taken.outer and given.outer:
            found = list(fitting.faults(input, output, taken.outer, given.outer))
            yield from sorted(found, key=lambda each: not each.is_error)[:1]


def _has_other_faults(subject: Subject) -> bool:
    """A fault in any other size or key may be why a pair does not fit."""
    faults = [p[1:] for f in subject.errors for p in (f.path, f.clashes_with) if p]
    return subject.is_in_doubt(()) or any(
        p[:1] not in (("states",), ("metadata",)) for p in (*faults, *subject.unread)
    )


class _Fitting:
    def __init__(self, subject: Subject) -> None:
        self.scope, self.resolved = subject.scope, subject.resolved
        self.contract = Contract(self.resolved.final)
        self.next_sizes: dict[str, tuple[Dim, str]] = {}  # each with the output that gives it
        self.may_differ = cache(partial(_may_differ, self.contract))
        self.may_take = cache(partial(_may_take, self.contract))

    def faults(
        self, input: str, output: str, taken: TensorSignature, given: TensorSignature
    ) -> Iterator[Diagnostic]:
        path = self.scope.path("states", input)
        pair = f"output {quoted(output)} cannot be fed back as {quoted(input)}"
        if taken.dtype != given.dtype:
            message = f"{pair}: it is {given.dtype}, and the input is {taken.dtype}"
            yield error("unfit-state", path, message, "give both the same `dtype`")
        shapes = f"it is {shape_text(given.shape)}, and the input is {shape_text(taken.shape)}"
        if len(taken.shape) != len(given.shape):
            help = "drop the same axes from both, with `collapse_dims` or `layout`"
            yield error("unfit-state", path, f"{pair}: {shapes}", help)
            return
        for axis, (due, size) in enumerate(zip(taken.shape, given.shape, strict=True)):
            if due is None:
                continue
            if size is None:
                message = f"axis {axis} of {quoted(output)} is unknown, so it may not fit its input"
                yield warning("doubtful-state", path, message, "the export tries it")
            elif name := name_of(due):
                if reason := self._symbol_fault(name, size, output):
                    yield error("unfit-state", path, f"{pair}: {reason}")
            elif self.may_differ(due, size):
                fix = self._fix(input, output, axis, due)
                yield error("unfit-state", path, f"{pair}: {shapes}", fix)

    def _symbol_fault(self, name: str, size: Dim, output: str) -> str | None:
        other, giver = self.next_sizes.setdefault(name, (size, output))
        if self.may_differ(size, other):
            return f"it makes {name} {quoted(size)}, and {quoted(giver)} makes it {quoted(other)}"
        if not self.may_take(name, size):
            return f"it makes {name} {quoted(size)}, but that must be {self.contract.ranges[name]}"
        return None

    def _fix(self, input: str, output: str, axis: int, due: Dim) -> str | None:
        """The `select` that lets a cache slide, where it has grown."""
        scope = self.scope
        axes = self.resolved.input(input).order[axis], self.resolved.output(output).order[axis]
        if axes[0] is None or axes[1] is None:
            return None
        before, after = scope.inputs[input].shape[axes[0]], scope.outputs[output].shape[axes[1]]
        planned = self.resolved.limits.simplified(after)
        if before is None or after is None or planned is None:
            return None
        if not never_below(planned, due, self.resolved.limits.intervals):
            return None
        growth = after - before
        start = growth if symbols_of(growth).isdisjoint(symbols_of(before)) else -before
        written = scope.block.written.states[str(scope.block.origin(("states", input))[1])]
        key = f'"{written}"' if written.startswith("*") else written
        line = f'{key}: {{select: {{{axes[1]}: "{start}:"}}}}'
        advice = f"to keep the newest {due}, write `{line}` under `outputs`"
        cache = scope.signature and scope.signature.cache
        if not cache or cache.positions in ("input", "none"):
            return advice
        if not cache.can_take_positions:
            return f"this model's cache cannot slide, so do not pin {quoted(cache.length)}"
        return f"{advice}, and `{WITH_POSITION_IDS}` under {quoted(scope.name)}"


class _Change(NamedTuple):
    cause: str
    advice: str


def _change(taken: ResolvedInput, given: ResolvedOutput) -> _Change | None:
    rules = taken.rules
    if given.rules.postprocess:
        return _Change("the output has a `postprocess`", "remove that key")
    if rules.resize:
        return _Change("the input has a `resize`", "remove that key")
    if given.rules.color and given.rules.color.boundary not in (None, given.rules.color.model):
        return _Change("the output's `color` swaps its channels", "remove that key")
    if rules.normalize and rules.normalize.affine != ((1,), (0,)):
        return _Change("the input has a `normalize`", "remove that key")
    if rules.color and rules.color.boundary not in (None, rules.color.model):
        return _Change("the input's `color` swaps its channels", "remove that key")
    own, carried = given.inner.dtype, given.rules.dtype or given.inner.dtype
    if (own in FLOATS and carried not in FLOATS) or carried == "bool" != own:
        return _Change(f"its `dtype` makes {carried} of {own}", "remove that key from both")
    # A model that gives its state transposed needs a layout on one side.
    if continues(taken.scope.inputs[taken.name].shape, taken.scope.outputs[given.name].shape):
        wide = {axis for axis in taken.order if axis is not None and taken.shape[axis] != 1}
        wide.intersection_update(given.order)
        if [a for a in taken.order if a in wide] != [a for a in given.order if a in wide]:
            return _Change("their `layout` differs", "give both the same `layout`")
    return None


def _may_differ(contract: Contract, a: Dim, b: Dim) -> bool:
    if a == b:
        return False
    with suppress(Undecided):
        asked = all_of([contract.condition, Comparison(a - b, "!=")])
        return find_sizes(asked, contract.ranges, {}) is not None
    return True


def _may_take(contract: Contract, name: str, size: Dim) -> bool:
    with suppress(Undecided):
        asked = all_of([contract.condition, Comparison(size - symbol(_NEXT), "==")])
        return find_sizes(asked, {**contract.ranges, _NEXT: contract.ranges[name]}, {}) is not None
    return True
