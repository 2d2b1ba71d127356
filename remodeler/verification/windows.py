"""A cache that slides must give the model's own results after it has dropped its oldest entries.

Feeding the states back cannot show that, since the source then slides too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from remodeler.appliers.arrays import at_boundary, at_model, expected_outputs, raw_sizes
from remodeler.appliers.examples import Array
from remodeler.contracts.contract import sizes_text
from remodeler.dims import Sizes, symbols_of
from remodeler.dims.conditions import Comparison
from remodeler.model.errors import VerificationError, cause_of
from remodeler.model.plan import SubnetPlan
from remodeler.model.source import POSITION_IDS
from remodeler.model.spelling import quoted
from remodeler.model.steps import Slice
from remodeler.schema.state_pairs import state_pairs
from remodeler.verification.comparison import compare, is_float
from remodeler.verification.sampler import Sample, Sampler

_MASK = "attention_mask"
_CALLS = 3  # one that fills the window, one that drops from it, and one that gets what that gave


@runtime_checkable
class Decoder(Protocol):
    """A source that can also call its model as the model's own library does."""

    def own_step(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Both are by RAW name. The inputs always hold a mask and positions."""


class Window(NamedTuple):
    """A cache that the plan slices. The tensors are by their RAW position."""

    input: int
    output: int
    axis: int
    kept: Slice


def windows_of(plan: SubnetPlan) -> Iterator[Window]:
    raw, names = plan.raw, plan.final.model_names or {}
    stated = {names[input]: names[output] for input, output in plan.final.states.items()}
    sliced = {
        own.inner.name: (i, steps)
        for i, own in plan.kept
        if (steps := [step for step in own.steps if isinstance(step, Slice)])
    }
    pairs = state_pairs(raw) | stated if sliced else {}
    for i, own in plan.passed:
        output, steps = sliced.get(pairs.get(own.inner.name, ""), (0, []))
        before, after = own.inner.shape, plan.outputs[output].inner.shape
        for step in steps:
            if len(before) != len(after) or (had := before[step.axis]) is None:
                continue
            whole = after[step.axis]
            # A caller that takes only the new entries appends them to a cache that grows.
            is_appended = whole is not None and step.size == whole - had and step.size != had
            if whole != had and (own.inner.name in stated or not is_appended):
                yield Window(i, output, step.axis, step)


def require_sound_windows(sampler: Sampler, windows: list[Window], tolerance: float) -> None:
    """Refuses a window that takes in nothing new, or that the source counts positions from.

    A first layer's new entries do not depend on what the cache holds. If they depend on how many
    places it has, or on how many are masked, then those give the position.
    """
    plan, source = sampler.plan, sampler.source
    sizes = next(sampler.allowed()).sizes
    usual = source.examples.resized(raw_sizes(plan, sizes))
    usual = at_model(plan, at_boundary(plan, usual, sizes=sizes), sizes)
    caches = {window.input for window in windows}
    refilled = [_refilled(array) if i in caches else array for i, array in enumerate(usual)]

    def new_entries(inputs: list[Array], outputs: list[Array]) -> list[tuple[Window, Array]]:
        parts = []
        for window in windows:
            had = inputs[window.input].shape[window.axis]
            new = np.split(outputs[window.output], [had], window.axis)[1]
            parts += [(window, part) for part in (new if window.axis else [new])]  # stacked layers
        return parts

    try:
        results = source.run(refilled)
        known = [new_entries(usual, source.run(usual)), new_entries(refilled, results)]
    except Exception:  # a model need not take these inputs
        return
    given = dict(
        zip(
            (i for i, _ in plan.kept), expected_outputs(plan, results, sizes, refilled), strict=True
        )
    )
    for window in windows:
        before, after = refilled[window.input], given[window.output]
        if before.size > 1 and np.array_equal(np.sort(before, None), np.sort(after, None)):
            raise VerificationError(
                f"the `select` of {quoted(plan.raw.outputs[window.output].name)} drops every new "
                "entry, so the cache never changes; keep its other end"
            )
    for cause, other in _other_counts(plan, usual, windows[0]):
        try:
            runs = [new_entries(other, source.run(other)), *known]
        except Exception:
            continue
        for (window, moved), (_, entries), (_, again) in zip(*runs, strict=False):
            is_first = np.array_equal(entries, again) and np.unique(entries).size > 1
            if is_first and moved.shape == entries.shape and _differ(moved, entries, tolerance):
                raise VerificationError(
                    f"the cache {quoted(plan.raw.inputs[window.input].name)} slides, but the model "
                    f"counts positions from {cause}, so its results are wrong once the window is "
                    "full; give the model its positions as an input, such as "
                    f"{quoted(POSITION_IDS)}, or let the cache grow"
                )


def _other_counts(
    plan: SubnetPlan, usual: list[Array], window: Window
) -> Iterator[tuple[str, list[Array]]]:
    """The same call after one token more, and after one masked token."""
    length = symbols_of(plan.raw.inputs[window.input].shape[window.axis])
    had = usual[window.input].shape[window.axis]
    if length and had:
        for change in (-1, 1):
            other = list(usual)
            for i, (tensor, own) in enumerate(zip(plan.raw.inputs, plan.inputs, strict=True)):
                for axis, dim in enumerate(tensor.shape):
                    if symbols_of(dim) & length:
                        places = np.arange(-change, other[i].shape[axis]).clip(0)
                        other[i] = other[i].take(places, axis)
                if own.fill and own.fill.size in [plan.sizes[name] for name in length]:
                    other[i] = np.asarray(other[i] + change)
            yield "its length", other
    for i, (tensor, array) in enumerate(zip(plan.raw.inputs, usual, strict=True)):
        if "mask" in tensor.name.lower() and array.ndim and array.shape[-1] > had > 0:
            masked = array.copy()
            masked[..., 0] = array[..., 0] == 0
            yield quoted(tensor.name), [*usual[:i], masked, *usual[i + 1 :]]


def _refilled(array: Array) -> Array:
    if not is_float(array):
        return np.asarray(array == 0, array.dtype)
    return np.random.default_rng(0).standard_normal(array.shape).astype(array.dtype)


def _differ(got: Array, due: Array, tolerance: float) -> bool:
    return bool(compare(got, due, tolerance).fault)


class Overflow:
    """Calls that fill a decoder's window and go past it, beside the model's own.

    The model keeps its whole cache, and gets a mask that hides what the window has dropped.
    """

    def __init__(self, sampler: Sampler, decoder: Decoder, windows: list[Window]) -> None:
        self._sampler, self._decoder, self._windows = sampler, decoder, windows
        self._plan = sampler.plan
        self._inputs = [tensor.name for tensor in self._plan.raw.inputs]
        self._outputs = [tensor.name for tensor in self._plan.raw.outputs]

    def first_sizes(self) -> Sizes | None:
        """Those of a call that drops an entry, if the contract has one."""
        window = self._windows[0]
        whole = self._plan.outputs[window.output].inner.shape[window.axis]
        if whole is None or window.kept.size is None:
            return None
        dropped = whole - window.kept.size
        if isinstance(dropped, int):
            return next(self._sampler.allowed()).sizes if dropped else None
        return self._sampler.served_near({}, Comparison(dropped - 1))

    def run(
        self,
        sizes: Sizes,
        sizes_for: Callable[[Mapping[int, Array]], Sizes | None],
        hold: Callable[[Sample], None],
        tolerance: float,
    ) -> int:
        """Returns the number of calls. `sizes_for` takes states by their slots at the boundary."""
        plan, examples = self._plan, self._sampler.source.examples
        states: dict[int, Array] = {}
        whole: dict[str, Array] = {}
        most = plan.raw.symbols["SEQ"].greatest if "SEQ" in plan.raw.symbols else np.inf
        seen = np.ones((1, 0), np.int64)  # a place for each entry of the whole cache; 0 for padding
        for call in range(_CALLS):
            drawn = next(examples.candidates(raw_sizes(plan, sizes), call))
            given = dict(zip(self._inputs, drawn, strict=True))
            rows, new = given["input_ids"].shape
            past = drawn[self._windows[0].input].shape[self._windows[0].axis]
            if not call:
                seen = np.ones((rows, past), np.int64)
                if _MASK in (own.inner.name for _, own in plan.passed):
                    seen[:, : min(new, past // 2)] = 0
            positions = seen.sum(1, keepdims=True) + np.arange(new)
            seen = np.pad(seen, [(0, 0), (0, new)], constant_values=1)
            may_end = seen.shape[1] > most  # a model with a table of positions goes no further
            given |= {_MASK: seen[:, -past - new :], POSITION_IDS: positions}
            boundary = at_boundary(plan, [given[name] for name in self._inputs], sizes=sizes)
            boundary = [states.get(slot, array) for slot, array in enumerate(boundary)]
            sample = self._sampler.run(sizes, boundary, at_model(plan, boundary, sizes))
            if isinstance(sample, str):
                if may_end:
                    return call
                raise VerificationError(f"past a full window, the source fails: {sample}")
            sample.label = "a cache whose window is full"
            hold(sample)
            sliding = seen * (np.arange(seen.shape[1]) >= seen.shape[1] - past - new)
            inputs = dict(zip(self._inputs, sample.inputs, strict=True))
            try:
                own = self._decoder.own_step(
                    inputs | whole | {_MASK: sliding, POSITION_IDS: positions}
                )
            except Exception as error:
                if may_end:
                    return call
                told = f"the model fails under a sliding mask: {cause_of(error)}"
                raise VerificationError(told) from error
            self._require_same_logits(sample, own, tolerance)
            whole = {input: own[output] for input, output in state_pairs(plan.raw).items()}
            states = self._next_states(sample)
            if (fitting := sizes_for(states)) is None:
                return call + 1
            sizes = fitting
        return _CALLS

    def _require_same_logits(self, sample: Sample, own: dict[str, Array], tolerance: float) -> None:
        got = dict(zip(self._outputs, sample.seen.outputs, strict=True))
        if fault := compare(got["logits"], own["logits"], tolerance).fault:
            raise VerificationError(
                f"once the window is full, at {sizes_text(sample.sizes)}, the results are not the "
                f"model's own under a sliding mask: `logits` {fault}; every cache must keep its "
                "newest entries, and the model must take its positions as an input"
            )

    def _next_states(self, sample: Sample) -> dict[int, Array]:
        plan, states = self._plan, {}
        due = expected_outputs(plan, sample.seen.outputs, sample.sizes, sample.inputs)
        outputs = {own.inner.name: array for (_, own), array in zip(plan.kept, due, strict=True)}
        pairs = state_pairs(plan.raw)
        for slot, (_, own) in enumerate(plan.passed):
            with suppress(KeyError):
                states[slot] = outputs[pairs[own.inner.name]].astype(sample.boundary[slot].dtype)
        return states
