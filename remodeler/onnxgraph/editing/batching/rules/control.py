"""If, Loop and Scan, where all rows take the same path."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from remodeler.onnxgraph.editing.batching.builder import Builder
from remodeler.onnxgraph.editing.batching.errors import NoRule
from remodeler.onnxgraph.editing.batching.node import BatchNode
from remodeler.onnxgraph.editing.batching.places import FRONT, Operand, Place
from remodeler.onnxgraph.editing.batching.registry import batch_rule
from remodeler.onnxgraph.editing.batching.row_moves import moved
from remodeler.onnxgraph.editing.batching.scope import BatchScope
from remodeler.onnxgraph.editing.batching.walk import walk
from remodeler.onnxgraph.file.protos import GraphProto
from remodeler.onnxgraph.shapes.values import Tensor

_BRANCHES = ("then_branch", "else_branch")


def _lasting(place: Place | None) -> Place | None:
    """A place that means the same outside a subgraph, and at any size."""
    return place if place is None or isinstance(place.outer, int) else FRONT


def _at(build: Builder, operand: Operand, place: Place | None) -> str:
    return moved(build, operand, place).name if place else operand.name


def _dtype(scope: BatchScope, name: str) -> int:
    value = scope.shapes[name]
    if not isinstance(value, Tensor) or value.shape is None:
        raise NoRule(f"`{name}` in its subgraph is no tensor of a known rank")
    return value.dtype


def _graph(
    scope: BatchScope, inputs: Sequence[Operand], places: Sequence[Place | None]
) -> GraphProto:
    """The subgraph that the scope has made, with the rows of its outputs at these places."""
    graph, build = scope.body.graph, scope.build
    return build.graph(
        {
            operand.name: (_dtype(scope, info.name), [None] * len(build.grown(*operand[1:3])))
            for info, operand in zip(graph.input, inputs, strict=True)
        },
        [
            (_at(build, operand, place), _dtype(scope, info.name))
            for info, operand, place in zip(graph.output, scope.outputs(), places, strict=True)
        ],
    )


@batch_rule("If")
def _if(node: BatchNode) -> list[Operand]:
    inferred = [node.scope.inferred.subgraphs.get((node.step.index, name)) for name in _BRANCHES]
    possible = [name for name, g in zip(_BRANCHES, inferred, strict=True) if g and g.can_run]
    test = node.scope.shapes[node.step.inputs[0]]
    if isinstance(test, Tensor) and test.elements in ((0,), (1,)):
        possible = [_BRANCHES[test.elements == (0,)]]
    node.require_shared(0)
    if len(possible) == 1:  # as where an exporter asks whether the batch is 1
        scope = node.scope.inner(node.step, possible[0], node.build)
        walk(scope, {})
        return scope.outputs()
    scopes = [node.scope.inner(node.step, name, node.build.inner()) for name in _BRANCHES]
    for scope in scopes:
        walk(scope, {})
    pairs = zip(*(scope.outputs() for scope in scopes), strict=True)
    found = [{a.place, b.place} - {None} for a, b in pairs]
    places = [FRONT if len(each) > 1 else _carried(next(iter(each), None)) for each in found]
    graphs = {name: _graph(s, [], places) for name, s in zip(_BRANCHES, scopes, strict=True)}
    return node.results(node.emit(node.names(), **graphs), places)


def _settled_body(
    node: BatchNode, places: list[Place | None], feeds: Callable[[int], int | None]
) -> tuple[BatchScope, list[Operand]]:
    """The body, once every input that an output `feeds` has rows if that output does."""
    while True:
        scope = node.scope.inner(node.step, "body", node.build.inner())
        names = [info.name for info in scope.body.graph.input]
        for name in names:
            _dtype(scope, name)
        inputs = [
            Operand(scope.build.fresh(name), scope.shape(name) or (), place)
            for name, place in zip(names, places, strict=True)
        ]
        walk(scope, dict(zip(names, inputs, strict=True)))
        gained = {
            index: _carried(output.place)
            for position, output in enumerate(scope.outputs())
            if output.place and (index := feeds(position)) is not None and not places[index]
        }
        if not gained:
            return scope, inputs
        for index, place in gained.items():
            places[index] = place


def _carried(place: Place | None) -> Place | None:
    """The size of a carried value may change, so its rows must lead their axis."""
    return FRONT if place and place.outer != 1 else place


def _stacked(place: Place | None, axis: int) -> Place | None:
    """The place, once the iterations are stacked along this axis."""
    if place is None or axis > place.axis:
        return place
    return Place(place.axis + 1, place.outer, place.added)


@batch_rule("Loop")
def _loop(node: BatchNode) -> list[Operand]:
    node.require_shared(0, 1)
    initial = [node.operand(index) for index in range(2, len(node.step.inputs))]
    places = [None, None, *(_carried(operand.place) for operand in initial)]
    scope, inputs = _settled_body(node, places, lambda i: i + 1 if i <= len(initial) else None)
    if places[1]:
        raise NoRule("the rows may stop after different numbers of iterations")
    gathered = [_lasting(operand.place) for operand in scope.outputs()[len(initial) + 1 :]]
    body = _graph(scope, inputs, [*places[1:], *gathered])
    starts = [_at(node.build, each, place) for each, place in zip(initial, places[2:], strict=True)]
    names = node.emit([*node.names()[:2], *starts], body=body)
    results = node.results(names, [*places[2:], *(_stacked(place, 0) for place in gathered)])
    # With no iteration, a runtime cannot tell how many rows the empty result has.
    return [*results[: len(initial)], *(node.pinned(each) for each in results[len(initial) :])]


@batch_rule("Scan")
def _scan(node: BatchNode) -> list[Operand]:
    operands = [operand for operand in node.operands() if operand]
    states = len(operands) - node.attribute("num_scan_inputs")
    axes = [*node.attribute("scan_input_axes", []), *node.attribute("scan_output_axes", [])]
    if node.build.opset < 9 or any(axes):
        raise NoRule("it scans along an inner axis")
    outside = [_carried(operand.place) for operand in operands]
    places = outside[:states]
    for index, place in enumerate(outside[states:], states):
        if place and place.axis == 0:
            place = outside[index] = Place(1, added=True)
        places.append(place and Place(place.axis - 1, place.outer, place.added))
    scope, inputs = _settled_body(node, places, lambda i: i if i < states else None)
    gathered = [_lasting(operand.place) for operand in scope.outputs()[states:]]
    body = _graph(scope, inputs, [*places[:states], *gathered])
    outside[:states] = places[:states]
    names = [_at(node.build, each, place) for each, place in zip(operands, outside, strict=True)]
    results = [*places[:states], *(_stacked(place, 0) for place in gathered)]
    return node.results(node.emit(names, body=body), results)
