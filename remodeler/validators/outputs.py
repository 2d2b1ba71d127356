"""Rules for the axes that outputs lose."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.dims import bounds, symbols_of
from remodeler.model.diagnostic import Diagnostic, error
from remodeler.model.signature import shape_text
from remodeler.model.spelling import listing, quoted
from remodeler.validators.subject import Subject


def bad_output_axis(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    for name, block in scope.rules.outputs.items():
        shape = scope.outputs[name].shape if name in scope.outputs else None
        seen = set()
        for i, axis in enumerate(block.collapse_dims or ()):
            path = scope.path("outputs", name, "collapse_dims", i)
            if shape is not None and not -len(shape) <= axis < len(shape):
                message = f"output {quoted(name)} has no axis {axis}"
                yield error("unknown-axis", path, message, f"its shape is {shape_text(shape)}")
                continue
            index = axis % len(shape) if shape else axis
            if index in seen:
                message = f"axis {index} of output {quoted(name)} is collapsed twice"
                yield error("duplicate-entry", path, message, "remove one")
            seen.add(index)


def output_axis_not_one(subject: Subject) -> Iterator[Diagnostic]:
    scope, limits = subject.scope, subject.limits
    for name, block in scope.rules.outputs.items():
        shape = scope.outputs[name].shape if name in scope.outputs else ()
        for i, axis in enumerate(block.collapse_dims or ()):
            dim = limits.simplified(shape[axis]) if -len(shape) <= axis < len(shape) else None
            if dim is None or bounds(dim, limits.intervals) == (1, 1):
                continue
            names = sorted(symbols_of(dim))
            disputed = any(
                len({fixing.size for fixing in scope.fixings.get(scope.canonical(each), ())}) > 1
                for each in symbols_of(shape[axis])
            )
            if disputed or (names and subject.is_in_doubt(names)):
                continue
            message = f"axis {axis} of output {quoted(name)} is {quoted(dim)}, not 1"
            help = f"only an axis of size 1 can go; the shape is {shape_text(shape)}"
            if names:
                help = f"collapse {listing(names)} on an input, or pin it with `eval_symbols`"
            path = scope.path("outputs", name, "collapse_dims", i)
            yield error("axis-not-one", path, message, help)
