"""Holding an artifact to its source model, for any back end.

The source runs unwrapped. The plan is applied to its inputs and outputs here, on arrays, so that
a fault in a wrapper or in a graph edit cannot hide on both sides of the comparison.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable

import numpy as np

from remodeler.appliers.arrays import (
    contrary_inputs,
    expected_outputs,
    final_sizes,
    made_up_settings,
    trial_inputs,
)
from remodeler.appliers.examples import Array
from remodeler.contracts.contract import Contract, sizes_text
from remodeler.contracts.trials import Refusal, Trials
from remodeler.dims import Sizes, evaluate
from remodeler.model.dtypes import is_container
from remodeler.model.errors import CannotCompare, ContractError, VerificationError, cause_of
from remodeler.model.naming import is_batch_name
from remodeler.model.plan import SubnetPlan, TensorPlan
from remodeler.model.report import Verification
from remodeler.model.signature import TensorSignature, shape_text
from remodeler.model.spelling import listing, quoted
from remodeler.verification.comparison import compare, is_float, is_near_zero, tolerance_for
from remodeler.verification.containers import container_fault
from remodeler.verification.subjects import Artifact, Runtime, Source

_TOLD_REFUSALS = 2  # with their cause; more mostly repeat it

_log = logging.getLogger(__name__)


def tracing_sizes(plan: SubnetPlan, source: Source) -> Sizes:
    """The default sizes, from 2 up, or the nearest at which the source runs."""
    comparison = _Comparison(plan, source, None, None)
    trials = comparison.trials
    return trials.start(floor=2) or comparison.start()


def verify_artifact(
    plan: SubnetPlan, source: Source, tolerance: float | None, artifact: Artifact
) -> Verification:
    """Raises `VerificationError` unless the artifact matches wherever the source could be run."""
    comparison = _Comparison(plan, source, artifact.load(), tolerance, artifact.precision)
    trials = comparison.trials
    start = comparison.start()
    trials.explore([final_sizes(plan, sizes) for sizes in source.suspects])
    comparison.steer(start)
    if stuck := trials.stuck():
        refusal = next(
            (r for r in trials.refused if r.sizes[stuck[0]] != trials.accepted[0][stuck[0]]), None
        )
        why = (
            f"the source refuses {sizes_text(refusal.sizes)} ({refusal.cause})"
            if refusal
            else "no other size is allowed"
        )
        raise VerificationError(
            f"{listing(stuck)} could be compared at one size only, since {why}; pin it with "
            "`eval_symbols`, state its sizes in `symbols`, or supply valid inputs"
        )
    notes = trials.notes()
    notes += _refusal_notes([r for r in trials.refused if trials.completed(r.sizes) == r.sizes])
    notes += [
        f"{sizes_text(sizes)} is too large to run, and was not compared"
        for sizes in trials.too_large
    ]
    if comparison.random:
        names = listing(sorted(comparison.random))
        notes.append(
            f"the source is random from run to run, so the values of {names} were not compared"
        )
    if faint := [name for name, is_faint in comparison.faint.items() if is_faint]:
        notes.append(
            f"the source gave nearly 0 for {listing(faint)} in every trial, so zeros would have "
            "passed too; try real inputs and trained weights"
        )
    notes += made_up_settings(plan, source.examples)
    notes += artifact.verify_more()
    return Verification(
        sizes=tuple(trials.accepted),
        largest_error=comparison.largest_error,
        notes=tuple(notes),
        stand_in=artifact.stand_in,
        doubts=tuple(artifact.doubts),
        runtime=artifact.runtime,
    )


def _refusal_notes(refused: list[Refusal]) -> list[str]:
    """Batch symbols that must be equal make most trials fail, and one note says so."""

    def batches(sizes: Sizes) -> Sizes:
        return {name: size for name, size in sizes.items() if is_batch_name(name)}

    uneven = [each for each in refused if len(set(batches(each.sizes).values())) > 1]
    others = [each for each in refused if each not in uneven]
    notes = [
        f"the source itself refuses {sizes_text(each.sizes)} ({each.cause})"
        for each in others[:_TOLD_REFUSALS]
    ]
    if rest := others[_TOLD_REFUSALS:]:
        notes.append(
            f"it also refuses {'; '.join(sizes_text(each.sizes) for each in rest)}. "
            "`remodeler probe` finds the sizes that it takes"
        )
    if uneven:
        notes.append(
            f"the source itself refuses {len(uneven)} of the trials with unequal batches, such as "
            f"{sizes_text(batches(uneven[0].sizes))} ({uneven[0].cause}); "
            "`renamed_symbols` can make them one symbol"
        )
    return notes


class _Comparison:
    def __init__(
        self,
        plan: SubnetPlan,
        source: Source,
        runtime: Runtime | None,
        tolerance: float | None,
        precision: str | None = None,
    ) -> None:
        self.plan, self.source, self.runtime, self.tolerance = plan, source, runtime, tolerance
        example = final_sizes(plan, source.examples.sizes)
        self.trials = Trials(Contract(plan.final), example, self.attempt)
        self.dtypes = [*(t.dtype for t in plan.raw.inputs), *filter(None, [precision])]
        self.largest_error = 0.0
        self.random: set[str] = set()
        self.faint: dict[str, bool] = {}  # by output: whether it was never more than nearly 0

    def start(self) -> Sizes:
        sizes = self.trials.start()
        if sizes is None:
            refused, cause = self.trials.refused[0]
            raise VerificationError(
                f"under this registry the source itself does not run, at {sizes_text(refused)} "
                f"({cause}); check the pins and collapses, or supply valid inputs"
            )
        return sizes

    def attempt(self, sizes: Sizes) -> str | None:
        return self.compare(trial_inputs(self.plan, self.source.examples, sizes), sizes)

    def steer(self, sizes: Sizes) -> None:
        """Compare on the other path that a length or a setting may choose."""
        examples = self.source.examples
        staying = [own.inner.name for own in self.plan.inputs if own.slot is not None]
        for name in (name for name in examples.steering if name in staying):
            try:
                self.compare([contrary_inputs(self.plan, examples, sizes, name)], sizes)
            except VerificationError as error:
                raise VerificationError(
                    f"with other values of {quoted(name)}, {error}; if it never gets those, "
                    "say so with `constant`, `bind_scalar_to_dim_size` or `make_inputs`"
                ) from error

    def compare(
        self, choices: Iterable[tuple[list[Array], list[Array]]], sizes: Sizes
    ) -> str | None:
        """On the first inputs that the source takes. Returns why it takes none, if so."""
        cause, with_nan = None, None
        for boundary, inputs in choices:
            try:
                expected = self.source.run(inputs)
            except CannotCompare:
                raise
            except Exception as error:
                cause = cause_of(error)
                continue
            if len(expected) != len(self.plan.outputs):
                raise VerificationError(
                    f"at {sizes_text(sizes)} the source has {len(expected)} outputs, "
                    f"and its signature {len(self.plan.outputs)}"
                )
            nans = [
                (own, np.isnan(expected[i])) for i, own in self.plan.kept if is_float(expected[i])
            ]
            if void := next((own for own, nan in nans if nan.size and nan.all()), None):
                cause = f"its output {quoted(void.inner.name)} is all NaN"
            elif any(nan.any() for _, nan in nans):
                with_nan = boundary, inputs, expected  # other values may give a cleaner answer
            else:
                self.hold(boundary, inputs, expected, sizes)
                return None
        if with_nan is None:
            return cause
        self.hold(*with_nan, sizes)
        return None

    def hold(
        self, boundary: list[Array], inputs: list[Array], expected: list[Array], sizes: Sizes
    ) -> None:
        if self.runtime is None:
            return
        _log.debug("verifying %s at %s", quoted(self.plan.final.name), sizes_text(sizes))
        try:
            outputs = self.runtime(boundary)
        except Exception as error:
            names = listing([tensor.name for tensor in self.plan.final.outputs])
            raise VerificationError(
                f"at {sizes_text(sizes)} the source gives {names}, "
                f"but the artifact fails: {cause_of(error)}"
            ) from error
        try:
            due = expected_outputs(self.plan, expected, sizes)
        except ContractError as error:
            raise VerificationError(f"at {sizes_text(sizes)}, {error}") from None
        for (i, own), outer, got, wanted in zip(
            self.plan.kept, self.plan.final.outputs, outputs, due, strict=True
        ):
            if is_container(outer.dtype):
                if fault := container_fault(got.item(), wanted.item(), self.tolerance):
                    raise VerificationError(f"at {sizes_text(sizes)}, {quoted(outer.name)} {fault}")
                continue
            fault = _layout_fault(own, outer, got, expected[i], sizes)
            mismatch = None if fault else self.mismatch(own, outer.name, got, wanted)
            if mismatch and not self.is_random(i, outer, got, inputs, expected[i]):
                fault = mismatch
            if fault:
                raise VerificationError(
                    f"at {sizes_text(sizes)}, output {quoted(outer.name)} {fault}"
                )

    def mismatch(self, own: TensorPlan, name: str, got: Array, expected: Array) -> str | None:
        if got.shape != expected.shape:
            return (
                f"has shape {shape_text(got.shape)}, and the source's {shape_text(expected.shape)}"
            )
        dtypes = [got.dtype.name, expected.dtype.name, *self.dtypes]
        tolerance = self.tolerance or tolerance_for(dtypes)
        if expected.size and self.faint.get(name, True):
            self.faint[name] = is_near_zero(expected, tolerance)
        largest, fault = compare(got, expected, tolerance)
        if fault is None:
            self.largest_error = max(self.largest_error, largest)
        return fault

    def is_random(
        self, i: int, outer: TensorSignature, got: Array, inputs: list[Array], first: Array
    ) -> bool:
        """Whether the source disagrees with itself in the very way that the artifact does."""
        for _ in range(4):
            again = self.source.run(inputs)[i]
            tolerance = self.tolerance or tolerance_for([first.dtype.name])
            varies = (
                got.size == first.size
                and again.shape == first.shape
                and compare(again, first, tolerance).fault
            )
            if again.shape != first.shape or varies:
                self.random.add(outer.name)
                return True
        return outer.name in self.random and (got.size == first.size or None in outer.shape)


def _layout_fault(
    own: TensorPlan, outer: TensorSignature, got: Array, expected: Array, sizes: Sizes
) -> str | None:
    """What is wrong with an output by the contract alone."""
    if expected.ndim != len(own.inner.shape):
        shapes = shape_text(expected.shape), shape_text(own.inner.shape)
        return f"has shape {shapes[0]} in the source, where its signature has {shapes[1]}"
    if got.dtype.name != outer.dtype:
        return f"is {got.dtype.name}, but the contract has {outer.dtype}"
    due = [None if dim is None else evaluate(dim, sizes) for dim in outer.shape]
    if got.ndim != len(due) or any(
        d not in (None, size) for d, size in zip(due, got.shape, strict=True)
    ):
        contract = f"the contract's {shape_text(outer.shape)} is {shape_text(due)}"
        return f"has shape {shape_text(got.shape)}, but {contract}"
    return None
