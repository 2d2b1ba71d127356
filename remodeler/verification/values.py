"""The obligation of values: each way that a value can send the model is run, or cannot matter."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from math import inf, isfinite
from typing import Any, Literal

import numpy as np

from remodeler.appliers.arrays import at_model, contrary_inputs
from remodeler.appliers.examples import Array
from remodeler.model.errors import CannotCompare
from remodeler.model.report import Doubt
from remodeler.model.spelling import quoted
from remodeler.providers.assumptions import Observation, Raised, Site
from remodeler.verification.comparison import agree, is_float
from remodeler.verification.cover import Cover
from remodeler.verification.sampling import SPARE, Sample, Sampler
from remodeler.verification.variations import variations

_SEARCH_SHARE, _CHECK_SHARE = 1 / 3, 1 / 20
_SAMPLES_OF_A_WAY = 3
_LOUD = 1000
_MOST_COMPARED = 8
# Ways that differ by these ops alone, and agree on random inputs, agree on all.
_SMOOTH = frozenset(
    """add sub mul div neg rsub __rsub__ __rdiv__ matmul linear sum mean clone contiguous view
    reshape to float transpose permute unsqueeze squeeze expand detach flatten""".split()  # noqa: SIM905
)
_ADVICE = "write it with `torch.where` or `torch.cond`, or fix the input with `constant`"
_TRACER_ADVICE = "the model asks whether it is being exported, and must compute the same either way"


class Values:
    def __init__(self, sampler: Sampler, cover: Cover) -> None:
        self._sampler, self._regions, self._is_traced = sampler, cover.regions, not cover.obstacle
        self._symbolic = {where for path in sampler.paths for where in path.read_at}
        self._harmless: dict[tuple[Site, object], bool] = {}
        self._deadline = inf

    def may_depend_on_sizes(self) -> bool:
        """Whether a way is still open, as one that a length or a position decides may be."""
        return any(self._open())

    def settle(self) -> list[Doubt]:
        self._deadline = time.process_time() + self._sampler.budget.seconds * _SEARCH_SHARE
        self._steer()
        self._amplify()
        if not self._is_traced or any(self._open()):
            self._search()
        elif self._harmless:  # a forced way may have looked harmless only on inputs that defy it
            self._deadline = time.process_time() + self._sampler.budget.seconds * _CHECK_SHARE
            self._search()
            self._deadline = inf
        found = {site.where: is_test for site, is_test in self._open()}
        visited = {site.where for each in self._sampler.allowed() for site in each.seen.reads}
        found |= dict.fromkeys(sorted(self._unvisited(visited)), True)
        doubts = [_doubt(where, is_test) for where, is_test in found.items()]
        if any(each.seen.draws_in_python for each in self._sampler.allowed()):
            message = (
                "the model draws from Python's or NumPy's random numbers, which an export freezes"
            )
            doubts.append(Doubt(code="noise", message=message))
        return doubts

    def _unvisited(self, visited: set[str]) -> Iterator[str]:
        """Reads on paths that the contract allows, at sizes that no run has had."""
        for region in self._regions:
            if (places := set(region.path.read_at) - visited) and self._sampler.served_near(
                {}, region.served
            ):
                yield from places

    def _amplify(self) -> None:
        """Two ways or paths that both ran may agree on quiet inputs only, as with a clamp."""
        sampler = self._sampler
        cheap = [each for each in sampler.allowed() if sampler.can_afford(each.sizes, SPARE)]
        firsts = {self._way(each.seen)[:2]: each for each in cheap[::-1]}
        has_ways = len(firsts) > 1 or any(each.seen.asks_for_tracer for each in cheap)
        for start in list(firsts.values())[:_SAMPLES_OF_A_WAY] if has_ways else ():
            if sample := self._louder(start, _LOUD):
                advice = start.advice or self._advice(sample, sampler.samples[0])
                sample.advice = advice if len(firsts) > 1 else _TRACER_ADVICE
                sampler.keep(sample)

    def meet_clips(self) -> None:
        """Values near 1 would never meet a clip that only an artifact has, as ReLU6 for ReLU."""
        sample = self._louder(next(self._sampler.allowed()), _LOUD // 10)
        if sample and all(np.isfinite(a).all() for a in sample.seen.outputs if is_float(a)):
            self._sampler.keep(sample)

    def _louder(self, start: Sample, scale: int) -> Sample | None:
        sampler, boundary = self._sampler, list(start.boundary)
        slots = [i for i in self._free() if _is_signal(boundary[i])]
        with np.errstate(over="ignore"):
            for i in slots:
                boundary[i] = np.asarray(boundary[i] * scale, boundary[i].dtype)
        if not slots or not all(np.isfinite(boundary[i]).all() for i in slots):
            return None
        sample = sampler.run(start.sizes, boundary, at_model(sampler.plan, boundary, start.sizes))
        if isinstance(sample, str):
            return None
        sample.label = f"inputs {scale} times as large"
        return sample

    def _free(self) -> list[int]:
        """The slots that may be varied. Values that the user supplied are the only valid ones."""
        examples = self._sampler.source.examples
        names = [own.inner.name for _, own in self._sampler.plan.passed]
        return (
            [] if examples.maker else [i for i, n in enumerate(names) if n not in examples.verbatim]
        )

    def _steer(self) -> None:
        """A length short of its axis, and a setting at another value, whatever the code does."""
        sampler = self._sampler
        plan, examples, sizes = sampler.plan, sampler.source.examples, sampler.base
        staying = [own.inner.name for own in plan.inputs if own.slot is not None]
        for name in (name for name in examples.steering if name in staying):
            sample = sampler.first_taken(sizes, [contrary_inputs(plan, examples, sizes, name)])
            if isinstance(sample, Sample):
                sample.label = f"other values of {quoted(name)}"
                sample.advice = (
                    "if it never gets those, say so with `constant`, `bind_scalar_to_dim_size` "
                    "or `make_inputs`"
                )

    def _reads(self, seen: Observation) -> dict[Site, Any]:
        varying = set(seen.varying)
        return {s: v for s, v in seen.reads.items() if s in varying or s.where in self._symbolic}

    def _open(self) -> Iterator[tuple[Site, bool]]:
        """The reads that may lead where no sample has been, and whether each is a test."""
        visits: dict[Site, list[tuple[Any, Sample]]] = {}
        for sample in self._sampler.allowed():
            for site, value in self._reads(sample.seen).items():
                visits.setdefault(site, []).append((value, sample))
        for site, own in visits.items():
            value, sample = own[0]
            if isinstance(value, bool):
                if all(each == value for each, _ in own) and not self._is_idle(
                    sample, site, not value
                ):
                    yield site, True
            elif not isinstance(value, int | float) or not self._is_followed(site, own):
                yield site, False

    def _forced(
        self, sample: Sample, site: Site, value: Any
    ) -> Observation | Literal["raises"] | None:
        if time.process_time() > self._deadline:
            return None
        try:
            return self._sampler.source.observe(sample.inputs, {site: value})
        except Raised:
            return "raises"
        except CannotCompare:
            raise
        except Exception:  # an op failed on values that do not fit that way
            return None

    def _is_idle(self, sample: Sample, site: Site, value: Any) -> bool:
        """Whether the model, given this other value, only raises or computes the same."""
        if (site, value) not in self._harmless:
            other = self._forced(sample, site, value)
            self._harmless[site, value] = other == "raises" or (
                isinstance(other, Observation)
                and _differing_ops(other, sample.seen) <= _SMOOTH
                and other.reads.keys() <= sample.seen.reads.keys()
                and agree(other.outputs, self._sampler.outputs_of(sample))
            )
        return self._harmless[site, value]

    def _is_followed(self, site: Site, visits: list[tuple[Any, Sample]]) -> bool:
        """A number is harmless if nothing depends on it, or if samples would show it frozen."""
        value, sample = visits[0]
        extremes = [type(value)(n) for n in (0, -abs(value) - 1, value // 2, 2 * value + 1, 1e4)]
        extremes += [1e30] if isinstance(value, float) else []
        nearby = sample.seen.compared.get(site, ())[:_MOST_COMPARED]
        extremes += dict.fromkeys(
            type(value)(n + d) for n in nearby for d in (0, 0.5, 1, -1) if isfinite(n)
        )
        if all(self._is_idle(sample, site, each) for each in extremes):
            return True
        ways = {tuple(each.seen.ops) for _, each in visits}
        others = (self._forced(sample, site, each) for each in extremes)
        if any(isinstance(each, Observation) and tuple(each.ops) not in ways for each in others):
            return False
        second = next((each for each, _ in visits if each != value), None)
        return second is not None and not self._is_idle(sample, site, second)

    def _search(self) -> None:
        sampler = self._sampler
        plan, free = sampler.plan, self._free()
        names, samples = [tensor.name for tensor in plan.final.inputs], list(sampler.allowed())
        ways = Counter({self._way(sample.seen): _SAMPLES_OF_A_WAY for sample in samples})
        # The first sample, and the first for each read that it does not have.
        firsts = {site: each for each in samples[::-1] for site in self._reads(each.seen)}
        for start in {id(each): each for each in (samples[0], *firsts.values())}.values():
            numbers = [
                *(n for own in start.seen.compared.values() for n in own),
                *start.seen.numbers,
            ]
            for label, boundary in variations(names, start.boundary, free, numbers):
                if time.process_time() > self._deadline:
                    return
                sample = sampler.run(start.sizes, boundary, at_model(plan, boundary, start.sizes))
                if (
                    isinstance(sample, Sample)
                    and ways[way := self._way(sample.seen)] < _SAMPLES_OF_A_WAY
                ):
                    ways[way] += 1
                    sample.label, sample.advice = label, self._advice(sample, start)
                    sampler.keep(sample)

    def _way(self, seen: Observation) -> tuple[object, ...]:
        tests = tuple(item for item in self._reads(seen).items() if isinstance(item[1], bool))
        return tests, tuple(seen.ops), tuple(seen.numbers)

    def _advice(self, sample: Sample, start: Sample) -> str:
        reads, before = self._reads(sample.seen), start.seen.reads
        changed = (site for site, value in reads.items() if str(before.get(site)) != str(value))
        place = next((site.where for site in changed), "the model")
        return f"{place} takes another way there, which the export does not have: {_ADVICE}"


def _is_signal(array: Array) -> bool:
    """Floats, but for a mask, which has two values."""
    return is_float(array) and np.unique(array).size > min(2, array.size - 1)


def _differing_ops(first: Observation, second: Observation) -> set[str]:
    a, b = Counter(first.ops), Counter(second.ops)
    differing = set((a - b) + (b - a))
    return differing if differing or first.numbers == second.numbers else {"other numbers"}


def _doubt(where: str, is_test: bool) -> Doubt:
    if is_test:
        message = f"no input was found that takes the other way of this branch on values; {_ADVICE}"
        return Doubt(code="value-branch", message=message, where=where)
    message = "a tensor's values pass into Python here, where an export cannot follow them"
    return Doubt(code="value-read", message=f"{message}; keep them in tensors", where=where)
