"""Tags each value by its use: as a shape, as axes, or as data."""

from __future__ import annotations

from collections import defaultdict
from typing import TypeAlias

from remodeler.onnxgraph.graph.nodes import OnnxNode
from remodeler.onnxgraph.shapes.schedule import Schedule, annotate

_Roles: TypeAlias = defaultdict[str, set[str]]

_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
# The role of an op's inputs, by position.
OPERANDS: dict[str, dict[int, str]] = {
    "ConstantOfShape": {0: "shape"},
    "Expand": {1: "shape"},
    "Reshape": {1: "shape"},
    "Resize": {3: "shape"},
    "Slice": {1: "shape", 2: "shape", 3: "axes", 4: "shape"},
    "Pad": {1: "shape", 3: "axes"},
    "Split": {1: "shape"},
    "Tile": {1: "shape"},
    "DFT": {2: "axes"},
    **{op: {1: "axes"} for op in ("Squeeze", "Unsqueeze", "CumSum", "CumProd")},
    **{f"Reduce{name}": {1: "axes"} for name in _REDUCTIONS.split()},
}
# Ops through which a role passes: from or to their first input, or all of them.
_MOVES_FIRST = frozenset(
    {"Abs", "Cast", "Ceil", "Floor", "Identity", "Neg", "ReduceProd"}
    | {"Expand", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"}
)
_MOVES_ALL = frozenset({"Add", "Concat", "Div", "Max", "Min", "Mod", "Mul", "Sub"})


def annotate_tags(main: Schedule) -> None:
    for schedule, roles in _roles(main, frozenset()).items():
        graph = schedule.graph
        for owner in (*graph.input, *graph.initializer, *graph.value_info, *graph.output):
            annotate(owner, "value_tag", _tag(roles[owner.name]))
        for step in schedule.steps:
            made = {role for name in step.outputs if name for role in roles[name]}
            annotate(step.proto, "node_tag", _tag(made))


def _carriers(step: OnnxNode) -> list[str]:
    if step.op_type == "Where":
        return step.inputs[1:]
    return (
        step.inputs if step.op_type in _MOVES_ALL else step.inputs[: step.op_type in _MOVES_FIRST]
    )


def _roles(schedule: Schedule, outer_shapes: frozenset[str]) -> dict[Schedule, _Roles]:
    """The roles of the names in this graph and in each one within it."""
    computed, constants = set(outer_shapes), {t.name for t in schedule.graph.initializer}
    for step in schedule.steps:
        carriers = _carriers(step)
        if step.op_type == "Constant" or (carriers and constants.issuperset(carriers)):
            constants.update(step.outputs)
        elif step.op_type in ("Shape", "Size") or (
            carriers and all(name in computed or name in constants for name in carriers)
        ):
            computed.update(step.outputs)
    roles: _Roles = defaultdict(set, {name: {"shape"} for name in computed - outer_shapes})
    found = {schedule: roles}
    needs: _Roles = defaultdict(set)  # what readers use a value as; only this flows backwards
    for step in reversed(schedule.steps):
        for inner in schedule.inner.get(step, ()):
            found |= _roles(inner, frozenset(computed))
            for name in step.reads[len(step.inputs) :]:
                needs[name] |= found[inner][name]
        for index, role in OPERANDS.get(step.op_type, {}).items():
            if index < len(step.inputs):
                needs[step.inputs[index]].add(role)
        passed = {role for name in step.outputs if name for role in needs[name]}
        for name in _carriers(step):
            needs[name] |= passed
    for name, needed in needs.items():
        roles[name] |= needed
    return found


def _tag(roles: set[str]) -> str:
    return "ambiguous" if len(roles) > 1 else next(iter(roles), "weight")
