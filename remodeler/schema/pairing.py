"""The states that a starter proposes, from the names that providers and exporters give them."""

from __future__ import annotations

from remodeler.model.patterns import filled, matches
from remodeler.model.signature import SubnetSignature, TensorSignature

# Each is an input's name and its output's.
_FAMILIES = (
    ("past_key_values.*", "present.*"),
    ("past_*", "present_*"),
    ("input_states_*", "output_states_*"),
    ("states_*", "states_*"),
    ("*", "*_next"),
    ("*", "new_*"),
    ("*", "next_*"),
    ("*", "*N"),
    ("*", "*n"),
    ("*_in", "*_out"),
    ("*_len", "*_next_len"),
)


def likely_states(signature: SubnetSignature) -> dict[str, str]:
    """As a registry writes them: with a pattern, where that stands for just the right pairs."""
    inputs, outputs = ({t.name: t for t in side} for side in (signature.inputs, signature.outputs))
    paired: set[str] = set()
    proposed: dict[str, str] = {}
    for left, right in _FAMILIES:
        named = {name: filled(right, stars) for name, stars in matches(left, inputs).items()}
        pairs = {
            input: output
            for input, output in named.items()
            if input not in paired and output in outputs and _alike(inputs[input], outputs[output])
        }
        paired.update(pairs)
        proposed |= {left: right} if len(pairs) == len(named) > 1 and left != "*" else pairs
    return proposed


def _alike(a: TensorSignature, b: TensorSignature) -> bool:
    sizes = (pair for pair in zip(a.shape, b.shape, strict=False) if isinstance(pair[0], int))
    fits = all(size == due or not isinstance(size, int) for due, size in sizes)
    return a.dtype == b.dtype and len(a.shape) == len(b.shape) and fits
