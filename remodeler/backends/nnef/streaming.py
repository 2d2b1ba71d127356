"""Checks that an archive gives the same results streamed as on whole sequences."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from remodeler.appliers.arrays import trial_inputs
from remodeler.backends.nnef.archive import unpack_with_length_input
from remodeler.backends.nnef.runtime import Tract, TractError
from remodeler.contracts.contract import Contract
from remodeler.dims import Sizes, evaluate
from remodeler.ir.graph import Array
from remodeler.model.errors import VerificationError
from remodeler.model.plan import SubnetPlan
from remodeler.model.signature import shape_text
from remodeler.model.spelling import counted, full_listing, quoted
from remodeler.targets.options import Pulse
from remodeler.verification.comparison import compare, tolerance_for
from remodeler.verification.sampler import tracing_sizes
from remodeler.verification.subjects import Source

_log = logging.getLogger(__name__)


class _Layout(NamedTuple):
    """As tract tells it, for each input or output. One that is not streamed has the axis -1."""

    input_axes: list[int]
    output_axes: list[int]
    delays: list[int]


_LONGEST_STREAM = 4096  # that is compared


class _Trial(NamedTuple):
    sizes: Sizes
    inputs: list[Array]
    outputs: list[Array]


def verify_stream(
    tract: Tract,
    path: Path,
    plan: SubnetPlan,
    source: Source,
    pulse: Pulse,
    obstacles: Sequence[str],
) -> list[str]:
    """`tract` has the archive loaded. Gives notes, or raises with what prevents pulsing."""
    _log.info("verifying %s in pulses of %s=%d", quoted(plan.final.name), *pulse)
    try:
        layout = _Layout(*tract.ask("load_pulsed", str(path), *pulse))
        return list(_Stream(tract, plan, pulse, layout).verify(path, source))
    except (TractError, VerificationError) as error:
        cause = str(error)
        if "Undetermined symbol" in cause:
            cause += " (a stream does not know its length)"
        cause += "".join(f"\n  all of {pulse.symbol} is needed by {each}" for each in obstacles)
        raise VerificationError(
            f"it cannot be streamed in pulses of {pulse.symbol}={pulse.size}: {cause}"
        ) from None


@dataclass
class _Stream:
    tract: Tract
    plan: SubnetPlan
    pulse: Pulse
    layout: _Layout

    def verify(self, path: Path, source: Source) -> Iterator[str]:
        symbol, outputs = self.pulse.symbol, self.plan.final.outputs
        axes = zip(outputs, self.layout.output_axes, strict=True)
        still = [tensor.name for tensor, axis in axes if axis < 0]
        usual = tracing_sizes(self.plan, source)
        self._refuse_bounded_outputs(usual)
        trials = list(self._trials(source, usual))
        if not any(trial.sizes[symbol] > self.pulse.size for trial in trials):
            raise VerificationError(f"no {symbol} that it runs at is longer than one pulse")
        try:
            faults = [fault for trial in trials if (fault := self._fault(trial))]
        except TractError as error:
            if not still:
                raise
            raise VerificationError(f"{_not_streamed(still)}; tract says: {error}") from None
        if faults:
            with TemporaryDirectory(dir=path.parent) as folder:
                other = unpack_with_length_input(path, Path(folder))
                self.tract.ask("load_pulsed", folder, *self.pulse, other)
            if any(self._fault(trial, is_told_length=True) for trial in trials):
                raise VerificationError(faults[0])
        lengths = ", ".join(str(trial.sizes[symbol]) for trial in trials)
        tail = f"where tract is told {symbol}" if faults else "tail included"
        yield (
            f"in pulses of {symbol}={self.pulse.size} it matches the whole sequence, "
            f"{tail}, at {symbol} = {lengths}"
        )
        for tensor, axis, delay in zip(outputs, *self.layout[1:], strict=True):
            if axis >= 0:
                late = counted(delay, "frame")
                yield f"{quoted(tensor.name)} is streamed along axis {axis}, with a delay of {late}"
        if faults:
            yield (
                f"the tail is right only once tract is told {symbol}, the stream's length, since a "
                "layer pads its end; tract's Rust API can tell it, and its Python API cannot"
            )

    def _refuse_bounded_outputs(self, usual: Sizes) -> None:
        """A stream never stops, so it would part from a crop that only long inputs reach."""
        symbol, contract = self.pulse.symbol, Contract(self.plan.final)
        top = contract.ranges[symbol].nearest(2**40)
        for tensor, axis in zip(self.plan.final.outputs, self.layout.output_axes, strict=True):
            if axis >= 0 and (dim := tensor.shape[axis]) is not None:
                lengths = (top - 1, top + 2**40)
                if len({evaluate(dim, usual | {symbol: n}) for n in lengths}) == 1:
                    raise VerificationError(
                        f"{quoted(tensor.name)} has {dim} frames, where a stream goes on"
                    )

    def _trials(self, source: Source, usual: Sizes) -> Iterator[_Trial]:
        """The shortest, whole pulses, a last pulse nearly empty or nearly full, and a long one."""
        (symbol, size), contract = self.pulse, Contract(self.plan.final)
        allowed = contract.ranges[symbol]
        whole = size * (allowed.least // size + 2)
        wishes = [0, whole, whole + 1, whole + size - 1, usual[symbol], 4 * usual[symbol] + whole]
        wishes += [int(allowed.greatest)] if allowed.greatest <= _LONGEST_STREAM else []
        for length in sorted(set(map(allowed.nearest, wishes))):
            sizes = usual | {symbol: length}
            if contract.objection(sizes):
                continue
            for boundary, inputs in trial_inputs(self.plan, source.examples, sizes):
                try:
                    source.run(inputs)
                except Exception:  # other values, or other lengths, may do
                    continue
                yield _Trial(sizes, boundary, self.tract.ask("run", boundary))
                break

    def _fault(self, trial: _Trial, is_told_length: bool = False) -> str | None:
        length = trial.sizes[self.pulse.symbol]
        told = [np.zeros((0, length), np.float32)] if is_told_length else []
        chunks = partial(self._chunks, trial)
        (first,) = self.tract.ask("stream", [[*chunks(0), *told]])
        count = -(-length // self.pulse.size)
        for part, whole, axis, delay in zip(first, trial.outputs, *self.layout[1:], strict=True):
            if axis >= 0:
                count = max(count, -(-(delay + whole.shape[axis]) // max(part.shape[axis], 1)))
        results = self.tract.ask("stream", [[*chunks(turn), *told] for turn in range(count)])
        floats = [t.dtype for t in (*self.plan.raw.inputs, *self.plan.final.outputs)]
        for slot, tensor in enumerate(self.plan.final.outputs):
            whole, parts = trial.outputs[slot], [result[slot] for result in results]
            axis, delay = self.layout.output_axes[slot], self.layout.delays[slot]
            if axis >= 0:
                frames = (slice(None),) * axis + (slice(delay, delay + whole.shape[axis]),)
                parts = [np.concatenate(parts, axis)[frames]]
            if fault := _difference(parts, whole, tolerance_for(floats)):
                subject = _not_streamed([tensor.name]) + "; it" if axis < 0 else quoted(tensor.name)
                return f"at {self.pulse.symbol}={length}, {subject} {fault}"
        return None

    def _chunks(self, trial: _Trial, turn: int) -> Iterator[Array]:
        """Each input's share of one pulse, with zeros past its end."""
        one_pulse = trial.sizes | {self.pulse.symbol: self.pulse.size}
        tensors = self.plan.final.inputs
        for tensor, array, axis in zip(tensors, trial.inputs, self.layout.input_axes, strict=True):
            if axis >= 0:
                size = evaluate(tensor.shape[axis] or 0, one_pulse)
                array = array[(slice(None),) * axis + (slice(turn * size, (turn + 1) * size),)]
                gaps = [(0, (size - n) * (i == axis)) for i, n in enumerate(array.shape)]
                array = np.pad(array, gaps)
            yield array


def _difference(parts: Sequence[Array], whole: Array, tolerance: float) -> str | None:
    for part in parts:
        if part.shape != whole.shape:
            return f"has shape {shape_text(part.shape)}, and not {shape_text(whole.shape)}"
        if fault := compare(part, whole, tolerance).fault:
            return fault.replace("the source's", "the whole sequence's")
    return None


def _not_streamed(names: Sequence[str]) -> str:
    return f"a stream has no frames of {full_listing(names)}, which `outputs_keep` can drop"
