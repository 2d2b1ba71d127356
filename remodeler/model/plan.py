"""Plans. Bound to a signature, a plan holds axis indices, sizes and slots, and no loose name."""

from __future__ import annotations

from remodeler.model.fields import ConstantField, DimField
from remodeler.model.frozen import Frozen, Map
from remodeler.model.registry import Registry
from remodeler.model.signature import SubnetSignature, TensorSignature


class Plan(Frozen):
    """What a registry asks for, ready to be bound to any model that has such subnets."""

    registry: Registry


class TensorPlan(Frozen):
    """The way between one of the model's tensors and the boundary."""

    inner: TensorSignature  # as the model sees it under the plan: RAW name and dtype, FINAL dims
    collapsed: tuple[int, ...]  # its axes that the boundary does not have
    slot: int | None  # its position at the boundary, if it has one


class InputPlan(TensorPlan):
    """An input with no slot is filled, with `bound` or with `constant`."""

    bound: DimField | None = None
    constant: ConstantField | None = None


class SizeReading(Frozen):
    """A symbol's size is `formula` of one axis at the boundary, and of symbols read before."""

    symbol: str
    slot: int
    axis: int
    formula: DimField


class SubnetPlan(Frozen):
    """A plan bound to one subnet. `inputs` and `outputs` follow the RAW signature's order."""

    raw: SubnetSignature
    final: SubnetSignature
    inputs: tuple[InputPlan, ...]
    outputs: tuple[TensorPlan, ...]
    sizes: Map[str, DimField]  # each RAW symbol's FINAL symbol or size
    collapsed_symbols: frozenset[str]  # RAW symbols
    readings: tuple[SizeReading, ...]

    @property
    def kept(self) -> list[tuple[int, TensorPlan]]:
        """The outputs that remain, in the boundary's order, each with its RAW position."""
        slots = {o.slot: (i, o) for i, o in enumerate(self.outputs) if o.slot is not None}
        return [slots[slot] for slot in range(len(slots))]
