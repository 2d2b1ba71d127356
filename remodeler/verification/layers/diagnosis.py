"""Names the layer at which the error leaps, and tells a wrong one from rounding."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from math import inf

import numpy as np

from remodeler.appliers.examples import Array
from remodeler.model.layers import Divergence, Layer
from remodeler.model.spelling import quoted
from remodeler.providers.inner_values import INPUT, OUTPUT, InnerValue, Record
from remodeler.verification.comparison import is_float
from remodeler.verification.layers.alignment import Alignment, ancestors

_MOST_REPLAYS = 4
_MATERIAL = 0.01  # of the output's error
_EXPLAINED = 8  # times smaller, where a layer is given the artifact's own inputs


class Diagnosis:
    """The last of the source's values is the output that differs.

    `replay` runs the source with other arrays in place of some values. `scopes` has the submodule
    that each of the artifact's nodes was exported from. `rounding` is the error that one op may
    add, and an error below `least` is no fault.
    """

    def __init__(
        self,
        aligned: Alignment,
        replay: Callable[[Mapping[str | int, Array]], Record],
        scopes: Mapping[str, str],
        rounding: float,
        least: float,
    ) -> None:
        self._aligned, self._replay, self._scopes = aligned, replay, scopes
        self._values, self._theirs = aligned.values, aligned.theirs.values
        self._end, self._rounding, self._least = len(aligned.values) - 1, rounding, least
        self._is_graph = any(value.tensor for value in self._values)

    def divergence(self, *, names_nodes: bool) -> Divergence:
        """With `names_nodes`, it also names the artifact's node, since the user has that file."""
        jumps = self._aligned.jumps(self._end, self._rounding, self._least)
        table = self._aligned.layers()
        material = _MATERIAL * max(jumps.values(), default=0)
        suspects = sorted(jumps, key=lambda i: jumps[i] < material)[:_MOST_REPLAYS]
        if (i := next((i for i in suspects if not self._only_magnifies(i)), None)) is not None:
            layer, message = self._wrong(i, names_nodes)
            return Divergence(cause="wrong", message=message, layer=layer, layers=table)
        if suspects:
            layer = self._layer(suspects[0])
            message = (
                f"no layer is wrong, but {self._place(layer)} magnifies the rounding in its "
                f"inputs: {_errors(layer)}"
            )
            return Divergence(cause="magnified", message=message, layer=layer, layers=table)
        known = [each for each in table if each.after and each.before is not None]
        if not known:
            message = "no layer differs, so the difference is too small beside the largest values"
            return Divergence(cause="unknown", message=message, layers=table)
        layer = max(known, key=lambda each: (each.after or 0) - (each.before or 0))
        message = (
            f"no layer is wrong: rounding adds up, from {known[0].after:.1g} in "
            f"{self._place(known[0])}. It grows most in {self._place(layer)}: {_errors(layer)}"
        )
        return Divergence(cause="rounding", message=message, layer=layer, layers=table)

    def _last_fused(self, i: int) -> int:
        """The last op that the artifact computes in one with this."""
        readers = [j for j, value in enumerate(self._values) if i in value.reads]
        if len(readers) == 1 and _is_batch_norm(self._values[readers[0]]):
            match = self._aligned.matches[readers[0]]
            others = [self._theirs[match.position]] if match else self._theirs
            if not any(map(_is_batch_norm, others)):
                return readers[0]
        later = self._aligned.fused_into.get(i, i)
        return later if i in ancestors(self._values, [later]) else i

    def _layer(self, i: int) -> Layer:
        last = self._aligned.layer(self._last_fused(i))
        own = {"after": last.after, "counterpart": last.counterpart}
        return self._aligned.layer(i).model_copy(update=own)

    def _only_magnifies(self, i: int) -> bool:
        """Whether the source's op gives the artifact's result, once it has the same inputs."""
        inputs, last = self._aligned.matched_inputs(i), self._last_fused(i)
        fed: dict[str | int, Array] = {}
        for j, match in inputs.items():
            if 0 < match.error < inf:
                own = self._values[j]
                fed[own.tensor or j] = self._aligned.theirs.array_like(own.array, match)
        if not fed or last == self._end:
            return False
        again = self._replay(fed)
        name = self._values[last].tensor
        same = [v for j, v in enumerate(again.values) if (v.tensor == name if name else j == last)]
        now = self._aligned.theirs.nearest(same[0].array) if same else None
        before = self._aligned.matches[last]
        return now is not None and _EXPLAINED * now.error < min(before.error if before else 1, 1)

    def _wrong(self, i: int, names_nodes: bool) -> tuple[Layer, str]:
        layer, entries = self._layer(i), self._entries(i)
        extras = ((position, self._extra(i, position, j)) for position, j in entries.items())
        entry, extra = next((e for e in extras if e[1]), (next(iter(entries), None), None))
        if extra:
            layer = layer.model_copy(update=extra)
            more = (
                "which the source lacks" if self._is_graph else "after which the artifact does more"
            )
            place = f"{self._place(layer)}, {more}"
        elif (last := self._values[self._last_fused(i)].layer) != layer.name:
            place = f"{self._place(layer)}, which is fused with {quoted(last)}"
        else:
            place = self._place(layer)
        told = [f"it begins in {place}: {_errors(layer)}"]
        latest = max(map(self._maker, self._aligned.matched_inputs(i)), default=None)
        if latest is not None and not (extra or self._is_graph):
            right = self._aligned.layer(latest)
            if right.op != INPUT and right.name != layer.name:
                told.append(f"It is right up to {self._place(right)}")
        if entry is not None and (self._is_graph or names_nodes):
            node = self._theirs[entry]
            if (node.layer, node.op) != (layer.name, layer.op):
                told.append(f"In the artifact, that is from {_node(node.op, node.layer)} on")
        if nan := self._first_nan():
            told.append(f"The artifact's first NaN is made by {_node(nan.op, nan.layer)}")
        return layer, ". ".join(told)

    def _extra(self, i: int, position: int, earlier: int) -> dict[str, object] | None:
        """The place of an op that only the artifact has, between the value `earlier` and `i`."""
        node, layer, match = self._theirs[position], self._values[i].layer, self._aligned.matches[i]
        before = self._values[self._maker(earlier)]
        if self._is_graph:
            is_new = all(node.layer != value.layer for value in self._values)
            is_kept = match and self._theirs[match.position].layer == layer
            if is_new and is_kept and node.array.size == before.array.size:
                return {"name": node.layer, "op": node.op}
            return None
        module = self._module_of(node)
        is_after = module and (i == self._end or not _is_within(layer, module))
        if module and is_after and _is_within(before.layer, module):
            return {"name": module, "op": before.op, "where": before.where}
        # An op of the caller may change nothing here, as `x / T` does where T is 1.
        idle = self._values[earlier]
        if idle is not before and module == idle.layer != layer:
            is_told_apart = any(self._module_of(value) == layer for value in self._theirs)
            return {"name": module, "op": idle.op, "where": idle.where} if is_told_apart else None
        return None

    def _entries(self, i: int) -> dict[int, int]:
        """The artifact's first values that are not the source's, each with the last one that is."""
        aligned, theirs = self._aligned, self._theirs
        inputs = aligned.matched_inputs(i)
        level = max([self._least, *(2 * match.error for match in inputs.values())])
        right = {match.position for match in aligned.matches if match and match.error <= level}
        result = aligned.matches[self._last_fused(i)]
        if result and result.position not in right:
            leading = ancestors(theirs, [result.position])
        else:  # all but what leads to the right result of another layer
            leading = set(range(len(theirs))) - ancestors(theirs, right) | right
        copies, found = {match.position: j for j, match in inputs.items()}, {}
        for position, value in enumerate(theirs):
            read = next((read for read in value.reads if read in copies), None)
            if read is not None and position in leading:
                if np.array_equal(value.array.reshape(-1), theirs[read].array.reshape(-1)):
                    copies[position] = copies[read]
                elif position not in right and is_float(value.array):
                    found[position] = copies[read]
        return found

    def _maker(self, i: int) -> int:
        """The op that computed this value, before any that only reshaped or transposed it."""
        value = self._values[i]
        for read in value.reads:
            earlier = self._values[read].array
            if earlier.size == value.array.size and np.array_equal(
                np.sort(earlier, None), np.sort(value.array, None)
            ):
                return self._maker(read)
        return i

    def _module_of(self, value: InnerValue) -> str | None:
        """The source's submodule that this was exported from. Wrappers lengthen its path."""
        scope = self._scopes.get(value.layer) or _scope_in_name(value.layer)
        if not scope:
            return None
        parts = scope.split(".")
        tails = (".".join(parts[start:]) for start in range(len(parts)))
        layers = {each.layer for each in self._values if each.op not in (INPUT, OUTPUT)}
        return next((tail for tail in tails if any(_is_within(n, tail) for n in layers)), "")

    def _first_nan(self) -> InnerValue | None:
        """Of those that reach the output, where the source has none at all."""
        end = self._aligned.matches[self._end]
        if not end or end.error < inf or any(_has_nan(value) for value in self._values):
            return None
        position = end.position
        while earlier := [j for j in self._theirs[position].reads if _has_nan(self._theirs[j])]:
            position = min(earlier)
        return self._theirs[position] if _has_nan(self._theirs[position]) else None

    def _place(self, layer: Layer) -> str:
        if layer.op == INPUT:
            return f"the steps that make input {quoted(layer.name)}"
        if layer.op == OUTPUT:
            return f"the steps from the last layer to output {quoted(layer.name)}"
        if self._is_graph:
            return _node(layer.op, layer.name)
        module = quoted(layer.name) if layer.name else "the model's `forward`"
        return f"{module} ({', '.join(filter(None, [layer.op, layer.where]))})"


def _node(op: str, name: str) -> str:
    return f"{op} node {quoted(name)}"


def _errors(layer: Layer) -> str:
    before = "not finite" if layer.before is None else f"{layer.before:.2g}"
    if layer.after is not None:
        return f"the error is {before} before it, and {layer.after:.2g} after"
    after = "not finite after" if layer.counterpart else "the artifact has nothing like its result"
    return f"the error is {before} before it, and {after}"


def _has_nan(value: InnerValue) -> bool:
    return bool((value.array != value.array).any())


def _is_batch_norm(value: InnerValue) -> bool:
    return "batchnorm" in value.op.lower().replace("_", "")


def _is_within(layer: str, module: str) -> bool:
    return f"{layer}.".startswith(f"{module}.")


def _scope_in_name(node: str) -> str:
    """TorchScript names a node as `/blocks/blocks.2/fc/Gemm`."""
    parts = node.split("/")[1:-1]
    following = (*parts[1:], "")
    return ".".join(a for a, b in zip(parts, following, strict=False) if not b.startswith(f"{a}."))
