"""Rules for inputs that leave the boundary, bound to a size or filled with a constant."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.dims import Dim, symbols_of
from remodeler.model.diagnostic import Diagnostic, KeyPath, error
from remodeler.model.dtypes import holds
from remodeler.model.fields import Constant, Number
from remodeler.model.signature import Shape, shape_text, symbols_in
from remodeler.model.spelling import listing, quoted
from remodeler.validators.subject import Subject

_BIND = "bind_scalar_to_dim_size"


def bound_and_constant(subject: Subject) -> Iterator[Diagnostic]:
    for name, block in subject.scope.leaving.items():
        if block.constant is not None and block.bind_scalar_to_dim_size is not None:
            at = subject.scope.path("inputs", name)
            message = f"input {quoted(name)} is both bound and constant"
            yield error(
                "fill-clash", (*at, "constant"), message, "keep one", clashes_with=(*at, _BIND)
            )


def bad_binding(subject: Subject) -> Iterator[Diagnostic]:
    for name in subject.scope.bindings:
        if found := _binding_fault(subject, name):
            yield found


def _binding_fault(subject: Subject, name: str) -> Diagnostic | None:
    scope = subject.scope
    source, symbol = scope.bindings[name]
    path = scope.path("inputs", name, _BIND)
    if source not in subject.input_words:
        if scope.signature is None and subject.is_unread("inputs", source):
            return None
        message = f"subnet {quoted(scope.name)} has no input {quoted(source)} to bind to"
        return subject.unconfirmed(subject.unknown_input(source, path, message))
    if source == name:
        message = f"input {quoted(name)} is bound to itself"
        return error("invalid-binding", path, message, "name an axis of another input")
    if source in scope.shapes and not scope.axes_of(source, symbol):
        return (
            None if subject.is_excused(symbol) else subject.unknown_on_input(source, symbol, path)
        )
    if found := _cannot_hold_a_size(subject, name):
        return found
    if source in scope.leaving:
        mutual = source in scope.bindings and scope.bindings[source].source == name
        if not (mutual and source > name):  # two that are bound to each other are one fault
            message = (
                f"input {quoted(name)} is bound to {quoted(source)}, which leaves the boundary"
            )
            help = "bind to an input that stays"
            return error(
                "invalid-binding", path, message, help, clashes_with=_fill(subject, source)
            )
    return None


def _cannot_hold_a_size(subject: Subject, name: str) -> Diagnostic | None:
    scope = subject.scope
    path, shape = scope.path("inputs", name, _BIND), _planned_shape(subject, name)
    if name in scope.inputs and scope.inputs[name].dtype == "bool":
        message = f"input {quoted(name)} is bool, so it cannot hold a size"
        return error("invalid-binding", path, message, "use `constant`")
    wide = [dim for dim in shape if dim != 1 and not _is_unsettled(subject, dim)]
    if len(wide) < 2:
        return None
    message = f"input {quoted(name)} has shape {shape_text(shape)}, so it is no length"
    return error(
        "invalid-binding", path, message, "a bound input has at most one axis that is not 1"
    )


def _is_unsettled(subject: Subject, dim: Dim | None) -> bool:
    names = symbols_of(dim)
    return bool(names) and subject.scope.signature is not None and subject.is_in_doubt(names)


def unsized_input(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    if not scope.signature:
        return
    for name in scope.leaving:
        if name not in scope.inputs or _has_binding_fault(subject, name):
            continue
        missing = [
            s for s in symbols_in([_planned_shape(subject, name)]) if s not in scope.readings
        ]
        gone = f"input {quoted(name)} leaves the boundary"
        if None in scope.inputs[name].shape:
            yield error(
                "unsized-input", _fill(subject, name), f"{gone}, but a dim of it is unknown"
            )
        elif missing and not subject.is_in_doubt(missing):
            message = f"{gone}, but no input that stays gives {listing(missing)}"
            help = "pin it in `eval_symbols`, collapse it, or join it to one in `renamed_symbols`"
            yield error("unsized-input", _fill(subject, name), message, help)


def _has_binding_fault(subject: Subject, name: str) -> bool:
    """Whether the input is at either end of a binding that is reported already."""
    binding = subject.scope.bindings.get(name)
    if name in subject.scope.bound_to:
        return True
    return binding is not None and (
        binding.source in subject.scope.leaving or _binding_fault(subject, name) is not None
    )


def bad_constant(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    for name, block in scope.leaving.items():
        if block.constant is None:
            continue
        path, given = scope.path("inputs", name, "constant"), _constant_shape(block.constant)
        if given is None:
            message = f"the constant of {quoted(name)} has lists of unequal length"
            yield error("invalid-constant", path, message)
        elif name in scope.shapes and not _broadcasts(subject, given, name):
            shape = shape_text(_planned_shape(subject, name))
            message = f"a constant of shape {shape_text(given)} does not broadcast to {shape}"
            help = f"that is the shape of {quoted(name)}; a single number fills any shape"
            yield error("invalid-constant", path, message, help)
        elif name in scope.inputs:
            dtype = scope.inputs[name].dtype
            if strays := [n for n in _numbers(block.constant) if not holds(dtype, n)]:
                message = f"input {quoted(name)} is {dtype}, which cannot hold {listing(strays)}"
                yield error("invalid-constant", path, message)


def _broadcasts(subject: Subject, given: tuple[int, ...], name: str) -> bool:
    shape = _planned_shape(subject, name)
    unlocked = subject.scope.signature is None
    return len(given) <= len(shape) and all(
        size in (1, dim) or (unlocked and not isinstance(dim, int)) or _is_unsettled(subject, dim)
        for size, dim in zip(reversed(given), reversed(shape), strict=False)
    )


def _constant_shape(constant: Constant) -> tuple[int, ...] | None:
    if not isinstance(constant, tuple):
        return ()
    shapes = {_constant_shape(item) for item in constant} or {()}
    inner = shapes.pop()
    return None if shapes or inner is None else (len(constant), *inner)


def _numbers(constant: Constant) -> Iterator[Number]:
    if isinstance(constant, tuple):
        for item in constant:
            yield from _numbers(item)
    else:
        yield constant


def _planned_shape(subject: Subject, name: str) -> Shape:
    return tuple(map(subject.scope.resolved, subject.scope.shapes.get(name, ())))


def _fill(subject: Subject, name: str) -> KeyPath:
    return subject.scope.path(
        "inputs", name, _BIND if name in subject.scope.bindings else "constant"
    )
