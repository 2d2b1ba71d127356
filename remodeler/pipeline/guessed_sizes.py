"""Narrows the lengths that a provider only guessed to be dynamic, until the export verifies."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import groupby, product
from typing import TYPE_CHECKING, TypeVar

from remodeler.dims import Sizes, name_of
from remodeler.dims.conditions import holds
from remodeler.dims.search import first_passing
from remodeler.model.errors import RemodelerError
from remodeler.model.frozen import FrozenDict
from remodeler.model.plan import SubnetPlan
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import listing, quoted
from remodeler.patches import held_warnings
from remodeler.providers.assumptions import Guard, Guess, Path, Untraceable, changes
from remodeler.schema.writer import under_variant
from remodeler.search.printer import registry_lines
from remodeler.verification.cover import Uncovered
from remodeler.verification.equal_symbols import with_symbols_pinned

if TYPE_CHECKING:
    from remodeler.verification.subjects import Source

_Result = TypeVar("_Result")
_Ranges = dict[str, SymbolRange]  # by FINAL symbol

FEW_PATHS = 6  # for a contract that can still be narrowed
_PROBES, _FAR, _LONGEST_PERIOD = 8, 2**16, 64

_log = logging.getLogger(__name__)


def widest_export(
    source: Source, plan: SubnetPlan, export: Callable[[SubnetPlan, bool], _Result]
) -> _Result:
    """`export` takes a plan, and whether to raise `Uncovered` in place of a doubt about sizes."""
    if not (guesses := _open_guesses(source, plan)):
        return export(plan, False)
    failures: list[RemodelerError] = []
    for ranges, is_strict in _attempts(source, plan, guesses, failures):
        try:
            with held_warnings():
                if ranges:
                    _log.warning("%s", _told(plan, ranges, failures[0]))
                return export(_narrowed(plan, ranges), is_strict)
        except RemodelerError as error:
            _log.info("%s", error)
            failures.append(error)
    raise next(each for each in failures if not isinstance(each, Uncovered))


def _open_guesses(source: Source, plan: SubnetPlan) -> dict[str, Guess]:
    """By RAW symbol, those whose sizes the registry leaves as they are."""
    listed = {name for row in plan.final.enumerated_sizes for name in row}
    guesses: Mapping[str, Guess] = getattr(source, "guesses", {})
    return {
        raw: guess
        for raw, guess in guesses.items()
        if (name := name_of(plan.sizes[raw])) and name not in listed
        if plan.final.symbols.get(name) == plan.raw.symbols.get(raw)
    }


def _attempts(
    source: Source, plan: SubnetPlan, guesses: Mapping[str, Guess], failures: list[RemodelerError]
) -> Iterator[tuple[_Ranges, bool]]:
    """The widest first. A doubt is better than one size that callers have no reason to have."""
    pins = {str(plan.sizes[raw]): SymbolRange(values=(g.last,)) for raw, g in guesses.items()}
    is_processors = all(guess.is_processors for guess in guesses.values())
    path = _usual_path(source, guesses) if is_processors else None
    cases = _tests_of_remainders(path, _usual_sizes(source, guesses), guesses) if path else []
    if 2 ** len(cases) > FEW_PATHS:
        failures.append(Uncovered(f"the model pads by cases, at {cases[0].where}"))
    else:
        yield {}, True
    path = path or _usual_path(source, guesses)
    if path and (ranges := _ranges_of(path, source, plan, guesses)):
        yield ranges, True
    if is_processors:
        yield pins, True
    if isinstance(failures[0], Uncovered):
        yield {}, False
    if not is_processors or any(isinstance(each, Uncovered) for each in failures[1:]):
        yield pins, False


def _usual_sizes(source: Source, guesses: Mapping[str, Guess]) -> Sizes:
    return {**source.examples.sizes, **{raw: guess.usual for raw, guess in guesses.items()}}


def _usual_path(source: Source, guesses: Mapping[str, Guess]) -> Path | None:
    usual = _usual_sizes(source, guesses)
    with suppress(Untraceable):
        path = next((each for each in source.known_paths if each.serves(usual)), None)
        path = path or source.path_at(usual, source.observe(source.examples.arrays).reads)
        return path if path.refusal is None else None
    return None


def _tests_of_remainders(path: Path, usual: Sizes, names: Iterable[str]) -> list[Guard]:
    """Those that fail and hold again as a length grows. Each doubles the paths of the model."""
    asked = {guard.condition: guard for guard in path.guards if guard.effect_at is changes}
    tests: dict[object, Guard] = {}
    for (condition, guard), name in product(asked.items(), names):
        sizes = range(usual[name], usual[name] + _LONGEST_PERIOD + 1)
        answers = tuple(holds(condition, {**usual, name: size}) for size in sizes)
        if len(list(groupby(answers))) > 2:
            tests.setdefault((name, answers), guard)
    return list(tests.values())


def _ranges_of(
    path: Path, source: Source, plan: SubnetPlan, guesses: Mapping[str, Guess]
) -> _Ranges:
    """The sizes at which the model does just what it does at the usual ones."""
    found = {}
    for raw, guess in guesses.items():
        before = plan.raw.symbols.get(raw, SymbolRange())
        sizes = _served(path.serves, _usual_sizes(source, guesses), raw, guess, before)
        if sizes is None:
            return {}
        if not sizes.covers(before):
            found[str(plan.sizes[raw])] = sizes
    return found


def _served(
    serves: Callable[[Sizes], bool], usual: Sizes, name: str, guess: Guess, before: SymbolRange
) -> SymbolRange | None:
    """The least step that keeps to the path, and how far it does so."""
    size, top = guess.usual, int(min(before.greatest, _FAR))
    for step in (each for each in range(1, size + 1) if size % each == 0):

        def is_served(steps: int, step: int = step) -> bool:
            return serves({**usual, name: steps * step})

        own, low, high = size // step, -(-before.least // step), top // step
        near = [*range(own + 1, high + 1)[:_PROBES], *range(own - 1, low - 1, -1)][:_PROBES]
        if near and all(map(is_served, near)):
            least = low if is_served(low) else first_passing(is_served, low, own)
            most = before.max if is_served(high) else step * first_passing(is_served, high, own)
            floor = before.min if guess.last < least * step else least * step
            return SymbolRange(min=floor, max=most, multiple_of=step if step > 1 else None)
    return None


def _narrowed(plan: SubnetPlan, ranges: _Ranges) -> SubnetPlan:
    if pins := {name: sizes.least for name, sizes in ranges.items() if sizes.values}:
        return with_symbols_pinned(plan, pins)
    symbols = FrozenDict({**plan.final.symbols, **ranges})
    return plan.model_copy(update={"final": plan.final.model_copy(update={"symbols": symbols})})


def _told(plan: SubnetPlan, ranges: _Ranges, failure: RemodelerError) -> str:
    after = plan.final.model_copy(update={"symbols": {**plan.final.symbols, **ranges}})
    lines = under_variant(plan.final.name, list(registry_lines(plan, after)), is_first=True)
    why = failure if isinstance(failure, Uncovered) else "no export of every size verifies"
    told = f"{quoted(plan.final.name)}: the contract is narrowed in {listing(ranges)}, since {why}"
    return "\n".join([f"{told}. To state that in the registry:", *lines])
