"""Turns a contract into each input's shapes, in the form that Core ML takes."""

from __future__ import annotations

from typing import NamedTuple

from remodeler.contracts.allowed_sizes import default_sizes
from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import Span, combinations, is_enumerated, span
from remodeler.dims import Sizes, evaluate
from remodeler.model.signature import Shape, shape_text
from remodeler.targets.coreml_images import program_shape


class Flexibility(NamedTuple):
    """With neither `spans` nor `listed`, the default is the only shape."""

    default: tuple[int, ...]
    spans: tuple[Span, ...] = ()
    listed: tuple[tuple[int, ...], ...] = ()

    @property
    def varying_axes(self) -> list[int]:
        sizes = zip(*self.listed, strict=True) if self.listed else self.spans
        return [axis for axis, each in enumerate(sizes) if len(set(each)) > 1]

    def __str__(self) -> str:
        default = shape_text(self.default)
        if self.listed:
            return f"one of {', '.join(map(shape_text, self.listed))} (default {default})"
        if self.spans:
            return f"{shape_text(self.spans)} (default {default})"
        return default


def flexibilities(contract: Contract) -> list[Flexibility]:
    """Lists are paired by position across the inputs, so one may repeat a shape."""
    firsts = {name: (sizes.values or (1,))[0] for name, sizes in contract.ranges.items()}
    default = default_sizes(contract, firsts)
    shapes = list(map(program_shape, contract.signature.inputs))
    if not is_enumerated(contract):
        return [_ranged(contract, shape, default) for shape in shapes]
    rows = dict.fromkeys(
        tuple(_at(shape, sizes) for shape in shapes) for sizes in (default, *combinations(contract))
    )
    return [
        Flexibility(listed[0], listed=listed if len(set(listed)) > 1 else ())
        for listed in zip(*rows, strict=True)
    ]


def _ranged(contract: Contract, shape: Shape, default: Sizes) -> Flexibility:
    spans = tuple(span(contract, dim) for dim in shape)
    varies = any(least != greatest for least, greatest in spans)
    return Flexibility(_at(shape, default), spans=spans if varies else ())


def _at(shape: Shape, sizes: Sizes) -> tuple[int, ...]:
    return tuple(evaluate(dim or 0, sizes) for dim in shape)
