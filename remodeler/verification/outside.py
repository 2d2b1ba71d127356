"""Checks that just outside its contract an artifact either fails or is right."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import inf
from typing import NamedTuple

from remodeler.appliers.arrays import at_boundary, expected_outputs, raw_sizes, trial_inputs
from remodeler.appliers.examples import Array
from remodeler.contracts.contract import sizes_text
from remodeler.dims import Sizes, evaluate, name_of, symbol
from remodeler.dims.conditions import Comparison, Condition, any_of, holds, symbols_in_condition
from remodeler.model.errors import CannotCompare
from remodeler.model.plan import SubnetPlan
from remodeler.model.spelling import quoted
from remodeler.search.runs import fixed_at
from remodeler.verification.comparison import compare, tolerance_for
from remodeler.verification.sampler import Sampler
from remodeler.verification.study import Study
from remodeler.verification.subjects import Runtime

_MOST_NEEDS = 8
_MOST_TRIED = 6  # sizes, for each rule


class Rule(NamedTuple):
    """What an artifact must check for itself."""

    words: str
    condition: Condition = True  # on FINAL symbols
    same_size: str | None = None  # or else a symbol, all of whose axes must have one size


def unchecked_rules(study: Study, runtime: Runtime) -> list[Rule]:
    """Those that a caller can break, to get an answer that the source would not give."""
    outside = _Outside(study, runtime)
    return [*filter(outside.is_unchecked, _rules(study)), *outside.joined_symbols()]


def has_rules(study: Study) -> bool:
    return bool(_rules(study) or _parts_of_symbols(study.plan))


def _rules(study: Study) -> list[Rule]:
    needs = (
        Rule(f"not as at {sizes_text(need.refused)}, which the model refuses", need.condition)
        for need in study.unstated[:_MOST_NEEDS]
    )
    return list(dict.fromkeys([*_limits(study.sampler), *needs]))


def _limits(sampler: Sampler) -> Iterator[Rule]:
    contract = sampler.contract
    for name in sampler.dynamic:
        allowed, size = contract.ranges[name], symbol(name)
        if allowed.values is not None:
            listed = any_of(Comparison(size - each, "==") for each in allowed.values)
            yield Rule(f"{name} must be {allowed}", listed)
            continue
        if allowed.least > 1:
            yield Rule(f"{name} must be {allowed.least} or more", Comparison(size - allowed.least))
        if allowed.greatest < inf:
            top = int(allowed.greatest)
            yield Rule(f"{name} must be {top} or less", Comparison(top - size))
        if allowed.step > 1:
            words = f"{name} must be a multiple of {allowed.step}"
            yield Rule(words, Comparison(size % allowed.step, "=="))
    if contract.rows and len(contract.rows[0]) > 1:
        words = f"{', '.join(contract.rows[0])} must be one of the enumerated sizes"
        yield Rule(words, any_of(map(fixed_at, contract.rows)))
    for text, assertion in contract.assertions.items():
        yield Rule(f"{quoted(text)} must hold", assertion.condition)


def _parts_of_symbols(plan: SubnetPlan) -> dict[str, list[str]]:
    """For each symbol that stands for several of the model's, those."""
    parts: dict[str, list[str]] = {}
    for raw, dim in plan.sizes.items():
        if name := name_of(dim):
            parts.setdefault(name, []).append(raw)
    return {name: raws for name, raws in parts.items() if len(raws) > 1}


class _Outside:
    """Tries rules, by runs at sizes that break them."""

    def __init__(self, study: Study, runtime: Runtime) -> None:
        self._study, self._sampler, self._runtime = study, study.sampler, runtime

    def is_unchecked(self, rule: Rule) -> bool:
        sampler = self._sampler
        for sizes in self._breaking(rule.condition):
            if not sampler.can_afford(sizes):
                served = (path for path in sampler.paths[:1] if path.refusal is None)
                return not all(path.serves(raw_sizes(sampler.plan, sizes)) for path in served)
            try:
                boundary, inputs = next(trial_inputs(sampler.plan, sampler.source.examples, sizes))
            except (CannotCompare, ValueError, ZeroDivisionError):  # there are no such inputs
                continue
            if self._misleads(boundary, inputs, sizes):
                return True
        return False

    def _breaking(self, condition: Condition) -> list[Sizes]:
        """The nearest on each side, and those where a size of 1 may be broadcast."""
        sampler, found = self._sampler, list[Sizes]()
        names = sorted(symbols_in_condition(condition) & sampler.base.keys())[:3]
        start = sampler.base | {n: sampler.ranges[n].least for n in sampler.batches - set(names)}
        options = [list(dict.fromkeys(self._near_edges(condition, name))) for name in names]
        for sizes in (start | dict(zip(names, each, strict=True)) for each in product(*options)):
            if not holds(condition, sizes):
                found.append(sizes)
        found += [n.refused for n in self._study.unstated if n.condition == condition]
        # First those that no range of one symbol rules out.
        found.sort(key=lambda sizes: not all(sampler.ranges[n].allows(sizes[n]) for n in names))
        return found[: _MOST_TRIED * len(names)]

    def _near_edges(self, condition: Condition, name: str) -> Iterator[int]:
        sampler = self._sampler
        allowed, base = sampler.contract.ranges[name], sampler.base[name]
        yield from (allowed.values or ())[:3]
        yield from (base, 1, base + 1, base + 2, base + allowed.step - 1)
        yield max(allowed.least - allowed.step, 1)
        if allowed.greatest < inf:
            yield from (int(allowed.greatest) + allowed.step, int(allowed.greatest))
        if isinstance(condition, Comparison):  # where it comes to 0, were it a straight line
            here, beside = (
                evaluate(condition.dim, sampler.base | {name: n}) for n in (base, base + 1)
            )
            if beside < here:
                yield base + max(here, 0) // (here - beside) + 1

    def joined_symbols(self) -> Iterator[Rule]:
        sampler, plan = self._sampler, self._sampler.plan
        for name, raws in _parts_of_symbols(plan).items():
            usual, size = raw_sizes(plan, sampler.base), sampler.base[name]
            for raw, other in product(raws[:_MOST_TRIED], {1, size + 1} - {size}):
                inputs = sampler.source.examples.resized(usual | {raw: other})
                boundary = at_boundary(plan, inputs, sampler.source.examples.verbatim, sampler.base)
                if self._is_uneven(boundary, name) and self._answers_a_refusal(boundary, inputs):
                    yield Rule(f"each axis of size {name} must have the same size", same_size=name)
                    break

    def _is_uneven(self, boundary: list[Array], name: str) -> bool:
        pairs = zip(self._sampler.plan.final.inputs, boundary, strict=True)
        axes = (each for t, array in pairs for each in zip(t.shape, array.shape, strict=True))
        return len({size for dim, size in axes if dim == symbol(name)}) > 1

    def _answers_a_refusal(self, boundary: list[Array], inputs: list[Array]) -> bool:
        return _outputs(self._runtime, boundary) is not None and (
            _outputs(self._sampler.source.run, inputs) is None
        )

    def _misleads(self, boundary: list[Array], inputs: list[Array], sizes: Sizes) -> bool:
        sampler = self._sampler
        if (outputs := _outputs(self._runtime, boundary)) is None:
            return False
        due = _outputs(
            lambda a: expected_outputs(sampler.plan, sampler.source.run(a), sizes, a), inputs
        )
        if due is None or any(a.shape != b.shape for a, b in zip(outputs, due, strict=True)):
            return True
        # Far looser than a sample's, since this asks only whether it is another result.
        tolerance = 20 * tolerance_for(array.dtype.name for array in (*outputs, *due))
        return sampler.samples[0].seen.noise is None and any(
            compare(a, b, tolerance).wrong > 0.01 * b.size
            for a, b in zip(outputs, due, strict=True)
            if b.dtype.kind != "O"
        )


def _outputs(run: Runtime, arrays: list[Array]) -> list[Array] | None:
    try:
        return list(run(arrays))
    except Exception:  # a model and a runtime may raise anything
        return None
