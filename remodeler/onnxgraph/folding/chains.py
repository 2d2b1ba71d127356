"""Joins consecutive reshapes and transposes, where one would do."""

from __future__ import annotations

from collections.abc import Sequence

from remodeler.onnxgraph.folding.known_values import KnownValues
from remodeler.onnxgraph.folding.no_ops import list_attribute
from remodeler.onnxgraph.graph.nodes import OnnxNode
from remodeler.onnxgraph.shapes.values import static_count

_RESHAPING = frozenset({"Reshape", "Flatten", "Squeeze", "Unsqueeze"})


def joined_reshapes(step: OnnxNode, known: KnownValues) -> Sequence[str] | None:
    if step.op_type not in _RESHAPING or known.checks_a_size(step):
        return None
    before, shape = known.makers.get(step.inputs[0]), known.shape(step.outputs[0])
    if before is None or before.op_type not in _RESHAPING or known.checks_a_size(before):
        return None
    if shape is not None and shape == known.shape(before.inputs[0]):
        return before.inputs[:1]
    if shape is not None and static_count(shape):  # a 0 would mean "as in the input"
        step.op_type = step.proto.op_type = "Reshape"
        step.proto.ClearField("attribute")
        rewire(step, [before.inputs[0], known.add_sizes(shape, f"{step.outputs[0]}/shape")])
    return None


def joined_transposes(step: OnnxNode, known: KnownValues) -> Sequence[str] | None:
    before = known.makers.get(step.inputs[0]) if step.op_type == "Transpose" else None
    if before is None or before.op_type != "Transpose":
        return None
    first, second = list_attribute(before, "perm"), list_attribute(step, "perm")
    if first is None or second is None:
        return None
    order = [first[axis] for axis in second]
    if order == sorted(order):
        return before.inputs
    step.proto.attribute[0].ints[:] = order
    rewire(step, before.inputs)
    return None


def reshaped_weight(step: OnnxNode, known: KnownValues) -> Sequence[str] | None:
    """Its bytes stay as they are, under other dims. With other readers it would be there twice."""
    if step.op_type not in _RESHAPING or known.readers[step.inputs[0]] != 1:
        return None
    shape = known.shape(step.outputs[0])
    if step.inputs[0] not in known.stored or shape is None or static_count(shape) is None:
        return None
    return [known.store_reshaped(step.inputs[0], shape, step.outputs[0])]


def rewire(step: OnnxNode, inputs: Sequence[str]) -> None:
    step.proto.input[:] = step.inputs = list(inputs)
