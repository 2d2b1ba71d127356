"""Moves the selection of a part of an output towards the inputs, so that the rest is not computed.

It passes a node where every reader of that node wants the same part, and its op has a rule.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from remodeler.dims import Dim, Ranges, name_of, never_below, symbols_of
from remodeler.onnxgraph.file.protos import ModelProto, helper
from remodeler.onnxgraph.folding.fold import defaults_hidden
from remodeler.onnxgraph.graph.builder import NodeBuilder
from remodeler.onnxgraph.graph.names import Names
from remodeler.onnxgraph.graph.nodes import OnnxNode, ordered_nodes
from remodeler.onnxgraph.graph.ops import canonical_domain, opset_of
from remodeler.onnxgraph.graph.unused import remove, remove_unused
from remodeler.onnxgraph.shapes.infer import infer_shapes
from remodeler.onnxgraph.shapes.values import Shape
from remodeler.onnxgraph.sinking.rules import RESHAPES, Place, Site, needs_of, takes_empty_parts

_ZERO_SIZES = 14  # the opset from which a Reshape can be told that 0 means 0
_MOST_ROUNDS = 16


class _Part(NamedTuple):
    """Of an axis of this length: one place, or a slice's start, stop and step."""

    length: Dim
    bounds: tuple[Dim, ...]
    size: Dim


def sink_selections(
    model: ModelProto,
    counts: Mapping[str, int],
    shapes: Mapping[str, Sequence[Dim]],
    ranges: Ranges,
) -> None:
    """`counts` says for each output how many of the last selections before it are to move."""
    pending: list[str] | None = None
    for _ in range(_MOST_ROUNDS):
        graph = _Round(model, shapes, ranges)
        if pending is None:
            pending = graph.last_selections(counts)
        if graph.split_slices(pending):
            continue
        pending = graph.sink_first(pending)
        if not pending:
            return


class _Round:
    """The graph as one inference sees it. It takes one change."""

    def __init__(
        self, model: ModelProto, shapes: Mapping[str, Sequence[Dim]], ranges: Ranges
    ) -> None:
        self._graph, self._ranges = model.graph, ranges
        with defaults_hidden(self._graph):
            self._values = infer_shapes(model, shapes, ranges, hindsight=False).graph.values
        self._steps = ordered_nodes(self._graph.node)
        self._makers = {name: step for step in self._steps for name in step.outputs}
        self._nodes = NodeBuilder(Names(self._graph, ()), opset_of(model) or 0)
        self._axes = {
            name_of(dim): (info.name, axis)
            for info in reversed(self._graph.input)
            for axis, dim in enumerate(self._shape(info.name))
        }

    def _shape(self, name: str) -> Shape:
        return getattr(self._values.get(name), "shape", None) or ()

    def _sizes_in(self, name: str) -> tuple[Dim, ...] | None:
        """The values of a small tensor, if the shapes of the graph's inputs give them."""
        values: Any = getattr(self._values.get(name), "elements", None)
        is_known = values is not None and all(isinstance(each, Dim) for each in values)
        return values if is_known and self._are_given(values) else None

    def _are_given(self, dims: Sequence[Dim]) -> bool:
        return all(symbols_of(dim) <= self._axes.keys() for dim in dims)

    def _can_reshape_to(self, dims: Sequence[Dim]) -> bool:
        has_no_zero = all(never_below(dim, 1, self._ranges) for dim in dims)
        return self._are_given(dims) and (has_no_zero or self._nodes.opset >= _ZERO_SIZES)

    def _parts(self, step: OnnxNode) -> list[tuple[int, _Part]]:
        """What the node selects, with the axis of each; nothing, if it is no plain selection."""
        if step.op_type not in ("Gather", "Slice") or canonical_domain(step.domain):
            return []
        before, after = self._shape(step.inputs[0]), self._shape(step.outputs[0])
        given: list[Any] = [self._sizes_in(name) if name else () for name in step.inputs[1:]]
        if None in given or not before or self._sizes_in(step.inputs[0]) is not None:
            return []
        if step.op_type == "Gather":
            axis = step.attribute("axis", 0) % len(before)
            return [(axis, _Part(before[axis], given[0], 1))] if len(after) < len(before) else []
        starts, stops, axes, steps = (*given, (), ())[:4]
        axes, steps = axes or range(len(starts)), steps or [1] * len(starts)
        if not (after and all(isinstance(axis, int) for axis in axes)):
            return []
        return [
            (axis % len(before), _Part(before[axis], tuple(bounds), after[axis]))
            for axis, *bounds in zip(axes, starts, stops, steps, strict=True)
        ]

    def last_selections(self, counts: Mapping[str, int]) -> list[str]:
        """Their results, in running order."""
        found = set()
        for output, count in counts.items():
            needed, left = {output}, count
            for step in reversed(self._steps):
                if left > 0 and step.op_type != "Shape" and not needed.isdisjoint(step.outputs):
                    needed.update(step.inputs)
                    if parts := self._parts(step):
                        found.add(step)
                        left -= len(parts)
        return [step.outputs[0] for step in self._steps if step in found]

    def split_slices(self, pending: list[str]) -> bool:
        """Leaves one axis to each, and lists the new ones too. Tells whether there were any."""
        for name in list(pending):
            step = self._makers.get(name)
            if step and len(parts := self._parts(step)) > 1:
                value = step.inputs[0]
                for axis, part in parts:
                    value = self._taken(value, Place(axis), part)
                    pending.insert(pending.index(name), value)
                pending.remove(name)
                _become(step, "Identity", [value])
        return self._apply(set())

    def sink_first(self, pending: list[str]) -> list[str]:
        """Those that select the same part move together. Gives the others."""
        steps = (self._makers[name] for name in pending if name in self._makers)
        selections = [(step, *parts[0]) for step in steps if (parts := self._parts(step))]
        if not selections:
            return []
        part = selections[0][2]
        group = {step: Place(axis) for step, axis, own in selections if own == part}
        if part.length not in (0, 1):
            self._rewrite(part, group, *self._spread(part, group))
        return [step.outputs[0] for step, _, _ in selections if step not in group]

    def _spread(
        self, part: _Part, group: Mapping[OnnxNode, Place]
    ) -> tuple[dict[str, Place], dict[OnnxNode, dict[int, Place]]]:
        """The tensors that shrink to the part, and what their nodes then need of each input."""
        wishes: dict[str, set[Place | None]] = {info.name: {None} for info in self._graph.output}
        shrunk: dict[str, Place] = {}
        moved: dict[OnnxNode, dict[int, Place]] = {}
        for step in reversed(self._steps):
            if self._measures(step):
                continue
            wanted = {place for name in step.outputs for place in wishes.get(name, ())}
            needs = {0: group[step]} if step in group else {}
            if not needs and len(wanted) == 1 and (place := wanted.pop()) is not None:
                found = needs_of(Site(step, place, part.length, self._values, self._nodes.opset))
                if found is not None and self._can_write(step, place, found, part):
                    moved[step] = needs = found
                    shrunk |= dict.fromkeys(filter(None, step.outputs), place)
            for position, name in enumerate(step.reads):
                wishes.setdefault(name, set()).add(needs.get(position))
            wishes.pop("", None)
        return shrunk, moved

    def _measures(self, step: OnnxNode) -> bool:
        """Whether it reads only a shape, which those of the graph's inputs give too."""
        is_measure = step.op_type in ("Shape", "Size") and not canonical_domain(step.domain)
        return is_measure and bool(self._sizes_in(step.outputs[0]))

    def _can_write(
        self, step: OnnxNode, place: Place, needs: Mapping[int, Place], part: _Part
    ) -> bool:
        dims = [
            dim
            for position, own in needs.items()
            if own != Place(own.axis)
            for dim in (*self._shape(step.inputs[position]), own.outer, own.inner, part.size)
        ]
        if step.op_type in (*RESHAPES, "Expand"):
            dims += _shrunk(self._shape(step.outputs[0]), place, part)
        is_filled = never_below(part.size, 1, self._ranges)
        return self._can_reshape_to(dims) and (is_filled or takes_empty_parts(step))

    def _rewrite(
        self,
        part: _Part,
        group: Mapping[OnnxNode, Place],
        shrunk: Mapping[str, Place],
        moved: Mapping[OnnxNode, Mapping[int, Place]],
    ) -> None:
        for step in self._steps:
            if not step.inputs:
                continue
            first, result = step.inputs[0], step.outputs[0]
            if step in moved:
                for position, place in moved[step].items():
                    if (name := step.inputs[position]) not in shrunk:
                        step.proto.input[position] = self._taken(name, place, part)
                if step.op_type in (*RESHAPES, "Expand"):
                    shape = _shrunk(self._shape(result), shrunk[result], part)
                    given = [step.proto.input[0], self._vector(shape)]
                    if step.op_type == "Expand":
                        _become(step, "Expand", given)
                    else:
                        _become(step, "Reshape", given, **self._zeros_as_given(shape))
            elif first in shrunk and step in group:
                is_pick, axes = len(part.bounds) == 1, [group[step].axis]
                value = self._nodes.with_axes("Squeeze", first, axes) if is_pick else first
                _become(step, "Identity", [value])
            elif first in shrunk:  # it measures the tensor as it was
                sizes = self._vector(self._sizes_in(result) or ())
                value = (
                    self._nodes.with_axes("Squeeze", sizes, [0])
                    if step.op_type == "Size"
                    else sizes
                )
                _become(step, "Identity", [value])
        self._apply(set(shrunk))

    def _taken(self, name: str, place: Place, part: _Part) -> str:
        """The part of a whole tensor."""
        nodes, shape = self._nodes, self._shape(name)
        is_merged, axis = place != Place(place.axis), place.axis
        if is_merged:
            apart = (*shape[:axis], place.outer, part.length, place.inner, *shape[axis + 1 :])
            name, axis = self._reshaped(name, apart), axis + 1
        start, *rest = (self._vector([bound]) for bound in part.bounds)
        if rest:
            name = nodes.add("Slice", name, start, rest[0], nodes.constant([axis]), rest[1])
        else:
            name = nodes.add("Gather", name, start, axis=axis)
        return self._reshaped(name, _shrunk(shape, place, part)) if is_merged else name

    def _reshaped(self, name: str, shape: Shape) -> str:
        return self._nodes.add("Reshape", name, self._vector(shape), **self._zeros_as_given(shape))

    def _zeros_as_given(self, shape: Shape) -> dict[str, Any]:
        has_no_zero = all(never_below(dim, 1, self._ranges) for dim in shape)
        return {} if has_no_zero else {"allowzero": 1}

    def _vector(self, dims: Sequence[Dim]) -> str:
        if all(isinstance(dim, int) for dim in dims):
            return self._nodes.constant(dims)
        sizes = list(map(partial(self._nodes.computed, measure=self._measured), dims))
        return sizes[0] if len(sizes) == 1 else self._nodes.add("Concat", *sizes, axis=0)

    def _measured(self, dim: Dim) -> str | None:
        if name_of(dim) is None or name_of(dim) not in self._axes:
            return None
        (input, axis), nodes = self._axes[name_of(dim)], self._nodes
        return nodes.add("Gather", nodes.add("Shape", input), nodes.constant([axis]))

    def _apply(self, reshaped: set[str]) -> bool:
        graph, nodes = self._graph, self._nodes
        if not (nodes.nodes or reshaped):
            return False
        nodes.add_to(graph)
        remove(graph.value_info, lambda info: info.name in reshaped)
        remove_unused(graph, (info.name for info in graph.input))
        return True


def _shrunk(shape: Shape, place: Place, part: _Part) -> Shape:
    return (*shape[: place.axis], place.outer * part.size * place.inner, *shape[place.axis + 1 :])


def _become(step: OnnxNode, op: str, inputs: Sequence[str], **attributes: Any) -> None:
    step.proto.CopyFrom(helper.make_node(op, inputs, step.outputs, step.proto.name, **attributes))
