"""Compares source and artifact over several calls, each feeding back its own states."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from remodeler.appliers.arrays import at_model, cast, expected_outputs, first_states, trial_inputs
from remodeler.appliers.examples import Array
from remodeler.contracts.contract import sizes_text
from remodeler.dims import Dim, Sizes
from remodeler.dims.conditions import Comparison, all_of
from remodeler.model.errors import VerificationError, cause_of
from remodeler.model.report import Doubt
from remodeler.model.signature import shape_text
from remodeler.model.spelling import counted, listing, quoted
from remodeler.search.runs import SPARE
from remodeler.verification.comparison import compare, tolerance_for
from remodeler.verification.sampler import Sample, Sampler
from remodeler.verification.subjects import Runtime
from remodeler.verification.windows import (
    Decoder,
    Overflow,
    require_sound_windows,
    windows_of,
)

_CALLS = 4, 12  # for an expensive run, and for a cheap one


class Both(NamedTuple):
    source: Array
    artifact: Array


# What the last call of each variant gave, by the outputs' names in the model.
Relay: TypeAlias = dict[str, dict[str, Both]]
_States: TypeAlias = dict[int, Both]  # by the input's slot


class StateFeedback:
    """`hold` raises unless the artifact gives the source's outputs for a sample."""

    def __init__(
        self,
        sampler: Sampler,
        runtime: Runtime,
        hold: Callable[[Sample], None],
        tolerance: float | None,
        precision: str | None,
    ) -> None:
        self._sampler, self._runtime, self._hold = sampler, runtime, hold
        self._plan, self._final = sampler.plan, sampler.plan.final
        dtypes = (
            t.dtype for t in (*self._plan.raw.inputs, *self._final.inputs, *self._final.outputs)
        )
        self._tolerance = tolerance or tolerance_for([*dtypes, *filter(None, [precision])])
        names = self._final.model_names or {}
        self._givers = {
            slot: names[self._final.states[tensor.name]]
            for slot, tensor in enumerate(self._final.inputs)
            if tensor.name in self._final.states
        }
        self._windows = list(windows_of(self._plan))
        self.notes: list[str] = []
        self.doubts: list[Doubt] = []

    def roll(self, relay: Relay) -> None:
        sampler, name = self._sampler, self._final.name
        relay.pop(name, None)  # that of a route which failed later
        first = next(sampler.allowed())
        if self._windows:
            self._slide()
        if not self._givers:  # a later variant may take its outputs as states
            if name != self._plan.raw.name:
                relay[name] = self._paired(first, self._runtime(first.boundary))
            return
        states, origin = self._start(first, relay)
        calls, obstacle = 0, ""
        while calls < _CALLS[sampler.can_afford(first.sizes, SPARE)]:
            results = self._call(states, calls, is_fed=bool(calls or origin))
            if isinstance(results, str):
                obstacle = results
                break
            relay[name], calls = results, calls + 1
            states = {slot: results[giver] for slot, giver in self._givers.items()}
        if calls < 2:
            message = f"its states could not be fed back, since {obstacle}"
            self.doubts.append(Doubt(code="state-not-rolled", message=message))
        else:
            start = f", starting from those of {quoted(origin)}" if origin else ""
            self.notes.append(f"its states were fed back over {counted(calls, 'call')}{start}")

    def _slide(self) -> None:
        if self._passes_a_full_window():
            self.notes.append("past a full window, it matched the model under a sliding mask")
        else:
            require_sound_windows(self._sampler, self._windows, self._tolerance)

    def _passes_a_full_window(self) -> bool:
        """False where there is no model to compare with, or no such call can be made."""
        sampler = self._sampler
        decoder = getattr(sampler.source, "plain", sampler.source)  # without `add_outputs`
        if not isinstance(decoder, Decoder):
            return False
        overflow = Overflow(sampler, decoder, self._windows)
        if (sizes := overflow.first_sizes()) is None:
            return False
        if not sampler.can_afford(sizes):
            message = f"a call with a full window, at {sizes_text(sizes)}, is beyond the budget"
            self.doubts.append(Doubt(code="state-not-rolled", message=message))
            return False
        return overflow.run(sizes, self._sizes_for, self._hold, self._tolerance) > 1

    def _start(self, first: Sample, relay: Relay) -> tuple[_States, str | None]:
        """From the variant before this one; else from the model's own first values."""
        if relay:
            origin, given = next(reversed(relay.items()))
            handed = {slot: given[name] for slot, name in self._givers.items() if name in given}
            if len(handed) == len(self._givers) and self._sizes_for(_of_source(handed)) is not None:
                return handed, origin
            self.notes.append(f"the outputs of {quoted(origin)} do not fit its states")
        stored, inputs = first_states(self._plan, self._sampler.source), self._final.inputs
        own = {slot: stored.get(inputs[slot].name, first.boundary[slot]) for slot in self._givers}
        return {slot: Both(array, array) for slot, array in own.items()}, None

    def _sizes_for(self, states: Mapping[int, Array]) -> Sizes | None:
        """Those nearest to the first run's at which the inputs take these states."""
        equal: set[Dim] = set()
        for slot, array in states.items():
            tensor = self._final.inputs[slot]
            if array.dtype.name != tensor.dtype or array.ndim != len(tensor.shape):
                return None
            sizes = zip(tensor.shape, array.shape, strict=True)
            equal.update(dim - size for dim, size in sizes if dim is not None)
        if any(isinstance(gap, int) and gap for gap in equal):
            return None
        gaps = sorted((gap for gap in equal if not isinstance(gap, int)), key=str)
        return self._sampler.served_near({}, all_of(Comparison(gap, "==") for gap in gaps))

    def _call(self, states: _States, calls: int, *, is_fed: bool) -> dict[str, Both] | str:
        """Its outputs, or else why it cannot be made."""
        sampler, sizes = self._sampler, self._sizes_for(_of_source(states))
        if sizes is None:
            self._refuse_misfit(states)
            return "the contract allows no call with states of the sizes that it gave"
        if not sampler.can_afford(sizes):
            return f"a call at {sizes_text(sizes)} is beyond the budget"
        sample: Sample | str = "there are no inputs"
        for fresh in self._fresh_inputs(sizes, calls):
            sample = self._run(sizes, _with(fresh, _of_source(states)))
            if not isinstance(sample, str):
                break
        if isinstance(sample, str):
            return f"the source refuses its own at {sizes_text(sizes)} ({sample})"
        boundary = _with(sample.boundary, {slot: both.artifact for slot, both in states.items()})
        label = f"the states fed back, in call {calls + 1}" if is_fed else "the first states"
        try:
            results = self._paired(sample, self._runtime(boundary))
        except Exception as error:  # each runtime has errors of its own
            told = f"with {label}, at {sizes_text(sizes)}, the artifact fails: {cause_of(error)}"
            raise VerificationError(told) from error
        if parted := [name for name, both in results.items() if self._differ(both)]:
            # Either this call is wrong, or what earlier ones rounded has grown.
            again = self._run(sizes, boundary)
            again = sample if isinstance(again, str) else again
            again.label, again.advice = label, "the model may take another way on these states"
            self._hold(again)
            due = self._paired(again, [both.artifact for both in results.values()])
            if drifted := [name for name in parted if not self._differ(due[name])]:
                self._note_drift(drifted, calls + 1, is_random=sample.seen.noise is not None)
            return {name: Both(both.artifact, both.artifact) for name, both in results.items()}
        return results

    def _fresh_inputs(self, sizes: Sizes, calls: int) -> Iterator[list[Array]]:
        """Where a cache slides, positions count on from call to call, if the source takes that."""
        examples = self._sampler.source.examples
        names = examples.positions if self._windows and calls else ()
        slots = [slot for slot, (_, own) in enumerate(self._plan.passed) if own.inner.name in names]
        for fresh, _ in trial_inputs(self._plan, examples, sizes, calls + 1):
            if slots:
                yield _with(fresh, {s: np.asarray(fresh[s] + calls * fresh[s].size) for s in slots})
            yield fresh

    def _note_drift(self, names: list[str], calls: int, *, is_random: bool) -> None:
        if not (self.doubts or is_random):
            message = (
                f"each call is right for the states that it gets, but after {calls} calls "
                f"{listing(names)} has drifted from the source's by more than the tolerance"
            )
            self.doubts.append(Doubt(code="state-drift", message=message))

    def _run(self, sizes: Sizes, boundary: list[Array]) -> Sample | str:
        return self._sampler.run(sizes, boundary, at_model(self._plan, boundary, sizes))

    def _paired(self, sample: Sample, got: Sequence[Array]) -> dict[str, Both]:
        due = expected_outputs(
            self._plan, self._sampler.outputs_of(sample), sample.sizes, sample.inputs
        )
        return {
            own.inner.name: Both(cast(array, theirs.dtype.name), np.array(theirs))
            for (_, own), array, theirs in zip(self._plan.kept, due, got, strict=True)
        }

    def _differ(self, both: Both) -> bool:
        if both.source.dtype.kind == "O":
            return False
        is_alike = both.source.shape == both.artifact.shape
        return not is_alike or bool(compare(both.artifact, both.source, self._tolerance).fault)

    def _refuse_misfit(self, states: _States) -> None:
        """What `check` could not tell, since the lock does not know the output's size."""
        for slot, (array, _) in states.items():
            tensor = self._final.inputs[slot]
            sizes = zip(tensor.shape, array.shape, strict=False)
            if any(isinstance(dim, int) and dim != size for dim, size in sizes):
                raise VerificationError(
                    f"output {quoted(self._givers[slot])} cannot be fed back as "
                    f"{quoted(tensor.name)}: it is {shape_text(array.shape)}, and the input is "
                    f"{shape_text(tensor.shape)}"
                )


def _of_source(states: _States) -> dict[int, Array]:
    return {slot: both.source for slot, both in states.items()}


def _with(arrays: Sequence[Array], others: Mapping[int, Array]) -> list[Array]:
    return [others.get(slot, array) for slot, array in enumerate(arrays)]
