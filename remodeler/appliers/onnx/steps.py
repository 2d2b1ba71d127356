"""A tensor's steps, as nodes."""

from __future__ import annotations

from collections.abc import Sequence

from remodeler.appliers.onnx.nodes import Nodes
from remodeler.model.steps import AddAxes, Cast, DropAxes, Step


def write_steps(nodes: Nodes, steps: Sequence[Step], value: str, output: str) -> None:
    for position, step in enumerate(steps, 1):
        value = _written(nodes, step, value, output if position == len(steps) else None)
    if value != output:  # an output that is an input too, and has that name
        nodes.add("Identity", value, output=output)


def _written(nodes: Nodes, step: Step, value: str, output: str | None) -> str:
    match step:
        case Cast(_, target):
            return nodes.cast(value, target, output)
        case AddAxes(axes):
            return nodes.with_axes("Unsqueeze", value, axes, output)
        case DropAxes(axes):
            return nodes.with_axes("Squeeze", value, axes, output)
