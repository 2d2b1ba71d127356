"""Fuses consecutive nodes into one standard op, where no weight has to change."""

from __future__ import annotations

from collections.abc import Sequence
from math import isclose

from remodeler.onnxgraph.file.dtypes import FLOAT
from remodeler.onnxgraph.file.protos import AttributeProto, NodeProto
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


def added_bias(step: OnnxNode, known: KnownValues) -> Sequence[str] | None:
    """An Add of one number a channel becomes the convolution before it, with that as its bias."""
    for made, bias in _either_way(step, "Add"):
        conv = _only_read_here(made, known, "Conv", "ConvTranspose")
        # A kernel that is not stored may be quantized, and a bias would then have to be too.
        if conv is None or any(conv.inputs[2:]) or conv.inputs[1] not in known.stored:
            continue
        _, channels, *space = known.shape(made) or (None, None)
        per_channel = (channels, *[1] * len(space))
        is_own = bias in known.stored and known.readers[bias] == 1
        if is_own and space and known.shape(bias) in (per_channel, (1, *per_channel)):
            flat = known.store_reshaped(bias, [channels], known.names.fresh(f"{bias}/flat"))
            _become(step, conv.op_type, [*conv.inputs[:2], flat])
            step.proto.attribute.extend(conv.proto.attribute)
            step.proto.name = conv.proto.name and known.names.fresh(f"{conv.proto.name}/biased")
            break
    return None


def hard_swish(step: OnnxNode, known: KnownValues) -> Sequence[str] | None:
    """`x * clip(x + 3, 0, 6) / 6` becomes `x * HardSigmoid(x)`, which every opset has."""
    product = _operand(step, known, "Div", 6) or _operand(step, known, "Mul", 1 / 6)
    for x, clipped in _either_way(_only_read_here(product, known, "Mul"), "Mul"):
        clip = _only_read_here(clipped, known, "Clip")
        if clip is None or not _is_relu6(clip, known):
            continue
        if _operand(_only_read_here(clip.inputs[0], known, "Add"), known, "Add", 3) == x:
            gate = NodeProto(op_type="HardSigmoid", input=[x])
            gate.output.append(known.names.fresh(f"{step.outputs[0]}/gate"))
            gate.attribute.add(name="alpha", type=AttributeProto.FLOAT, f=1 / 6)
            known.new_nodes.append(gate)
            _become(step, "Mul", [x, gate.output[0]])
            break
    return None


def _either_way(step: OnnxNode | None, op_type: str) -> list[list[str]]:
    if step is None or step.op_type != op_type:
        return []
    return [step.inputs] if op_type == "Div" else [step.inputs, step.inputs[::-1]]


def _only_read_here(name: str, known: KnownValues, *op_types: str) -> OnnxNode | None:
    maker = known.makers.get(name)
    return maker if maker and maker.op_type in op_types and known.readers[name] == 1 else None


def _operand(step: OnnxNode | None, known: KnownValues, op_type: str, number: float) -> str:
    """What this op combines with that number, and leaves in its shape. Empty if there is none."""
    for operand, other in _either_way(step, op_type):
        rank = len(known.shape(operand) or ())
        if _is_float(other, known, number) and len(known.shape(other) or ()) <= rank:
            return operand
    return ""


def _is_float(name: str, known: KnownValues, number: float) -> bool:
    proto = known.constant(name)
    if proto is None or proto.data_type != FLOAT or set(proto.dims) - {1}:
        return False
    return any(isclose(each, number, rel_tol=1e-7) for each in known.numbers(name) or ())


def _is_relu6(clip: OnnxNode, known: KnownValues) -> bool:
    if len(clip.inputs) == 3:
        return _is_float(clip.inputs[1], known, 0) and _is_float(clip.inputs[2], known, 6)
    return {each.name: each.f for each in clip.proto.attribute} == {"min": 0, "max": 6}


def _become(step: OnnxNode, op_type: str, inputs: Sequence[str]) -> None:
    step.op_type = step.proto.op_type = op_type
    rewire(step, inputs)
