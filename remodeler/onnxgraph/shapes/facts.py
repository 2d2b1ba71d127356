"""Tracks what is true of the symbols in every successful run, and simplifies dims with it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from math import gcd, inf
from typing import Literal, TypeAlias

from remodeler.dims import Dim, Expr, bounds, maximum, minimum, substitute, symbol, symbols_of
from remodeler.dims.bounds import Interval
from remodeler.dims.conditions import Comparison, Condition, any_of, holds
from remodeler.dims.expr import Call, terms_of
from remodeler.onnxgraph.shapes import solver as solving
from remodeler.onnxgraph.shapes.errors import Conflict
from remodeler.onnxgraph.shapes.symbols import Symbols
from remodeler.onnxgraph.shapes.values import PartialShape, Shape

Relation: TypeAlias = Literal["equals", "is at least", "is a multiple of", "broadcasts with"]
_LARGEST_MULTIPLE = 2**20


@dataclass(frozen=True, slots=True)
class Constraint:
    """`node` fails unless `left` stands in this relation to `right`.

    An `assumed` constraint is not enforced by the node: the inferred shapes rely on it.
    """

    left: Dim
    relation: Relation
    right: Dim
    node: str
    assumed: bool = False

    @property
    def condition(self) -> Condition:
        """Of a broadcast's alternatives, the first is that the sizes are equal."""
        left, right = self.left, self.right
        if self.relation == "is at least":
            return Comparison(left - right)
        if self.relation == "is a multiple of":
            empty = Comparison(left, "==")  # which is a multiple of 0 too
            if isinstance(right, int):
                return Comparison(left % right, "==") if right else empty
            return any_of([Comparison(left % right, "=="), empty])
        ones = (left - 1, right - 1) if self.relation == "broadcasts with" else ()
        return any_of(Comparison(dim, "==") for dim in (left - right, *ones))

    def holds(self, sizes: Mapping[str, int]) -> bool:
        return holds(self.condition, sizes)

    def describe(self, spell: Callable[[Dim], str] = str) -> str:
        left, relation, right = spell(self.left), str(self.relation), spell(self.right)
        if relation == "is at least" and isinstance(self.left, int):
            left, relation, right = right, "is at most", left
        cause = "assumed at" if self.assumed else "forced by"
        return f"{left} {relation} {right}, {cause} {self.node}"


class Facts:
    """Each `require` method raises `Conflict` where what it asks cannot hold."""

    def __init__(self, symbols: Symbols, ranges: dict[str, Interval]) -> None:
        self.symbols = symbols
        self.ranges = ranges
        self.multiples: dict[str, int] = {}
        self.replaced: dict[str, Dim] = {}  # by dims whose symbols may be replaced in turn
        self.constraints: dict[tuple[Dim, Relation, Dim, bool], Constraint] = {}
        self.cause: Callable[[], str] = str  # names the node that is being inferred
        self._rewrites: dict[Dim, Dim] = {}  # equalities that define no symbol
        self._floors: dict[Dim, int] = {}  # least values that no symbol's range implies
        self._exact: frozenset[Call] = frozenset()
        self._forget()

    def branch(self) -> Facts:
        """A copy, for a part of the graph that may not run."""
        other = copy(self)
        vars(other).update({k: dict(v) for k, v in vars(self).items() if isinstance(v, dict)})
        return other

    def adopt(self, branch: Facts) -> None:
        """Take on the facts of a branch that turned out to run every time."""
        vars(self).update(vars(branch.branch()), cause=self.cause)

    def _forget(self) -> None:
        self.settled: dict[PartialShape, Shape] = {}
        self.broadcasts: dict[tuple[Dim, Dim], Dim] = {}
        self._simplified: dict[Dim, Dim] = {}
        self._bounds: dict[Dim, Interval] = {}

    def simplify(self, dim: Dim) -> Dim:
        if isinstance(dim, int):
            return dim
        simple = self._simplified.get(dim)
        if simple is None:
            simple = self._simplified[dim] = self._simplify(dim)
        return simple

    def _simplify(self, dim: Dim) -> Dim:
        try:
            dim = substitute(dim, self.replaced, self.ranges)
            while not self.replaced.keys().isdisjoint(symbols_of(dim)):
                dim = substitute(dim, self.replaced, self.ranges)
            if not self.multiples.keys().isdisjoint(symbols_of(dim)):
                dim = solving.with_multiples(dim, self.multiples)
        except ZeroDivisionError:
            return dim
        if self._exact:
            dim = solving.without_exact_divisions(dim, self._exact)
        while dim in self._rewrites:
            dim = self._rewrites[dim]
        low, high = self.bounds(dim)
        return int(low) if low == high else dim

    def bounds(self, dim: Dim) -> Interval:
        if isinstance(dim, int):
            return dim, dim
        if dim not in self._bounds:
            low, high = bounds(dim, self.ranges)
            if self._floors:
                varying, constant = solving.split_constant(dim)
                low = max(low, self._floors.get(varying, -inf) + constant)
                high = min(high, constant - self._floors.get(-varying, -inf))
            self._bounds[dim] = low, high
        return self._bounds[dim]

    def at_least(self, dim: Dim, floor: Dim) -> bool:
        """Whether `dim >= floor` is proven."""
        return self.bounds(self.simplify(dim - floor))[0] >= 0

    def may_equal(self, a: Dim, b: Dim) -> bool:
        difference = self.simplify(a - b)
        if isinstance(difference, int):
            return difference == 0
        low, high = self.bounds(difference)
        varying, constant = solving.split_constant(difference)
        return low <= 0 <= high and constant % solving.common_factor(varying) == 0

    def min(self, *dims: Dim) -> Dim:
        return minimum(*dims, ranges=self.ranges)

    def max(self, *dims: Dim) -> Dim:
        return maximum(*dims, ranges=self.ranges)

    def record(self, left: Dim, relation: Relation, right: Dim, assumed: bool = False) -> None:
        key = (left, relation, right, assumed)
        if key not in self.constraints:
            self.constraints[key] = Constraint(left, relation, right, self.cause(), assumed)

    def assume_at_least(self, dim: Dim, floor: Dim) -> None:
        """Note what a shape relies on. Nothing else is derived from it."""
        terms = terms_of(dim)
        is_product = floor == 1 and len(terms) == 1 and terms[0][1] > 0
        for part in map(symbol, terms[0][0]) if is_product else [dim]:
            if not self.at_least(part, floor):
                self.record(part, "is at least", floor, assumed=True)

    def require_at_least(self, dim: Dim, floor: Dim, what: str = "a size") -> None:
        if self.at_least(dim, floor):
            return
        dim, floor = self.simplify(dim), self.simplify(floor)
        if not self.narrow(dim - floor):
            raise Conflict(f"{what} is {{}}, but must be at least {{}}", dim, floor)
        self.record(dim, "is at least", floor)

    def require_equal(self, a: Dim, b: Dim, what: str = "the sizes") -> Dim:
        """The size that both are."""
        if a != b:
            a, b = self.simplify(a), self.simplify(b)
        if a == b:
            return a
        if not (self.may_equal(a, b) and self._unify(a, b)):
            raise Conflict(f"{what} must be equal, but are {{}} and {{}}", a, b)
        self.record(*((b, "equals", a) if isinstance(a, int) else (a, "equals", b)))
        return self.simplify(b if isinstance(b, int) else a)

    def require_multiple(self, dim: Dim, step: Dim, what: str = "a size") -> Dim:
        """The quotient."""
        dim, step = self.simplify(dim), self.simplify(step)
        quotient = dim // step
        remainder = self.simplify(dim - quotient * step)
        if remainder == 0:
            return quotient
        if not self.may_equal(remainder, 0):
            raise Conflict(f"{what} is {{}}, but must be a multiple of {{}}", dim, step)
        shared = gcd(solving.common_factor(dim), solving.common_factor(step))
        dim, step = dim // shared, step // shared
        self.record(dim, "is a multiple of", step)
        if not (isinstance(step, int) and self._learn_multiple(dim, step)):
            self._exact |= frozenset(solving.exact_divisions(dim, step))
            self._forget()
        return self.simplify(quotient)

    def narrow(self, dim: Dim) -> bool:
        """Learn that `dim >= 0`, without a record. False if that cannot be."""
        dim = self.simplify(dim)
        low, high = self.bounds(dim)
        if low >= 0 or high < 0:
            return low >= 0
        ranges = solving.narrowed(dim, self.ranges)
        if ranges is None:
            return False
        self.ranges.update(ranges)
        if bounds(dim, self.ranges)[0] < 0:
            varying, constant = solving.split_constant(dim)
            self._floors[varying] = -constant
        self._forget()
        return all(self._replace(name, int(a)) for name, (a, b) in ranges.items() if a == b)

    def _unify(self, a: Dim, b: Dim) -> bool:
        a, b = self.simplify(a), self.simplify(b)
        difference = a - b
        if isinstance(difference, int):
            return difference == 0
        reduced = difference // solving.common_factor(difference)
        assert isinstance(reduced, Expr)
        if solved := self._best_solution(reduced):
            return self._replace(*solved)
        if not (self.narrow(difference) and self.narrow(-difference)):
            return False
        scale = gcd(solving.common_factor(a), solving.common_factor(b))
        for side, other in ((a // scale, b // scale), (b // scale, a // scale)):
            if solving.common_factor(side) > 1:
                self._learn_multiple(other, solving.common_factor(side))
        short, long = sorted((self.simplify(a), self.simplify(b)), key=self._complexity)
        if isinstance(long, int):
            return short == long
        if short != long:
            self._rewrites[long] = short
            self._forget()
        return True

    def _complexity(self, dim: Dim) -> tuple[bool, bool, int, str]:
        return isinstance(dim, Expr), self.symbols.is_fresh(dim), len(str(dim)), str(dim)

    def _best_solution(self, difference: Expr) -> tuple[str, Dim] | None:
        """Prefer to lose the newest symbol, and never trade an input's for a fresh one."""
        found = solving.solutions(difference)
        for name in sorted(found, key=self.symbols.age.__getitem__, reverse=True):
            value = found[name]
            plain = not self.symbols.is_fresh(value) and all(c > 0 for m, c in terms_of(value) if m)
            if name in self.symbols.origins or plain:
                return name, value
        return None

    def _replace(self, name: str, value: Dim) -> bool:
        if name in self.replaced:
            return self._unify(self.replaced[name], value)
        low, high = self.ranges.get(name, (0, inf))
        step = self.multiples.pop(name, 1)
        self.replaced[name] = value
        self._forget()
        if (
            step > 1
            and not self._learn_multiple(value, step)
            and not self.may_equal(value % step, 0)
        ):
            return False
        in_range = self.narrow(value - int(low)) and (high == inf or self.narrow(int(high) - value))
        return in_range and self._unify_again()

    def _learn_multiple(self, dim: Dim, step: int) -> bool:
        """Whether the fact could be kept as the step of one symbol."""
        terms = [
            t for t in terms_of(solving.in_units(self.simplify(dim), self.multiples)) if t[1] % step
        ]
        if len(terms) != 1 or len(terms[0][0]) != 1 or isinstance(terms[0][0][0], Call):
            return False
        (name,), scale = terms[0]
        multiple = self.multiples.get(name, 1) * step // gcd(scale, step)
        if multiple > _LARGEST_MULTIPLE:
            return False
        self.multiples[name] = multiple
        self._forget()
        self._unify_again()
        return True

    def _unify_again(self) -> bool:
        """An equality that defined nothing may do so once more is known."""
        pending, self._rewrites = self._rewrites, {}
        self._forget()
        return all([self._unify(a, b) for a, b in pending.items()])  # noqa: C419
