"""A tensor's keys, as steps. This is the one place where a key gets its meaning for values."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.model.signature import TensorSignature
from remodeler.model.steps import Cast, DropAxes, Step
from remodeler.resolve.scope import Scope


def input_steps(scope: Scope, inner: TensorSignature) -> Iterator[Step]:
    """From the model to the boundary. The plan holds their inverse."""
    if axes := scope.collapsed_input_axes(inner.name):
        yield DropAxes(axes)
    yield from _cast(inner.dtype, scope.input_rules(inner.name).dtype)


def output_steps(scope: Scope, inner: TensorSignature) -> Iterator[Step]:
    if axes := scope.collapsed_output_axes(inner.name):
        yield DropAxes(axes)
    yield from _cast(inner.dtype, scope.output_rules(inner.name).dtype)


def _cast(source: str, target: str | None) -> Iterator[Step]:
    if target is not None and target != source:
        yield Cast(source, target)
