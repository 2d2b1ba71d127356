"""Finds the nodes that return one of their inputs unchanged."""

from __future__ import annotations

from collections.abc import Sequence

from remodeler.onnxgraph.folding.known_values import KnownValues
from remodeler.onnxgraph.graph.nodes import OnnxNode

# Where the shape stays the same, these can have moved nothing.
_BY_SHAPE = frozenset({"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand", "Tile", "Split"})
# The number that changes nothing, and whether it may also stand first.
_NEUTRAL = {
    "Add": (0, True),
    "Sub": (0, False),
    "Mul": (1, True),
    "Div": (1, False),
    "Pow": (1, False),
    "And": (1, True),
    "Or": (0, True),
}


def idle(step: OnnxNode, known: KnownValues) -> Sequence[str] | None:
    if step.op_type == "Identity":
        return step.inputs
    if len(step.outputs) != 1:
        return None
    for name in _passed_through(step, known):
        given, made = known.tensor(name), known.tensor(step.outputs[0])
        if not (given and made and given.dtype and given.dtype == made.dtype):
            continue
        is_same = given.shape is not None and given.shape == made.shape
        if (is_same or step.op_type in ("Cast", "CastLike")) and not known.checks_a_size(step):
            return [name]
    return None


def _passed_through(step: OnnxNode, known: KnownValues) -> Sequence[str]:
    """The inputs that the result equals, if it has their type and shape."""
    op, inputs = step.op_type, step.inputs
    if op in _NEUTRAL:
        number, commutes = _NEUTRAL[op]
        pairs = [inputs, inputs[::-1]] if commutes else [inputs]
        return [kept for kept, other in pairs if known.is_all(other, number)]
    if op == "Where":
        return [inputs[2 - truth] for truth in (0, 1) if known.is_all(inputs[0], truth)]
    if op == "Concat":
        filled = [name for name in inputs if 0 not in (known.shape(name) or ())]
        return filled if len(filled) == 1 else ()
    return inputs[:1] if _moves_nothing(step, known) else ()


def _moves_nothing(step: OnnxNode, known: KnownValues) -> bool:
    def optional(index: int) -> str:
        return step.inputs[index] if index < len(step.inputs) else ""

    match step.op_type:
        case "Slice":
            return not optional(4) or known.is_all(optional(4), 1)
        case "Transpose":
            order = list_attribute(step, "perm")
            return order is not None and order == sorted(order)
        case "Pad":
            return known.is_all(optional(1), 0) or set(list_attribute(step, "pads") or ()) == {0}
        case "Dropout":
            return not optional(2) or known.is_all(optional(2), 0)
    return step.op_type in _BY_SHAPE or step.op_type in ("Cast", "CastLike")


def list_attribute(step: OnnxNode, name: str) -> list[int] | None:
    return next((list(each.ints) for each in step.proto.attribute if each.name == name), None)
