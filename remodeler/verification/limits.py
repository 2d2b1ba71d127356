"""What a source needs of its sizes, found by runs where no trace has told it."""

from __future__ import annotations

from remodeler.dims import Sizes, symbol
from remodeler.dims.conditions import Comparison, Condition, all_of, any_of, holds
from remodeler.dims.search import first_passing
from remodeler.verification.regions import Need
from remodeler.verification.sampling import NEEDED, Sampler

_MOST_STEPS = 12


def limits_behind(sampler: Sampler, refused: Sizes, cause: str) -> list[Need]:
    """Conditions that rule the refused sizes out. At the least, they rule out those alone."""
    moved = [name for name, size in refused.items() if size != sampler.base[name]]
    for name in moved:
        found = _Line(sampler, name).limits(refused[name])
        if not holds(all_of(found), refused):
            return [Need(condition, refused, cause) for condition in found]
    elsewhere = any_of(Comparison(symbol(name) - refused[name], "!=") for name in moved)
    return [Need(elsewhere, refused, cause)]


class _Line:
    """Runs that differ from the first in one symbol, and in what must move with it."""

    def __init__(self, sampler: Sampler, name: str) -> None:
        self._sampler, self._name, self._base = sampler, name, sampler.base[name]
        self._tied: list[str] = []

    def _runs(self, size: int) -> bool:
        sampler = self._sampler
        there = all_of(Comparison(symbol(name) - size, "==") for name in (self._name, *self._tied))
        sizes = sampler.served_near({}, there)
        is_possible = sizes is not None and sampler.can_afford(sizes, 4 * NEEDED)
        return is_possible and sampler.attempt(sizes or {}) is None

    def limits(self, size: int) -> list[Condition]:
        if self._runs(size):
            return []
        own, base, step = symbol(self._name), self._base, self._step()
        if step is None:
            alike = [n for n in self._sampler.dynamic if self._sampler.base[n] == base]
            others = [name for name in alike if name != self._name]
            for self._tied in [*([name] for name in others[:4]), others]:
                if self._tied and self._step() is not None:
                    return [Comparison(own - symbol(name), "==") for name in self._tied]
            return []
        multiple: list[Condition] = [Comparison(own % step, "==")] * (size % step != 0)
        if multiple or self._runs(2 * size if size > base else size // (2 * step) * step):
            return multiple  # or else the size is a hole, and no end
        edge = step * first_passing(lambda k: self._runs(k * step), size // step, base // step)
        return [Comparison(edge - own if size > base else own - edge)]

    def _step(self) -> int | None:
        """Whatever multiple the model needs, the size at which it ran is one."""
        base, known = self._base, self._sampler.ranges[self._name].step
        steps = [step for step in range(known, base + 1, known) if base % step == 0]
        for step in steps[:_MOST_STEPS]:
            if any(self._runs(base + d) and self._runs(base + 2 * d) for d in (step, -step)):
                return step
        return None
