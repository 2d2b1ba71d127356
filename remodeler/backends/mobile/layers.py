"""Groups the ops that read one weight, and chooses how a precision is made of them."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from remodeler.appliers.examples import Array
from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import quoted
from remodeler.targets.options import PhoneOptions
from remodeler.verification.measured.mixes import Unit

MOST_CALIBRATING = 128  # calls, all of which are held in memory
BLOCK = 32  # so many int4 weights share a scale


@dataclass
class Layer:
    name: str
    weight: Array
    kinds: set[str] = field(default_factory=set)  # of `convolution`, `matrix` and `table`
    ops: list[Any] = field(default_factory=list)

    def type_at(self, width: str) -> str:
        fits = "convolution" not in self.kinds and self.weight.shape[-1] % BLOCK == 0
        return "int8" if width == "int4" and not fits else width

    @property
    def unit(self) -> Unit:
        digest = hashlib.sha256(np.ascontiguousarray(self.weight).data).digest()
        return Unit(self.name, self.weight.size, digest)


def widths_of(options: PhoneOptions) -> tuple[str, ...]:
    return ("int4", "int8") if options.precision == "int4" else (options.precision,)


def is_cnn(layers: Collection[Layer]) -> bool:
    convolved = sum(each.weight.size for each in layers if "convolution" in each.kinds)
    return 2 * convolved > sum(each.weight.size for each in layers)


def method_for(layers: Collection[Layer], options: PhoneOptions) -> str | None:
    chosen = {"int8": "static" if is_cnn(layers) else "dynamic", "int4": "dynamic"}
    return options.quantization or chosen.get(options.precision)


def units_of(layers: Sequence[Layer], subnet: str, precision: str) -> list[Unit]:
    if not any(each.type_at(precision) == precision for each in layers):
        raise RemodelerError(
            f"{quoted(subnet)} has no layer that {precision} applies to. It takes the float32 "
            "weights of matrix products, tables and convolutions; int4 takes the first two, with "
            f"rows of a multiple of {BLOCK}"
        )
    return [each.unit for each in layers]
