"""Lists what changed between two sets of signatures, and whether a caller would break."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice, product
from math import gcd, inf, prod

from remodeler.contracts.contract import Contract, sizes_text
from remodeler.contracts.readings import AXIS_SIZE
from remodeler.contracts.tensor_changes import (
    Found,
    changed,
    detection_changes,
    matched,
    metadata_changes,
    state_changes,
    swapped_tensors,
    tensor_changes,
)
from remodeler.dims import (
    Dim,
    bounds,
    evaluate,
    name_of,
    never_below,
    substitute,
    symbol,
    symbols_of,
)
from remodeler.dims.expr import terms_of
from remodeler.model.frozen import Frozen
from remodeler.model.signature import SubnetSignature, TensorSignature
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import listing, quoted
from remodeler.model.transforms import ends_of

_MOST_COMBINATIONS = 100_000


class Change(Frozen):
    subnet: str
    code: str
    breaking: bool
    message: str


def changes_between(old: Iterable[SubnetSignature], new: Iterable[SubnetSignature]) -> list[Change]:
    """A change breaks unless every call of the old contract still works, with the same results."""
    before, after = {s.name: s for s in old}, {s.name: s for s in new}
    changes = []
    for name in before | after:
        if name not in after:
            found: Iterable[Found] = [("subnet-removed", True, "the subnet is removed")]
        elif name not in before:
            found = [("subnet-added", False, "the subnet is new")]
        else:
            found = _Pair(before[name], after[name]).changes()
        changes += [Change(subnet=name, code=c, breaking=b, message=m) for c, b, m in found]
    return changes


class _Pair:
    def __init__(self, old: SubnetSignature, new: SubnetSignature) -> None:
        self.old, self.new = old, new
        self.was, self.now = Contract(old), Contract(new)
        self.intervals = {n: (r.least, r.greatest) for n, r in self.was.ranges.items()}
        self.inputs = matched(old.inputs, new.inputs)
        self.outputs = matched(old.outputs, new.outputs)
        # Each new symbol, as the size that it has in a call made by the old contract.
        self.meaning: dict[str, Dim] = {}
        olds = {b.name: a for a, b in self.inputs if len(a.shape) == len(b.shape)}
        for name, input, axis, formula in self.now.readings.values():
            size = olds[input].shape[axis] if input in olds else None
            if size is not None and symbols_of(formula) <= {AXIS_SIZE, *self.meaning}:
                self.meaning[name] = substitute(formula, {**self.meaning, AXIS_SIZE: size})
        # Where the first input that has a symbol is new, or of another rank:
        for a, b in self.inputs:
            if b.name in olds:
                for size, dim in zip(a.shape, b.shape, strict=False):
                    if size is not None and (own := name_of(dim)):
                        self.meaning.setdefault(own, size)

    def changes(self) -> Iterator[Found]:
        yield from tensor_changes("input", self.old.inputs, self.new.inputs, self.inputs)
        yield from tensor_changes("output", self.old.outputs, self.new.outputs, self.outputs)
        yield from swapped_tensors(self.old, self.new)
        yield from self._fill_changes()
        yield from self._selection_changes()
        yield from state_changes(self.old, self.new, self.inputs, self.outputs)
        yield from detection_changes(self.old, self.new)
        yield from metadata_changes(self.old, self.new)
        for side, pairs in (("input", self.inputs), ("output", self.outputs)):
            for a, b in pairs:
                if len(a.shape) == len(b.shape):
                    yield from self._axis_changes(side, a, b)
        yield from self._range_changes()
        yield from self._row_changes()
        yield from self._extension_changes()

    def _in_old_terms(self, dim: Dim | None) -> Dim | None:
        if dim is None:
            return None
        try:
            return substitute(dim, self.meaning, self.intervals)
        except ZeroDivisionError:
            return None

    def _same(self, old: Dim, new: Dim | None) -> bool:
        meant = self._in_old_terms(new)
        return meant is not None and bounds(meant - old, self.intervals) == (0, 0)

    def _fill_changes(self) -> Iterator[Found]:
        """Like new weights, another fill changes results and no call."""
        for name, was in self.old.removed_inputs.items():
            now = self.new.removed_inputs.get(name)
            if now is None:
                continue
            same_size = was.size is None or self._same(was.size, now.size)
            if was.constant != now.constant or not same_size:
                told = f"the removed input {quoted(name)} was filled with {was}, and is with {now}"
                yield "fill-changed", False, told

    def _selection_changes(self) -> Iterator[Found]:
        for a, b in self.outputs:
            was = {axis: ends_of(each) for axis, each in a.select.items()}
            now = {axis: tuple(map(self._in_old_terms, ends_of(s))) for axis, s in b.select.items()}
            if was != now:
                yield "select-changed", True, changed(f"output {quoted(b.name)}", "select", a, b)

    def _axis_changes(self, side: str, a: TensorSignature, b: TensorSignature) -> Iterator[Found]:
        for axis, (old, new) in enumerate(zip(a.shape, b.shape, strict=True)):
            where = f"axis {axis} of {side} {quoted(b.name)}"
            told = f"{where} was {_dim_text(old)} and is {_dim_text(new)}"
            if old == new and (meant := self._in_old_terms(new)) != old:
                told = f"{where} was {_dim_text(old)} and is now the old {_dim_text(meant)}"
            if old is None or new is None:
                # An input that takes any size is wider; an output is vaguer. A claim is no news.
                if old is not new and axis not in b.claimed:
                    yield "dim-changed", (new is None) == (side == "output"), told
            elif self._same(old, new):
                if side == "input" and isinstance(old, int) != isinstance(new, int):
                    yield "axis-dynamic" if isinstance(old, int) else "axis-static", False, told
            elif side == "input" and isinstance(new, int) and not isinstance(old, int):
                yield "axis-static", True, told
            elif side == "input" and name_of(old) and (other := name_of(self._in_old_terms(new))):
                yield "symbols-merged", True, f"{listing([other, old])} must now be equal: {told}"
            else:
                yield "dim-changed", True, told

    def _range_changes(self) -> Iterator[Found]:
        heirs: dict[str, list[str]] = {}
        for name, size in self.meaning.items():
            now, was = self.now.ranges[name], self._sizes_of(size)
            if old := name_of(size):
                heirs.setdefault(old, []).append(name)
            told = f"{quoted(name)} was {was} and is {now}"
            stated = self.was.ranges[old] if old else was
            if not now.covers(was):
                yield "range-narrowed", True, told
            elif not stated.covers(now) and not isinstance(size, int):
                yield "range-widened", False, told
            if old and was.default != now.default:
                defaults = ["not set" if d is None else d for d in (was.default, now.default)]
                yield (
                    "default-changed",
                    False,
                    f"the default of {quoted(name)} was {defaults[0]} and is {defaults[1]}",
                )
        for old, names in heirs.items():
            if len(names) > 1:
                yield (
                    "symbols-split",
                    False,
                    f"{quoted(old)} is now {listing(names)}, which may differ",
                )
            elif names != [old]:
                yield "symbol-renamed", False, f"{quoted(old)} is now {quoted(names[0])}"

    def _sizes_of(self, dim: Dim) -> SymbolRange:
        if name := name_of(dim):
            return self._old_range(name)
        low, high = bounds(dim, self.intervals)
        if low == high:
            return SymbolRange(values=(max(int(low), 0),))
        step = 0 if isinstance(dim, int) else gcd(*(scale for _, scale in dim.terms))
        return SymbolRange.model_construct(
            min=int(max(low, 0)), max=None if high == inf else int(high), multiple_of=step
        )

    def _row_changes(self) -> Iterator[Found]:
        """Ranges speak of each symbol alone; these are the combinations."""
        rows, old_rows = self.now.rows, self.was.rows
        if not rows or not rows[0].keys() <= self.meaning.keys():
            if old_rows and not rows:
                yield "enumeration-changed", False, "sizes are no longer enumerated"
            return
        offered = {frozenset(row.items()) for row in rows}
        used = set()
        for sizes in self._old_combinations(
            {s for n in rows[0] for s in symbols_of(self.meaning[n])}
        ):
            row = {name: evaluate(self.meaning[name], sizes) for name in rows[0]}
            if frozenset(row.items()) not in offered:
                yield "enumeration-changed", True, f"{sizes_text(row)} is no longer allowed"
                return
            used.add(frozenset(row.items()))
        if added := [sizes_text(row) for row in rows if frozenset(row.items()) not in used]:
            yield "enumeration-changed", False, f"{listing(added)} may now be used too"

    def _old_combinations(self, names: set[str]) -> Iterator[dict[str, int]]:
        """Of a range, one size more than the new contract has rows is enough to find a gap."""
        rows = self.was.rows or ({},)
        free = sorted(names - rows[0].keys())
        choices = [
            r.values
            or range(
                r.least, int(min(r.greatest, r.least + r.step * len(self.now.rows))) + 1, r.step
            )
            for r in map(self.was.ranges.__getitem__, free)
        ]
        every = (
            {**row, **dict(zip(free, c, strict=True))} for row in rows for c in product(*choices)
        )
        return (s for s in islice(every, _MOST_COMBINATIONS) if self.was.objection(s) is None)

    def _held(self, margin: Dim) -> bool:
        """Whether the old contract is known to keep this at 0 or more."""
        known = [each for a in self.was.assertions.values() for each in a.margins]
        if any(never_below(margin, floor, self.intervals) for floor in (0, *known)):
            return True
        names = set(symbols_of(margin))
        if not names <= self.was.ranges.keys():
            return False
        listed = [self.was.ranges[name].values for name in names]
        try:
            count = prod(len(values or ()) for values in listed) * max(len(self.was.rows), 1)
            if 0 < count <= _MOST_COMBINATIONS:
                return all(evaluate(margin, s) >= 0 for s in self._old_combinations(names))
            multiples = {name: self._old_range(name).step * symbol(name) for name in names}
            return never_below(substitute(margin, multiples), 0, dict.fromkeys(names, (0, inf)))
        except ZeroDivisionError:
            return False

    def _old_range(self, name: str) -> SymbolRange:
        """With the multiple that an assertion such as `T%8 == 0` asks for."""
        sizes = self.was.ranges[name]
        for assertion in self.was.assertions.values():
            for _, scale in terms_of(assertion.margin):  # `T%8` is held as `T - 8*(T//8)`
                if abs(scale) > 1 and -(symbol(name) % abs(scale)) in assertion.margins:
                    sizes = sizes.intersect(SymbolRange(min=0, multiple_of=abs(scale)))
        return sizes

    def _extension_changes(self) -> Iterator[Found]:
        for text in self.new.extensions:
            margins = self.now.assertions[text].margins if text in self.now.assertions else ()
            if not all(m is not None and self._held(m) for m in map(self._in_old_terms, margins)):
                yield "assertion-added", True, f"{quoted(text)} must now hold"
            elif text not in self.old.extensions:
                yield "extension-changed", False, f"the extension {quoted(text)} is new"
        for text in self.old.extensions:
            if text not in self.new.extensions:
                yield "extension-changed", False, f"the extension {quoted(text)} is removed"


def _dim_text(dim: Dim | None) -> str:
    return "unknown" if dim is None else quoted(dim)
