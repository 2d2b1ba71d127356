"""Plans. Bound to a signature, a plan holds steps, sizes and slots, and no loose name."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from remodeler.model.accept import Accept
from remodeler.model.fields import DimField
from remodeler.model.frozen import EMPTY, Frozen, Map
from remodeler.model.registry import Registry
from remodeler.model.signature import Fill, SubnetSignature, TensorSignature
from remodeler.model.steps import Step


class Plan(Frozen):
    """What a registry asks for, ready to be bound to any model that has such subnets."""

    registry: Registry


class TensorPlan(Frozen):
    """The way between one of the model's tensors and the boundary.

    An input's steps lead to the model, and an output's from it. A tensor that has left the boundary
    has no slot and no steps; if it is an input, it has a fill.
    """

    inner: TensorSignature  # as the model sees it under the plan: RAW name and dtype, FINAL dims
    outer: TensorSignature | None = None  # as callers see it
    slot: int | None = None  # its position at the boundary
    steps: tuple[Step, ...] = ()
    fill: Fill | None = None


class SizeReading(NamedTuple):
    """A symbol's size is `formula` of one axis at the boundary, and of symbols read before."""

    symbol: str
    slot: int
    axis: int
    formula: DimField


class SubnetPlan(Frozen):
    """A plan bound to one subnet. `inputs` and `outputs` follow the RAW signature's order."""

    raw: SubnetSignature
    final: SubnetSignature
    inputs: tuple[TensorPlan, ...]
    outputs: tuple[TensorPlan, ...]
    sizes: Map[str, DimField]  # each RAW symbol's FINAL symbol or size
    readings: tuple[SizeReading, ...]
    data: str | None = None  # a glob, relative to the registry
    accept: Map[str, Accept] = EMPTY  # by the outputs' names at the boundary
    # Outputs that the model does not have, each with the RAW position of the one that it starts at.
    derived: tuple[tuple[int, TensorPlan], ...] = ()

    @property
    def passed(self) -> list[tuple[int, TensorPlan]]:
        """The inputs that callers pass, in the boundary's order, each with its RAW position."""
        return _by_slot(enumerate(self.inputs))

    @property
    def kept(self) -> list[tuple[int, TensorPlan]]:
        """The boundary's outputs, in order, each with the RAW position that it starts at."""
        return _by_slot([*enumerate(self.outputs), *self.derived])


def _by_slot(plans: Iterable[tuple[int, TensorPlan]]) -> list[tuple[int, TensorPlan]]:
    slots = {own.slot: (i, own) for i, own in plans if own.slot is not None}
    return [slots[slot] for slot in range(len(slots))]
