"""Finds the tensors that a registry names, and describes what the plan makes of each."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from remodeler.lsp.analysis import Analysis
from remodeler.model.diagnostic import KeyPath
from remodeler.model.patterns import matches
from remodeler.model.plan import TensorPlan
from remodeler.model.signature import TensorSignature
from remodeler.schema.tree import Entries, Items, Located, Text


class Word(NamedTuple):
    path: KeyPath
    text: Text
    is_key: bool


class Tensor(NamedTuple):
    side: str
    raw: TensorSignature
    plans: dict[str, TensorPlan]  # by variant; none while its subnet has an error


def words_of(node: Located, path: KeyPath = ()) -> Iterator[Word]:
    """Every key and scalar, with its place in the long form."""
    if node.key is not None:
        yield Word(path, node.key, True)
    if isinstance(node, Text):
        yield Word(path, node, False)
    elif isinstance(node, Entries | Items):
        for step, child in node.items() if isinstance(node, Entries) else enumerate(node):
            yield from words_of(child, (*path, step if isinstance(step, int) else str(step)))


def tensors_named(analysis: Analysis, word: Word) -> list[Tensor]:
    """One for a tensor's own name, and all that match for a pattern."""
    boundaries, named = analysis.boundaries(word.path), _side_and_name(word)
    if not boundaries or named is None:
        return []
    side, name = named
    raw = getattr(next(iter(boundaries.values())).scope, side)
    names = [name] if name in raw else list(matches(name, raw)) if "*" in name else []
    sound = {} if word.path[0] in analysis.unsound else boundaries
    return [
        Tensor(side, raw[name], {v: getattr(each, side)[name] for v, each in sound.items()})
        for name in names
    ]


def _side_and_name(word: Word) -> tuple[str, str] | None:
    match word.path[3:] if word.path[1:2] == ("variants",) else word.path[1:]:
        case ("inputs" | "outputs" as side, str(name)) if word.is_key:
            return side, name
        case ("inputs_order", int()) | ("states", str()) if (
            word.is_key or word.path[-2] != "states"
        ):
            return "inputs", word.text
        case ("outputs_keep", int()) | ("states", str()):
            return "outputs", word.text
    return None


def outcome(plan: TensorPlan) -> str:
    """What callers see of it."""
    if plan.outer is not None:
        is_renamed = plan.outer.name != plan.inner.name
        return f"{plan.outer.name}: {plan.outer}" if is_renamed else str(plan.outer)
    if plan.fill is None:
        return "removed"
    filling = plan.fill.constant if plan.fill.size is None else plan.fill.size
    return f"removed, filled with {list(filling) if isinstance(filling, tuple) else filling}"
