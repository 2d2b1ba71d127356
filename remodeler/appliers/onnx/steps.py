"""Writes a tensor's steps as ONNX nodes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, assert_never

import numpy as np

from remodeler.appliers.onnx.boxes import detected
from remodeler.appliers.onnx.pixels import resized
from remodeler.appliers.onnx.values import Size, Value
from remodeler.model.dtypes import INTEGER_RANGES, counts_to
from remodeler.model.errors import RemodelerError
from remodeler.model.steps import (
    AddAxes,
    Apply,
    Arithmetic,
    Cast,
    Clip,
    Detect,
    DropAxes,
    Mean,
    Normalize,
    Operand,
    Pick,
    Resize,
    Reverse,
    Slice,
    Step,
    TopK,
    Transpose,
)
from remodeler.onnxgraph.graph.builder import NodeBuilder

_OPEN_END = 2**63 - 1


class Operands(NamedTuple):
    """The values of the model's own inputs and outputs, which some steps read besides their own."""

    inputs: Sequence[str] = ()
    results: Sequence[str] = ()


def write_steps(
    nodes: NodeBuilder,
    size: Size,
    steps: Sequence[Step],
    value: str,
    output: str,
    others: Operands | None = None,
) -> None:
    for position, step in enumerate(steps, 1):
        value = _written(
            nodes,
            size,
            step,
            value,
            output if position == len(steps) else None,
            others or Operands(),
        )
    if value != output:  # an output that is an input too, and has that name
        nodes.add("Identity", value, output=output)


def _written(
    nodes: NodeBuilder, size: Size, step: Step, value: str, output: str | None, others: Operands
) -> str:
    def read(operand: Operand, among: Sequence[str] = others.results) -> str:
        found = among[operand.position]
        for each in operand.steps:
            found = _written(nodes, size, each, found, None, others)
        return found

    match step:
        case Cast() if step.saturates:
            return _saturated(nodes, step, value, output)
        case Cast(_, target):
            return nodes.cast(value, target, output)
        case AddAxes(axes):
            return nodes.with_axes("Unsqueeze", value, axes, output)
        case DropAxes(axes):
            return nodes.with_axes("Squeeze", value, axes, output)
        case Transpose(order):
            return nodes.add("Transpose", value, perm=list(order), output=output)
        case Reverse(axis, count):
            places = nodes.constant(range(count)[::-1])
            return nodes.add("Gather", value, places, axis=axis, output=output)
        case Normalize():
            return _normalized(nodes, step, value, output)
        case Pick(axis, index):
            is_static = isinstance(index, int)
            place = (
                nodes.constant(index) if is_static else nodes.with_axes("Squeeze", size(index), [0])
            )
            return nodes.add("Gather", value, place, axis=axis, output=output)
        case Slice():
            return _sliced(nodes, size, step, value, output)
        case Apply():
            return _computed(nodes, step, value, output)
        case Resize():
            return resized(nodes, size, step, value).named(output)
        case Arithmetic(op, number, dtype):
            return nodes.add(op, value, nodes.constant(number, dtype), output=output)
        case Clip(least, greatest, dtype):
            return Value(nodes, value, dtype).clipped(least, greatest).named(output)
        case Mean(axis, dtype, mask):
            if mask is None:
                return nodes.reduced("ReduceMean", value, axis, output=output)
            counted = Value(nodes, read(mask, others.inputs), "bool")
            total = Value(nodes, value, dtype).kept_or(counted, 0).reduced("ReduceSum", axis)
            kept = counted.cast(dtype).reduced("ReduceSum", axis).clipped(1)
            return total.op("Div", kept, output=output).name
        case TopK(axis, count, part):
            return Value(nodes, nodes.top(value, axis, count)[part], "").named(output)
        case Detect(how, part):
            return detected(nodes, size, how, read)[part].named(output)
        case _:
            assert_never(step)


def _saturated(nodes: NodeBuilder, step: Cast, value: str, output: str | None) -> str:
    """ONNX leaves open what a cast gives out of range, so no such result is used."""
    least, greatest = INTEGER_RANGES[step.target]
    real = "float64" if step.source == "float64" else "float32"
    x = value if step.source == real else nodes.cast(value, real)
    # Runtimes choose among these two types only. A uint64 passes through int64 with its bits.
    carrier = "int32" if greatest < 2**31 else "int64"
    choices = []
    if real == "float32" and greatest < counts_to(real):
        whole = nodes.cast(nodes.clip(x, least, greatest), carrier)
    else:
        whole = nodes.cast(nodes.cast(x, "uint64") if step.target == "uint64" else x, carrier)
        fits = nodes.add("Less", x, nodes.constant(float(greatest + 1), real))
        choices.append((fits, -1 if step.target == "uint64" else greatest))
        if least:
            choices.append((nodes.add("Greater", x, nodes.constant(least, real)), least))
    size = nodes.add("Abs", x) if least else x
    choices.append((nodes.add("Greater", size, nodes.constant(0, real)), 0))  # false for NaN
    for choice in choices:
        is_last = choice is choices[-1] and carrier == step.target
        whole = nodes.kept_or(whole, carrier, *choice, output=output if is_last else None)
    return whole if carrier == step.target else nodes.cast(whole, step.target, output)


def _normalized(nodes: NodeBuilder, step: Normalize, value: str, output: str | None) -> str:
    todo = step.by.operations
    for op, numbers in todo:
        operand = nodes.constant(np.reshape(numbers, step.shape_of(numbers)), step.dtype)
        value = nodes.add(op, value, operand, output=output if op == todo[-1][0] else None)
    return value


def _sliced(nodes: NodeBuilder, size: Size, step: Slice, value: str, output: str | None) -> str:
    start, stop = step.start or 0, _OPEN_END if step.stop is None else step.stop
    if nodes.opset >= 10:
        return nodes.add("Slice", value, size(start), size(stop), size(step.axis), output=output)
    if not (isinstance(start, int) and isinstance(stop, int)):
        raise RemodelerError(
            f"the model has opset {nodes.opset}, and a slice by a symbol needs 10 or later: "
            "export it with a later `--opset`"
        )
    return nodes.add("Slice", value, starts=[start], ends=[stop], axes=[step.axis], output=output)


def _computed(nodes: NodeBuilder, step: Apply, value: str, output: str | None) -> str:
    match step.function:
        case "sigmoid":
            return nodes.add("Sigmoid", value, output=output)
        case "argmax":
            return nodes.add("ArgMax", value, axis=step.axis, keepdims=0, output=output)
        case "l2_normalize":
            x = Value(
                nodes, value, step.dtype
            )  # ONNX leaves open what `LpNormalization` makes of 0
            norm = x.reduced("ReduceL2", step.axis, keeps=True).clipped(1e-12)
            return x.op("Div", norm, output=output).name
        case "round":
            return nodes.add("Round", value, output=output)
    op, last = {"softmax": "Softmax", "log_softmax": "LogSoftmax"}[step.function], step.rank - 1
    if nodes.opset >= 13 or step.axis == last:
        return nodes.add(op, value, axis=step.axis, output=output)
    # Before opset 13, these run over all axes from theirs on.
    swap = [{step.axis: last, last: step.axis}.get(axis, axis) for axis in range(step.rank)]
    value = nodes.add(op, nodes.add("Transpose", value, perm=swap), axis=last)
    return nodes.add("Transpose", value, perm=swap, output=output)
