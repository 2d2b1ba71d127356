"""Checks that a decoder can still tell each token's position, whatever is done to its cache."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.dims import Dim, symbol, symbols_of
from remodeler.model.diagnostic import Diagnostic, KeyPath, error
from remodeler.model.signature import DecoderCache
from remodeler.model.source import POSITION_IDS, WITH_POSITION_IDS
from remodeler.model.spelling import quoted
from remodeler.validators.subject import Subject

_COUNTED_FROM = {"mask": "its mask", "length": "the cache's length"}


def sliding_cache(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    cache = scope.signature and scope.signature.cache
    if not cache or subject.errors or subject.unread:
        return
    past = subject.limits.simplified(symbol(cache.length))
    is_padded = isinstance(past, int) and past > 0
    masks = [
        name
        for name, tensor in scope.inputs.items()
        if len(tensor.shape) == 2 and cache.length in symbols_of(tensor.shape[1])
    ]
    path, problem, help = _slice_of(subject, cache, past or 0), None, _advice(subject, cache)
    if path and cache.positions in _COUNTED_FROM:
        problem = (
            f"this cache slides, but the model counts positions from "
            f"{_COUNTED_FROM[cache.positions]}, so its results are wrong once the window is full"
        )
    elif path and cache.positions == "input" and POSITION_IDS in scope.leaving:
        problem = f"this cache slides, so {quoted(POSITION_IDS)} must count on from call to call"
        path, help = scope.path("inputs", POSITION_IDS), "leave that input at the boundary"
    elif path and is_padded and set(masks) <= scope.leaving.keys():
        problem = "this cache has a fixed size, but no mask tells which places are still empty"
        help = f"leave {quoted(masks[0])} at the boundary" if masks else help
    elif is_padded and masks and cache.positions == "length":
        problem = "this cache is padded to a fixed size, but the model counts the padding as tokens"
        pins = scope.fixings.get(scope.alias(cache.length))
        path = pins[0].path if pins else scope.path("symbols")
    if path and problem:
        yield error("sliding-cache", path, problem, help, on_key=True)


def _slice_of(subject: Subject, cache: DecoderCache, past: Dim) -> KeyPath | None:
    """The first `select` after which the cache no longer holds every token so far."""
    scope = subject.scope
    for output in subject.outputs_with("select"):
        if output.name not in scope.kept:
            continue
        for axis in output.selections:
            if cache.length not in symbols_of(scope.outputs[output.name].shape[axis]):
                continue
            whole, size = output.inner.shape[axis], output.shape[axis]
            if whole is None or (size == whole and axis not in output.picked):
                continue
            # A caller may take only the new entries, and append them to a cache that grows.
            is_appended = (
                not isinstance(past, int) and output.name not in scope.rules.states.values()
            )
            new = subject.limits.simplified(whole - past)
            if not (is_appended and new == (1 if axis in output.picked else size)):
                return scope.path("outputs", output.name, "select")
    return None


def _advice(subject: Subject, cache: DecoderCache) -> str:
    if not cache.can_take_positions:
        return (
            f"this model takes no {quoted(POSITION_IDS)}, so let its cache grow: do not pin "
            f"{quoted(cache.length)}, and keep every place of the cache"
        )
    return (
        f"write `{WITH_POSITION_IDS}` under {quoted(subject.scope.name)}; callers then pass each "
        "token's place in the whole text"
    )
