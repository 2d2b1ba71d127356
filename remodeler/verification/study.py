"""Learns all that it can from the source alone, before any artifact is written."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf

from remodeler.appliers.arrays import expected_outputs, final_sizes, made_up_settings, trial_inputs
from remodeler.appliers.examples import Array
from remodeler.contracts.contract import sizes_text
from remodeler.dims import Sizes
from remodeler.dims.conditions import symbols_in_condition
from remodeler.model.budget import Budget
from remodeler.model.errors import VerificationError
from remodeler.model.plan import SubnetPlan
from remodeler.model.report import Doubt
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import listing, quoted
from remodeler.providers.assumptions import CannotRun, OnMetaDevice
from remodeler.schema.writer import under_variant
from remodeler.search.goals import Goals, larger_sizes, usual_sizes
from remodeler.search.printer import registry_lines
from remodeler.search.runs import SPARE, Need
from remodeler.verification.casts import hold_casts
from remodeler.verification.comparison import COLUMN_VALUES
from remodeler.verification.cover import Cover, Uncovered
from remodeler.verification.measured.data import Data
from remodeler.verification.narrowing import Narrowing
from remodeler.verification.noise import python_draws
from remodeler.verification.sampler import Sampler
from remodeler.verification.signals import find_signals
from remodeler.verification.state import refuse_state
from remodeler.verification.subjects import Source
from remodeler.verification.values import Values

_log = logging.getLogger(__name__)


@dataclass
class Study:
    """`plan` is the one to export: its contract promises only what the source serves."""

    sampler: Sampler
    tolerance: float | None = None
    doubts: list[Doubt] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unstated: list[Need] = field(default_factory=list)  # of the source, and not in the contract
    accepted: Collection[str] = ()  # the codes of the objections that do not fail it
    is_foreign: bool = False  # the artifact is someone else's
    silent: list[int] = field(default_factory=list)  # the slots of outputs that no input moves
    data: Data | None = None

    @property
    def plan(self) -> SubnetPlan:
        return self.sampler.plan

    def samples(self) -> Iterator[tuple[Sizes, list[Array], list[Array]]]:
        """Sizes, the boundary's inputs, and the expected outputs before their cast."""
        for sample in self.sampler.allowed():
            results = self.sampler.outputs_of(sample)
            yield (
                sample.sizes,
                sample.boundary,
                expected_outputs(self.plan, results, sample.sizes, sample.inputs),
            )


def examine(
    plan: SubnetPlan,
    source: Source,
    budget: Budget,
    tolerance: float | None = None,
    *,
    accepted: Collection[str] = (),
    is_foreign: bool = False,
) -> Study:
    """Raises `VerificationError` for what no export of this source could get right.

    A foreign artifact was not made from these traces, so it may have thresholds that they lack.
    """
    _log.info("examining what an export of %s assumes", quoted(plan.final.name))
    try:
        values, study = _settle_contract(plan, source, budget, is_foreign)
    except CannotRun as error:
        if error.is_invalid:
            raise VerificationError(f"{error}; the file is invalid, so no runtime would") from None
        study = narrow(plan, source, budget)
        message = f"{error}, so nothing was compared"
        study.doubts.append(Doubt(code="source-not-run", message=message))
        return study
    study.tolerance, study.accepted, sampler = tolerance, accepted, study.sampler
    study.is_foreign = is_foreign
    _add_variety(sampler)
    refuse_state(sampler)
    study.doubts += [*values.settle(), *python_draws(sampler)]
    if is_foreign:
        values.meet_clips()
    study.silent = find_signals(sampler)
    study.notes += made_up_settings(plan, source.examples)
    return study


def served_plan(plan: SubnetPlan, source: Source, budget: Budget) -> SubnetPlan:
    """The plan with the contract that a verified export would have."""
    try:
        return _settle_contract(plan, source, budget)[-1].plan
    except (CannotRun, OnMetaDevice):
        return narrow(plan, source, budget).plan
    except VerificationError as error:
        _log.warning("an export of %s would fail: %s", quoted(plan.final.name), error)
        return plan


def narrow(plan: SubnetPlan, source: Source, budget: Budget) -> Study:
    """With no run: the contract, as far as the source's guards or its graph narrow it."""
    sampler = Sampler(plan, source, budget)
    if sampler.dynamic:
        narrowing = Narrowing(sampler, may_run=False)
        example = final_sizes(plan, source.examples.sizes)
        sampler.base = sampler.served_near(example) or example
        narrowing.add(Cover(sampler, may_run=False).needs())
        if kept := narrowing.equal_symbols():
            return narrow(narrowing.joined(kept), source, budget)
        _refuse_frozen(sampler, narrowing)
        narrowing.warn()
    return Study(sampler)


def _settle_contract(
    plan: SubnetPlan, source: Source, budget: Budget, is_foreign: bool = False
) -> tuple[Values, Study]:
    sampler = Sampler(plan, source, budget)
    sampler.start()
    cover, narrowing = Cover(sampler), Narrowing(sampler)
    narrowing.add(cover.needs())
    _refuse_frozen(sampler, narrowing)
    cover.require_whole()
    if not (kept := narrowing.equal_symbols()):
        # A refusal may be that of a made-up setting, and not of the sizes.
        is_guess = made_up_settings(plan, source.examples)
        goals = Goals(sampler, sampler.sums, list if is_guess else narrowing.add)
        goals.visit()
        doubts = hold_casts(sampler, narrowing)
        goals.visit(usual_sizes)
        values = Values(sampler, cover)
        if is_foreign or not cover.is_whole or values.may_depend_on_sizes():
            goals.visit(usual_sizes, larger_sizes)
        kept = narrowing.equal_symbols() if goals.needs else {}
    if kept:
        return _settle_contract(narrowing.joined(kept), source, budget, is_foreign)
    _refuse_frozen(sampler, narrowing, goals.needs)
    doubts += cover.settle(narrowing)
    narrowing.warn()
    if is_guess and goals.needs:
        need = goals.needs[0]
        message = "%s: with made-up settings, the source refuses %s (%s); %s"
        advice = "`--input` or `constant` gives it real ones"
        _log.warning(message, quoted(plan.final.name), sizes_text(need.refused), need.cause, advice)
    if budget.paths and narrowing.unstated:
        raise Uncovered(f"the model refuses {sizes_text(narrowing.unstated[0].refused)}")
    notes = list(_maxima_not_run(sampler))
    return values, Study(sampler, doubts=doubts, notes=notes, unstated=narrowing.unstated)


def _maxima_not_run(sampler: Sampler) -> Iterator[str]:
    for name in sampler.dynamic:
        top = sampler.contract.ranges[name].greatest
        seen = max(sample.sizes[name] for sample in sampler.allowed())
        if seen < top < inf and not sampler.can_afford(sampler.base | {name: int(top)}):
            yield f"{name}={top} is too large to run within `--budget`, so {name}={seen} was"


def _refuse_frozen(sampler: Sampler, narrowing: Narrowing, needs: Sequence[Need] = ()) -> None:
    """An axis that is declared dynamic, and that runs at one size only."""
    frozen = dict(narrowing.frozen)
    for need in needs:
        for name in symbols_in_condition(need.condition) & {*sampler.dynamic}:
            if len({sample.sizes[name] for sample in sampler.allowed()}) < 2:
                frozen.setdefault(name, need)
    if frozen:
        need, before = next(iter(frozen.values())), narrowing.before
        pins = {name: SymbolRange(values=(sampler.base[name],)) for name in frozen}
        pinned = before.final.model_copy(update={"symbols": {**before.final.symbols, **pins}})
        lines = under_variant(
            before.final.name, list(registry_lines(before, pinned)), is_first=True
        )
        raise VerificationError(
            f"{listing(frozen)} could be compared at one size only, since the source refuses "
            f"{sizes_text(need.refused)} ({need.cause}); pin it in the registry:\n"
            + "\n".join(lines),
            to_try=sampler.batch_edits if frozen.keys() <= sampler.batches else (),
        )


def _add_variety(sampler: Sampler) -> None:
    """Where there are few sizes to try, other values show each column's own scale."""
    plan, examples, sizes = sampler.plan, sampler.source.examples, sampler.base
    if examples.maker is None and sampler.cost(sizes).seconds < sampler.budget.seconds * SPARE / 4:
        for seed in range(len(sampler.samples), COLUMN_VALUES):
            sampler.first_taken(sizes, trial_inputs(plan, examples, sizes, seed))
