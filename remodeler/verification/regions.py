"""Works out from a path's guards which sizes take that path through the source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, product

from remodeler.appliers.arrays import raw_sizes
from remodeler.dims import Sizes, symbol
from remodeler.dims.conditions import (
    Comparison,
    Condition,
    all_of,
    holds,
    negated,
    symbols_in_condition,
)
from remodeler.dims.expr import terms_of
from remodeler.dims.search import Undecided
from remodeler.providers.assumptions import Effect, Guard, Path, changes, refuses
from remodeler.search.runs import Need
from remodeler.verification.sampler import Sampler

# An op's equalities go first, so that its other guards are judged at sizes that it takes.
_ORDER = {"==": 0, ">=": 1, "!=": 2}


@dataclass
class Region:
    """By FINAL symbol. Sizes that meet `branches` take the path, and fail unless they meet `needs`.

    `corners` are sizes at which an op works in another way, to the same shapes.
    """

    path: Path
    branches: list[Guard] = field(default_factory=list)
    needs: list[Need] = field(default_factory=list)
    corners: list[Guard] = field(default_factory=list)

    @property
    def condition(self) -> Condition:
        return all_of(guard.condition for guard in self.branches)

    @property
    def served(self) -> Condition:
        needs = (need.condition for need in self.needs)
        return self.path.refusal is None and all_of([self.condition, *needs])


def region_of(path: Path, sampler: Sampler, *, may_run: bool) -> Region:
    region, witnesses = Region(path), dict[object, list[Sizes]]()
    corners = (Guard(sampler.in_final(corner), None) for corner in path.corners)
    region.corners += [corner for corner in corners if corner.condition is not False]
    settled: set[Condition] = {True}
    for guard, siblings in _by_op(path.guards, sampler):
        if guard.condition in settled:
            continue
        effect, found = Effect.CHANGES, list[Sizes]()
        if guard.effect_at is not changes:
            key = guard.condition, siblings, len(settled)
            try:
                if key not in witnesses:
                    witnesses[key] = _witnesses(guard, siblings, all_of(settled), sampler)
            except Undecided:
                # That two sizes differ is asked to choose strides, which change no shape.
                if guard.effect_at is refuses or _relation(guard) == "!=":
                    effect = Effect.NONE
            else:
                if not (found := witnesses[key]):
                    continue
                effects = {guard.effect_at(raw_sizes(sampler.plan, sizes)) for sizes in found}
                effect = effects.pop() if len(effects) == 1 else effect
        cause: str | None = guard.where
        if effect is Effect.REFUSES and may_run and sampler.can_afford(found[0]):
            cause = sampler.attempt(found[0])
            if cause is None:
                effect = Effect.NONE if guard.effect_at is refuses else Effect.CHANGES
        if effect is Effect.NONE and not guard.is_relied_on:
            region.corners.append(guard._replace(condition=negated(guard.condition)))
            continue
        settled.add(guard.condition)
        if effect is Effect.REFUSES:
            region.needs.append(Need(guard.condition, found[0], cause or "an op refuses it"))
        else:
            region.branches.append(guard)
    return region


def _by_op(guards: Sequence[Guard], sampler: Sampler) -> Iterator[tuple[Guard, Condition]]:
    """Each guard that the plan leaves open, with what else its op assumes."""
    final = {each: sampler.in_final(each) for each in {guard.condition for guard in guards}}
    for effect_at, group in groupby(guards, lambda guard: guard.effect_at):
        own = [guard._replace(condition=final[guard.condition]) for guard in group]
        if effect_at in (changes, refuses):
            yield from ((guard, True) for guard in own)
            continue
        own.sort(key=lambda guard: _ORDER[_relation(guard)])
        for guard in own:
            # That a size is not 1 or 0 is assumed by nearly every op, and matters to few.
            others = (g.condition for g in own if g.condition != guard.condition)
            yield (
                guard,
                all_of(c for c in others if isinstance(c, Comparison) and c.relation != "!="),
            )


def _relation(guard: Guard) -> str:
    return guard.condition.relation if isinstance(guard.condition, Comparison) else ">="


def _compares_products(condition: Condition) -> bool:
    """As strides are compared. With no threshold in it, it breaks at small sizes or not at all."""
    terms = dict(terms_of(condition.dim)) if isinstance(condition, Comparison) else {}
    has_product = any(len(term) > 1 or "%(" in "".join(term) for term in terms)
    return has_product and abs(terms.get((), 0)) <= 2


def _small_witnesses(broken: Condition, asked: Condition, sampler: Sampler) -> list[Sizes]:
    names, base = sorted(symbols_in_condition(asked))[:4], sampler.base
    steps = [(base[n], base[n] + 1, 2 * base[n] + 1, 1, 0) for n in names]
    for sizes in (dict(zip(names, each, strict=True)) for each in product(*steps)):
        there = base | {name: sampler.ranges[name].nearest(size) for name, size in sizes.items()}
        if not holds(asked, there):
            fixed = (Comparison(symbol(name) - there[name], "==") for name in names)
            if found := sampler.find(all_of([*fixed, broken])):
                return [found]
    return []


def _witnesses(
    guard: Guard, siblings: Condition, before: Condition, sampler: Sampler
) -> list[Sizes]:
    """Sizes that break the guard: the nearest, and far ones, since a formula may agree at first."""
    broken = all_of([negated(guard.condition), before])
    if not (guard.effect_at is refuses or guard.is_relied_on) and _compares_products(
        guard.condition
    ):
        return _small_witnesses(all_of([broken, siblings]), guard.condition, sampler)
    near = sampler.find(broken)
    if near is None or guard.effect_at is refuses:
        return [] if near is None else [near]
    if not holds(siblings, near) and (alone := sampler.find(all_of([broken, siblings]))):
        near, broken = alone, all_of([broken, siblings])
    far = sampler.find(broken, {name: 2 * size + 1 for name, size in near.items()})
    return [near] if far in (None, near) else [near, far or near]
