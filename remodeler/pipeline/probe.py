"""`probe` runs the search that narrows an export's contract, with more runs and no ranges."""

from __future__ import annotations

from collections.abc import Iterator
from textwrap import shorten

from remodeler.appliers.arrays import made_up_settings
from remodeler.dims.conditions import holds, symbols_in_condition
from remodeler.model.budget import Budget
from remodeler.model.errors import CannotCompare, VerificationError
from remodeler.model.frozen import FrozenDict
from remodeler.model.plan import SubnetPlan
from remodeler.model.spelling import printable, quoted
from remodeler.search.goals import Goals, larger_sizes, scattered_sizes, usual_sizes
from remodeler.search.printer import registry_lines
from remodeler.verification.cover import Cover
from remodeler.verification.narrowing import Narrowing
from remodeler.verification.sampler import Sampler
from remodeler.verification.subjects import Source


class Probe:
    """The plan's pins and fills hold, and its ranges only say where to start."""

    def __init__(
        self, plan: SubnetPlan, source: Source, budget: Budget, *, is_thorough: bool = True
    ) -> None:
        # A registry's own list replaces the model's, so the lines must repeat those.
        own = tuple(text for text in plan.raw.extensions if text in plan.final.extensions)
        limits = {"symbols": FrozenDict(), "enumerated_sizes": (), "extensions": own}
        unlimited = plan.model_copy(update={"final": plan.final.model_copy(update=limits)})
        self.sampler = sampler = _started((plan, unlimited), source, budget)
        sampler.use(unlimited)
        self.narrowing = Narrowing(sampler, states_all=True)
        self.narrowing.add(Cover(sampler).needs())
        goals = Goals(sampler, sampler.sums, self.narrowing.add, are_optional=True)
        more = (larger_sizes, scattered_sizes) if is_thorough else ()
        self._holds = goals.visit(usual_sizes, *more)

    def lines(self) -> Iterator[str]:
        sampler, narrowing = self.sampler, self.narrowing
        notes = made_up_settings(sampler.plan, sampler.source.examples)
        equal = narrowing.equal_symbols()
        if not sampler.has_time:
            notes.append("the budget ran out before these lines were all tried")
        elif not self._holds:
            notes.append("some sizes that these lines allow still fail")
        if not sampler.ranges:
            notes.append("it has no dynamic axis")
        ranges = {
            name: own.model_copy(update={"min": own.least, "default": None})
            for name, own in sampler.contract.ranges.items()
        }
        for name, kept in equal.items():
            ranges[kept] = ranges[kept].intersect(ranges[name])
        found = sampler.plan.final.model_copy(update={"symbols": ranges})
        remarks = {name: [*self._causes(name), self._reach(name)] for name in ranges}
        head, *rest = registry_lines(narrowing.before, found, equal, remarks)
        yield from (head, *(f"  # {printable(note)}" for note in notes), *rest)

    def _causes(self, name: str) -> Iterator[str]:
        """Why the sizes just outside its range fail."""
        sampler = self.sampler
        own, base = sampler.ranges[name], sampler.base[name]
        told = set()
        for size in (own.least - own.step, base + 1, int(own.greatest) + own.step):
            sizes = sampler.base | {name: size}
            needs = (n for n in self.narrowing.needs if symbols_in_condition(n.condition) == {name})
            need = next((n for n in needs if size > 0 and not holds(n.condition, sizes)), None)
            if need and need.cause not in told:
                told.add(need.cause)
                cause = (sampler.can_afford(sizes) and sampler.refusal(sizes)) or need.cause
                yield shorten(printable(f"{size} fails: {cause}"), 240, placeholder=" …")

    def _reach(self, name: str) -> str:
        own = self.sampler.contract.ranges[name]
        largest = max(sizes[name] for sizes in self.sampler.accepted)
        if own.least == own.greatest:
            return "frozen"
        if own.max is None:
            return f"no upper limit found; it ran up to {largest}"
        return f"it ran up to {largest}" if largest < own.greatest else ""


def _started(plans: tuple[SubnetPlan, ...], source: Source, budget: Budget) -> Sampler:
    """The declared default is the likeliest size to run, and the declared range may be wrong."""
    for plan in plans:
        sampler = Sampler(plan, source, budget, keeps_all=False)
        try:
            sampler.start()
        except VerificationError as error:
            cause = error
        else:
            return sampler
    raise CannotCompare(f"{quoted(plan.raw.name)}: {cause}")
