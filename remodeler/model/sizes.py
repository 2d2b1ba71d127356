"""The sizes that a symbol may take."""

from __future__ import annotations

from functools import cached_property
from math import inf, lcm
from typing import Annotated

from pydantic import AfterValidator, Field

from remodeler.model.fields import Size
from remodeler.model.frozen import Frozen


class _Listed(tuple[int, ...]):
    """Sizes in their written order, of which any one is found at once."""

    @cached_property
    def _members(self) -> frozenset[int]:
        return frozenset(self)

    def __contains__(self, size: object) -> bool:
        return size in self._members


class SymbolRange(Frozen):
    """The sizes that a symbol may take: a range, or a list of `values`."""

    min: Size | None = Field(
        default=None, description="The least size; 1 unless given.", examples=[9]
    )
    max: Size | None = Field(
        default=None, description="The greatest size; unbounded unless given.", examples=[3000]
    )
    multiple_of: Size | None = Field(
        default=None, description="Only multiples of this number are allowed.", examples=[32]
    )
    values: Annotated[tuple[Size, ...], AfterValidator(lambda v: _Listed(v))] | None = Field(
        default=None,
        description="The only sizes allowed, in place of a range.",
        examples=[[16, 32, 64]],
    )
    default: Size | None = Field(
        default=None, description="The size to trace, tune and preallocate for.", examples=[500]
    )

    @property
    def step(self) -> int:
        return self.multiple_of or 1

    @property
    def least(self) -> int:
        if self.values is not None:
            return min(self.values, default=1)
        low = 1 if self.min is None else self.min
        return low + -low % self.step

    @property
    def greatest(self) -> float:
        if self.values is not None:
            return max(self.values, default=0)
        return inf if self.max is None else self.max - self.max % self.step

    @property
    def is_empty(self) -> bool:
        return self.least > self.greatest

    def allows(self, size: int) -> bool:
        if self.values is not None:
            return size in self.values
        return self.least <= size <= self.greatest and size % self.step == 0

    def covers(self, other: SymbolRange) -> bool:
        if other.values is not None:
            return all(map(self.allows, other.values))
        if other.greatest == inf:
            reaches = self.greatest == inf
        elif self.values is not None:
            sizes = range(other.least, int(other.greatest) + 1, other.step)
            return all(map(self.allows, sizes))
        else:
            reaches = other.greatest <= self.greatest
        in_step = other.step % self.step == 0 or other.least == other.greatest
        return reaches and in_step and self.allows(other.least)

    def nearest(self, size: int) -> int:
        """The least allowed size from `size` up, or else the greatest of all."""
        if self.values is not None:
            return min((v for v in self.values if v >= size), default=int(self.greatest))
        return int(min(max(size + -size % self.step, self.least), self.greatest))

    def intersect(self, other: SymbolRange) -> SymbolRange:
        """The sizes in both, with this range's default where it has one."""
        default = other.default if self.default is None else self.default
        listed = other.values if self.values is None else self.values
        if listed is not None:
            values = [v for v in dict.fromkeys(listed) if self.allows(v) and other.allows(v)]
            return SymbolRange(values=tuple(values), default=default)
        step = lcm(self.step, other.step)
        return self.model_copy(
            update={
                "min": max(1 if r.min is None else r.min for r in (self, other)),
                "max": min((r.max for r in (self, other) if r.max is not None), default=None),
                "multiple_of": step if step > 1 else None,
                "default": default,
            }
        )

    def __str__(self) -> str:
        if self.values is not None:
            shown = ", ".join(map(str, self.values[:16]))
            return f"one of {shown}, …" if len(self.values) > 16 else f"one of {shown}"
        span = f"{self.least} or more" if self.max is None else f"{self.least} to {self.greatest}"
        return span + (f", in steps of {self.step}" if self.step > 1 else "")
