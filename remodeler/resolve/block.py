"""Expands the patterns of a subnet's block, and remembers where each key was written."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from remodeler.model.detections import RESULTS
from remodeler.model.diagnostic import KeyPath
from remodeler.model.keys import Rules
from remodeler.model.patterns import filled, matches
from remodeler.model.registry import SubnetRules
from remodeler.model.signature import SubnetSignature


class Block:
    """`rules` names tensors one by one. Paths here start below the subnet's name.

    A pattern that matches nothing stays, as a name that no tensor has. With no signature, the
    tensors are those that the block names, and such a pattern is dropped.
    """

    def __init__(self, written: SubnetRules, signature: SubnetSignature | None) -> None:
        self._decoded = written.detections.read if written.detections else []
        self.written, self._is_locked = written, signature is not None
        self._origins: dict[KeyPath, KeyPath] = {}
        self._matches: dict[KeyPath, Collection[str]] = {}
        if signature:
            inputs, outputs = ([t.name for t in s] for s in (signature.inputs, signature.outputs))
        else:
            inputs = [name for name in written.inputs if "*" not in name]
            named = dict.fromkeys([*written.outputs, *(written.outputs_keep or ())])
            outputs = [name for name in named if "*" not in name]
        kept = self._listed("outputs_keep", written.outputs_keep, outputs)
        self.rules = written.model_copy(
            update={
                "inputs": self._merged("inputs", written.inputs, inputs, ()),
                "outputs": self._merged("outputs", written.outputs, outputs, kept or ()),
                "outputs_keep": kept,
                "states": self._paired(written.states, inputs),
                "inputs_order": self._listed("inputs_order", written.inputs_order, inputs),
            }
        )

    def origin(self, path: KeyPath) -> KeyPath:
        """Where a place in `rules` was written."""
        end = next((end for end in (3, 2) if path[:end] in self._origins), None)
        return path if end is None else (*self._origins[path[:end]], *path[len(path[:end]) :])

    def reach(self, path: KeyPath) -> Iterator[KeyPath]:
        """The places in `rules` that a written place bears on."""
        yield path
        yield from ((path[0], name, *path[2:]) for name in self._matches.get(path[:2], ()))

    def _listed(
        self, key: str, written: Sequence[str] | None, names: list[str]
    ) -> tuple[str, ...] | None:
        own, listed = set(names), list[str]()
        taken = own.intersection(written or ())
        for i, entry in enumerate(written or ()):
            found = [entry]
            if key == "outputs_keep" and entry in self._decoded and entry not in RESULTS:
                found = [name for name in RESULTS if name not in taken]
                taken.update(found)
            elif "*" in entry and entry not in own:
                fitting = matches(entry, names)
                if fitting or not self._is_locked:
                    found = [name for name in fitting if name not in taken]
                    taken.update(found)
            for name in found:
                self._origins[key, len(listed)] = (key, i)
                listed.append(name)
        return tuple(listed) if listed or written == () else None

    def _paired(self, written: Mapping[str, str], inputs: list[str]) -> Mapping[str, str]:
        own, pairs = set(inputs), dict(written)
        for pattern in (name for name in written if "*" in name and name not in own):
            found = matches(pattern, inputs)
            if found or not self._is_locked:
                del pairs[pattern]
            for name in (name for name in found if name not in written):
                pairs[name] = filled(written[pattern], found[name])
                self._origins["states", name] = ("states", pattern)
        return pairs

    def _merged(
        self, side: str, written: Mapping[str, Rules], names: list[str], only: Collection[str]
    ) -> Mapping[str, Rules]:
        own, wanted = set(names), set(only or names)
        patterns = [name for name in written if "*" in name and name not in own]
        merged = dict(written)
        keys: dict[str, dict[str, Any]] = {}
        for pattern in patterns:
            found = self._matches[side, pattern] = matches(pattern, names)
            if found or not self._is_locked:
                del merged[pattern]
            given = _given(written[pattern])
            for name in (name for name in found if name in wanted):
                keys.setdefault(name, {}).update(given)
                if "rename" in given:
                    keys[name]["rename"] = filled(given["rename"], found[name])
                if name not in written:
                    self._origins[side, name] = (side, pattern)
                    merged[name] = written[pattern]
                self._origins |= {(side, name, key): (side, pattern, key) for key in given}
        for name, given in keys.items():
            stated = _given(written[name]) if name in written else {}
            merged[name] = merged[name].model_copy(update=given | stated)
            for key in stated:
                self._origins.pop((side, name, key), None)
        return merged


def _given(rules: Rules) -> dict[str, Any]:
    return {key: getattr(rules, key) for key in rules.model_fields_set}
