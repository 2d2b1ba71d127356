"""Guesses from names and shapes which output is the next value of which input."""

from __future__ import annotations

import re
from collections import defaultdict

from remodeler.dims import symbols_of
from remodeler.model.patterns import filled, matches
from remodeler.model.signature import Shape, SubnetSignature, TensorSignature

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_RECURRENT = re.compile(r"(?i)(?<![a-z])([hc]|state|cache|hidden|cell)(?:_?[0n]|[xy])$")
# Words that tell one call's value from the next call's. Only a state has those of time.
_TIMES = {"past", "prev", "previous", "old", "present", "next", "new", "updated"}
_SIDES = {"in", "input", "init", "initial", "out", "output", "final"}
_STORES = {"cache", "caches", "cached", "state", "states", "kv", "mem", "mems", "memory", "buffer"}
_STATES = _TIMES | _STORES | {"h", "c", "hidden", "cell"}
# An encoder's results stay the same from call to call, whatever else their name says.
_CONTEXTS = {"encoder", "cross"}
# An input's pattern and its output's, by which a starter spells many pairs at once.
_PATTERNS = (
    ("past_key_values.*", "present.*"),
    ("past_*", "present_*"),
    ("input_states_*", "output_states_*"),
    ("states_*", "states_*"),
    ("*_in", "*_out"),
    ("*_len", "*_next_len"),
)


def state_pairs(signature: SubnetSignature) -> dict[str, str]:
    """Each input with the output that has the same name, apart from words such as `next`."""
    pairs: dict[str, str] = {}
    taken: set[str] = set()
    for is_loose in (False, True):
        outputs = defaultdict(list)
        for output in signature.outputs:
            outputs[_stem(output.name, is_loose)].append(output)
        for input in signature.inputs:
            stem = _stem(input.name, is_loose)
            for output in outputs[stem]:
                marked = [not _STATES.isdisjoint(_words(t.name)) for t in (input, output)]
                is_state = any(marked) if stem else all(marked)  # `state` is not `output`
                is_free = input.name not in pairs and output.name not in taken
                if is_free and is_state and _alike(input, output):
                    pairs[input.name] = output.name
                    taken.add(output.name)
    return {t.name: pairs[t.name] for t in signature.inputs if t.name in pairs}


def pairs_by_shape(signature: SubnetSignature, named: dict[str, str]) -> dict[str, str]:
    """The other inputs that are named as states, each with the first free output that fits it."""
    taken = set(named.values())
    free, pairs = [output for output in signature.outputs if output.name not in taken], {}
    for input in signature.inputs:
        words = set(_words(input.name))
        is_state = words & (_STORES | {"past"}) or _RECURRENT.search(input.name)
        if (
            input.name in named
            or not is_state
            or words & _CONTEXTS
            or {"hidden", "states"} <= words
        ):
            continue
        fitting = (t for t in free if t.dtype == input.dtype and continues(input.shape, t.shape))
        if len(input.shape) > 1 and (output := next(fitting, None)):
            pairs[input.name] = output.name
            free.remove(output)
    return pairs


def continues(before: Shape, after: Shape) -> bool:
    """Whether each axis is the same as before, or may have grown from it."""
    return len(before) == len(after) and all(
        a == b or None in (a, b) or bool(symbols_of(a) and symbols_of(a) <= symbols_of(b))
        for a, b in zip(before, after, strict=True)
    )


def likely_states(signature: SubnetSignature) -> dict[str, str]:
    """As a registry writes them: with a pattern, where that stands for just the right pairs."""
    pairs, inputs = state_pairs(signature), [tensor.name for tensor in signature.inputs]
    proposed: dict[str, str] = {}
    for left, right in _PATTERNS:
        named = {name: filled(right, stars) for name, stars in matches(left, inputs).items()}
        if len(named) > 1 and named.items() <= pairs.items():
            proposed[left] = right
            pairs = {input: output for input, output in pairs.items() if input not in named}
    return proposed | pairs


def _words(name: str) -> list[str]:
    """`h0`, `h_n` and `hx` are all `h`."""
    return [word.lower() for word in _WORD.findall(_RECURRENT.sub(r"\1", name))]


def _stem(name: str, is_loose: bool) -> tuple[str, ...]:
    """A strict stem keeps the number of `cache_0`, and a loose one drops the word `cache`."""
    if is_loose:
        words = _words(re.sub("key_?values", "", name))
        return tuple(word for word in words if word not in _TIMES | _SIDES | _STORES)
    return tuple(
        word for word in map(str.lower, _WORD.findall(name)) if word not in _TIMES | _SIDES
    )


def _alike(a: TensorSignature, b: TensorSignature) -> bool:
    """One axis may be longer in the output, as that of a static cache is."""
    sizes = zip(a.shape, b.shape, strict=False)
    gaps = [size - due for due, size in sizes if isinstance(due, int) and isinstance(size, int)]
    may_grow = len(a.shape) > 1 and min(gaps, default=0) >= 0
    fits = sum(map(bool, gaps)) <= may_grow
    return a.dtype == b.dtype and len(a.shape) == len(b.shape) and fits
