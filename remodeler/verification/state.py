"""Checks that a call's results do not depend on the calls before it."""

from __future__ import annotations

import numpy as np

from remodeler.model.errors import VerificationError
from remodeler.model.spelling import listing, quoted
from remodeler.schema.writer import flow_text, key_line
from remodeler.search.runs import SPARE
from remodeler.verification.comparison import agree, is_float
from remodeler.verification.sampler import Sample, Sampler

_OTHER_SIZES = 3
_SLOW = 0.1  # seconds


def refuse_state(sampler: Sampler) -> None:
    samples = list(sampler.allowed())
    first, source = samples[0], sampler.source
    if writers := [sample for sample in samples if sample.seen.changed]:
        cheap = [each for each in samples[1:] if sampler.can_afford(each.sizes, SPARE)]
        cheap.sort(key=_input_values, reverse=True)
        calls = [each.inputs for each in (writers[0], first, *cheap[:_OTHER_SIZES], *cheap[-1:])]
        # A running peak moves only for a larger input.
        for scale in (10, -1e3):
            calls.append(
                [np.array(a * scale, a.dtype) if is_float(a) else a for a in writers[0].inputs]
            )
        if names := source.lasting_state(calls, agree):
            raise VerificationError(
                f"`forward` changes {listing(names)}, which a later call reads, and an export "
                f"would freeze it; {_remedy(names, sampler)}"
            )
    again = first if sampler.cost(first.sizes).seconds < _SLOW else min(samples, key=_input_values)
    if again.seen.noise is None and not agree(source.run(again.inputs), sampler.outputs_of(again)):
        raise VerificationError(
            "a second call on the same inputs gives other results, so the model keeps state "
            "outside its buffers and attributes; pass that state in and out"
        )


def _input_values(sample: Sample) -> int:
    return sum(array.size for array in sample.inputs)


def _remedy(names: list[str], sampler: Sampler) -> str:
    liftable = getattr(sampler.source, "liftable", None)
    if buffers := liftable and liftable(names):
        pairs = {name: f"{name}_next" for name in buffers}
        lines = [
            key_line(sampler.plan.raw.name, ""),
            f"  source: {flow_text({'state': buffers})}",
            f"  states: {flow_text(pairs)}",
        ]
        return "\n".join(["to have callers feed it back, write in the registry:", *lines])
    return f"pass {quoted(names[0])} in as an input, and return its new value"
