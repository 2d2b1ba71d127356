"""Estimates the scratch space of single nodes, and the peak memory of live activations."""

from __future__ import annotations

from dataclasses import dataclass

from remodeler.dims import Ranges, bounds
from remodeler.onnxgraph.graph.nodes import OnnxNode
from remodeler.onnxgraph.shapes.schedule import Schedule, annotate
from remodeler.onnxgraph.shapes.values import Shape, Tensor, static_count


@dataclass(frozen=True)
class Peak:
    size: int  # in bytes
    node: str
    exact: bool  # False where a size is not a constant, which makes this a lower bound


def annotate_scratch(main: Schedule) -> None:
    for schedule in main.walk():
        for step in schedule.steps:
            is_attention = step.op_type == "Attention" and step.domain in ("", "ai.onnx")
            size = _attention_scores(schedule, step) if is_attention else None
            annotate(step.proto, "peak_memory", str(size or ""))


def _attention_scores(schedule: Schedule, step: OnnxNode) -> int | None:
    """The bytes of one float32 score for each head and each pair of a query and a key."""

    def shape(name: str) -> Shape:
        value = schedule.values.get(name)
        return (value.shape if isinstance(value, Tensor) else None) or ()

    query, key = shape(step.inputs[0]), shape(step.inputs[1])
    pasts = [shape(name) for name in step.inputs[4:5] if name]
    if any(len(dims) < 3 for dims in (query, key, *pasts)):
        return None
    declared = (a.i for a in step.proto.attribute if a.name == "q_num_heads")
    heads = query[1] if len(query) == 4 else next(declared, None)
    keys = key[-2] + sum(past[-2] for past in pasts)
    return static_count((4, query[0], heads, query[-2], keys))


def peak_activations(schedule: Schedule, ranges: Ranges) -> Peak:
    """The most bytes live at once, when the nodes run in order and no buffer is shared.

    Inputs and outputs count; initializers and constants do not.
    """
    sizes: dict[str, int] = {}
    exact = True

    def allocate(names: list[str]) -> int:
        nonlocal exact
        for name in names:
            size = schedule.size_in_bytes(name)
            exact &= isinstance(size, int)
            sizes[name] = 0 if size is None else int(max(bounds(size, ranges)[0], 0))
        return sum(sizes[name] for name in names)

    stored = {tensor.name for tensor in schedule.graph.initializer}
    live = allocate([info.name for info in schedule.graph.input if info.name not in stored])
    most, busiest = live, "the inputs"
    for step, ending in zip(schedule.steps, schedule.ending, strict=True):
        if step.op_type != "Constant":
            live += allocate([name for name in step.outputs if name])
        inner = [peak_activations(s, ranges) for s in schedule.inner.get(step, ()) if s.can_run]
        exact &= all(peak.exact for peak in inner)
        during = live + max((peak.size for peak in inner), default=0)
        if during > most:
            most, busiest = during, step.label()
        live -= sum(sizes.pop(name, 0) for name in ending)
    return Peak(most, busiest, exact)
