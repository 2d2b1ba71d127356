"""Spells dims in the form that tract needs.

tract has an algebra of its own, and takes two sizes for equal only if they have one form there. So
each factor of a dim is spelt once, and every tensor's size in tract is kept the same polynomial of
those spellings as its dim is of the factors. No traced size is ever written.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from remodeler.backends.nnef.statements import Statement, Text, joined
from remodeler.dims import Dim, Ranges, name_of, never_below, symbol
from remodeler.dims.expr import Call, terms_of
from remodeler.ir.graph import Tensor

SIZE = "axis_size"  # the name of each statement that holds one
_EXTREMES = ("min", "max")


def factors_of(dim: Dim) -> set[str]:
    return {factor for monomial, _ in terms_of(dim) for factor in monomial}


def polynomial(dim: Dim, spell: Callable[[str], str | Tensor]) -> Text:
    """With no minus in front, which tract does not take."""
    text: Text = []
    for monomial, scale in sorted(terms_of(dim), key=lambda term: (term[1] < 0, not term[0])):
        if scale < 0:
            text.append(" - " if text else "0 - ")
        elif text:
            text.append(" + ")
        number = [str(abs(scale))] if abs(scale) != 1 or not monomial else []
        text += joined(([piece] for piece in (*number, *map(spell, monomial))), " * ")
    return text or ["0"]


class Sizes:
    def __init__(
        self, statements: list[Statement], ranges: Ranges, new_symbol: Callable[[], str]
    ) -> None:
        self.ranges = ranges
        self.declared = list(ranges)  # the symbols of the header
        self.measured: dict[str, Tensor] = {}  # the value of each symbol that depends on data
        self._statements = statements
        self._new_symbol = new_symbol
        self._spellings: dict[str, str | Tensor] = {name: name for name in ranges}
        self._chains: set[str | None] = set()

    def spell(self, dim: Dim) -> Text:
        return polynomial(dim, self._spelling)

    def of_axis(self, x: Tensor, axis: int) -> Dim:
        """A new symbol, for a size that tract works out in its own way."""
        name = self._new_symbol()
        self._spellings[name] = self._named(["tract_core_shape_of(", x, f")[{axis}]"])
        self._chains.add(name)
        return symbol(name)

    def adopt(self, found: Dim, due: Dim) -> bool:
        """Make tract's form of a size from `of_axis` that of `due`, if `due` has none yet."""
        if name_of(found) not in self._chains:
            return False
        for factor in sorted(factors_of(due).difference(self._spellings)):
            rest = due - symbol(factor)
            if factor not in factors_of(rest):
                self._spellings[factor] = self._named(self.spell(found - rest))
                return True
        return False

    def is_opaque(self, dim: Dim) -> bool:
        """Whether tract cannot derive it, so that it must be computed as a tensor."""
        return any(map(self._is_opaque, factors_of(dim)))

    def _is_opaque(self, factor: str) -> bool:
        if not isinstance(factor, Call):
            return factor in self.measured
        # Where `min` or `max` nest with other calls, tract takes minutes, and loses a size's form.
        inner = {f.op for dim in factor.args for f in factors_of(dim) if isinstance(f, Call)}
        if factor.op in _EXTREMES:
            is_hard = bool(inner)
        else:  # tract rounds towards zero, and we round down
            dividend, divisor = factor.args
            is_plain = isinstance(divisor, int) and never_below(dividend, 0, self.ranges)
            is_hard = not (is_plain and inner.isdisjoint(_EXTREMES))
        return is_hard or any(map(self.is_opaque, factor.args))

    def _spelling(self, factor: str) -> str | Tensor:
        if factor not in self._spellings:
            if isinstance(factor, Call) and not self._is_opaque(factor):
                self._spellings[factor] = self._named(self._call(factor))
            else:  # tract binds it when the first tensor of this size appears
                self.declared.append(self._new_symbol())
                self._spellings[factor] = self.declared[-1]
        return self._spellings[factor]

    def _call(self, call: Call) -> Text:
        if call.op in _EXTREMES:
            return reduce(
                lambda a, b: [f"{call.op}(", *a, ", ", *b, ")"], map(self.spell, call.args)
            )
        dividend, divisor = call.args
        text = self.spell(dividend)
        return [*(text if len(text) == 1 else ["(", *text, ")"]), f" / {divisor}"]

    def _named(self, text: Text) -> str | Tensor:
        if len(text) == 1:
            return text[0]
        size = Tensor(SIZE, "int64", ())
        self._statements.append(Statement((size,), text))
        return size
