"""Gives the rules the boundary that a runtime will see, with the registry line of each part."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from remodeler.contracts.contract import Contract
from remodeler.dims import symbol, symbols_of
from remodeler.model.diagnostic import KeyPath
from remodeler.model.plan import TensorPlan
from remodeler.model.signature import (
    Shape,
    SubnetSignature,
    TensorSignature,
    symbols_in,
)
from remodeler.model.spelling import quoted
from remodeler.validators.subject import Subject

_SUBNET_SIZE_KEYS = ("renamed_symbols", "enumerated_sizes", "extensions")
_INPUT_SIZE_KEYS = ("collapse_dims", "eval_symbols", "bind_scalar_to_dim_size", "constant")


class Port(NamedTuple):
    """An input or output that remains. With no lock, its dtype and shape may be unknown."""

    side: str  # `inputs` or `outputs`
    raw_name: str
    name: str
    dtype: str | None
    shape: Shape | None
    tensor: TensorSignature


class Boundary:
    """It leaves out what another error puts in doubt, so no rule need ask."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.scope, self.limits = subject, subject.scope, subject.limits
        self._faults = [p[1:] for f in subject.errors for p in (f.path, f.clashes_with) if p]

    def label(self, port: Port) -> str:
        return f"{port.side[:-1]} {quoted(port.raw_name)} of {quoted(self.scope.name)}"

    def path(self, port: Port, key: str) -> KeyPath:
        """Where the key is not written, the document shows the nearest block that is."""
        return self.scope.path(port.side, port.raw_name, key)

    def ports(self, key: str) -> list[Port]:
        """The tensors that surely remain, and whose `key` surely says what was meant."""
        sides = [] if self._is_faulty("outputs_keep") else self._outputs
        return [
            port
            for port in (*self._inputs, *sides)
            if port.side not in self._sides_with_strays
            and not self._is_faulty(port.side, port.raw_name, key)
            and not any(self._is_faulty(port.side, port.raw_name, k) for k in _INPUT_SIZE_KEYS)
        ]

    @cached_property
    def contract(self) -> Contract:
        """That of the plan's final signature. It is empty where any size may be wrong."""
        final = self.subject.resolved.final
        if not self.is_sure(()):
            return Contract(SubnetSignature.model_construct(name=final.name, inputs=(), outputs=()))
        if self.scope.signature is None:
            # What the registry states is on some input, and which one plays no part in the rules.
            rows, fixed = final.enumerated_sizes, self.scope.fixed
            ranges = {
                name: sizes for name, sizes in self.limits.ranges.items() if name not in fixed
            }
            shape = tuple(map(symbol, [*ranges, *(rows[0] if rows else ())]))
            inputs = (*final.inputs, TensorSignature.model_construct(name="…", shape=shape))
            final = final.model_copy(update={"inputs": inputs, "symbols": ranges})
        return Contract(final)

    def is_sure(self, names: Iterable[str]) -> bool:
        """Whether no error elsewhere may be why these symbols have the sizes that they have."""
        return self._doubtful is not None and self._doubtful.isdisjoint(names)

    def symbol_path(self, name: str) -> KeyPath:
        """Where the symbol's sizes are stated, or failing that, where it is met."""
        return self._symbol_paths.get(name, self.scope.path("symbols"))

    @cached_property
    def _symbol_paths(self) -> dict[str, KeyPath]:
        scope = self.scope
        stated = [(name, scope.path("symbols", name)) for name in scope.rules.symbols]
        listed = [
            (name, scope.path("enumerated_sizes"))
            for row in scope.rules.enumerated_sizes
            for name in row
        ]
        met = [
            (name, scope.path("inputs", input, "original_shape", axis))
            for input in scope.staying
            if input in scope.rules.inputs
            for axis, dim in enumerate(scope.shapes.get(input, ()))
            for name in symbols_of(dim)
        ]
        met += [
            (name, scope.path("inputs", input, "resize"))
            for input, frame in scope.frames.items()
            for name in symbols_in([frame])
        ]
        return {scope.canonical(name): path for name, path in reversed([*stated, *listed, *met])}

    @cached_property
    def _doubtful(self) -> set[str] | None:
        """The symbols whose own range is faulty. None where a fault may reach any symbol."""
        scope, subject = self.scope, self.subject
        names = {*scope.raw_symbols, *scope.frame_symbols, *scope.targets.values()}
        if scope.signature is None:
            names.update(scope.rules.symbols)
        paths = [*self._faults, *subject.unread]
        faults = {path[:2] for path in paths if path[:1] == ("symbols",)}
        if (
            faults - {("symbols", name) for name in names}
            or "inputs" in self._sides_with_strays
            or any(self._is_faulty(key) for key in _SUBNET_SIZE_KEYS)
            or any(
                self._is_faulty("inputs", name, key)
                for name in {*scope.inputs, *scope.rules.inputs}
                for key in ("original_shape", "resize", *_INPUT_SIZE_KEYS)
            )
        ):
            return None
        return {scope.canonical(str(path[1])) for path in faults}

    def _is_faulty(self, *path: str) -> bool:
        return path in self._faulty_blocks or self.subject.is_unread(*path)

    @cached_property
    def _faulty_blocks(self) -> set[KeyPath]:
        return {path[:end] for path in self._faults for end in range(1, len(path) + 1)}

    @cached_property
    def _sides_with_strays(self) -> set[str]:
        """A block for a tensor that is not there may be meant for any on its side."""
        scope = self.scope
        strays = {
            "inputs": scope.rules.inputs.keys() - scope.inputs.keys(),
            "outputs": scope.rules.outputs.keys() - scope.outputs.keys(),
        }
        return {side for side, names in strays.items() if names and scope.signature}

    @cached_property
    def _inputs(self) -> list[Port]:
        scope, plans = self.scope, self.subject.resolved.inputs
        return [_port("inputs", plans[name], name in scope.shapes) for name in scope.staying]

    @cached_property
    def _outputs(self) -> list[Port]:
        scope, plans = self.scope, self.subject.resolved.outputs
        is_sure = scope.signature is not None and self.is_sure(())
        return [
            _port("outputs", own, is_sure and not self._is_faulty("outputs", n, "collapse_dims"))
            for n in scope.kept
            for own in (plans.get(n), self.subject.resolved.indices.get(n))
            if own
        ]


def _port(side: str, own: TensorPlan, has_shape: bool) -> Port:
    outer = own.outer or own.inner
    shape = outer.shape if has_shape else None
    return Port(side, own.inner.name, outer.name, outer.dtype or None, shape, outer)
