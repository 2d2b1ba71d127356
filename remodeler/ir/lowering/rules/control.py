"""If, Loop and Scan."""

from __future__ import annotations

from collections.abc import Sequence

from remodeler.dims import Dim, bounds, symbol
from remodeler.ir import ops
from remodeler.ir.builder import literal
from remodeler.ir.graph import Graph, Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.scope import LoweringScope, Value
from remodeler.ir.lowering.source import SourceNode
from remodeler.ir.lowering.walk import lower_graph
from remodeler.onnxgraph.file.protos import GraphProto
from remodeler.onnxgraph.shapes.values import Comparison

_BRANCHES = ("then_branch", "else_branch")
_LIMITS = "carried sequences, and a value whose rank changes"


def _inner(node: SourceNode, attribute: str, inline: bool = False) -> LoweringScope:
    shapes = node.scope.shapes.subgraphs.get((node.step.index, attribute))
    if shapes is None:
        raise Unsupported(f"the shapes in its `{attribute}` are not known")
    return node.scope.inner(shapes, inline)


def _run(
    node: SourceNode, scope: LoweringScope, graph: GraphProto, kept: Sequence[int]
) -> list[Value]:
    name = node.build.name
    values = lower_graph(scope, graph, [graph.output[index].name for index in kept])
    node.build.name = scope.build.name = name
    return values


def _tensors(values: Sequence[Value]) -> list[Tensor]:
    if not all(isinstance(value, Tensor) for value in values):
        raise Unsupported("a subgraph gives a sequence")
    return [value for value in values if isinstance(value, Tensor)]


def _emit(
    node: SourceNode, op: ops.Op, inputs: Sequence[Tensor], places: Sequence[int]
) -> list[Tensor]:
    """Each output has the sizes that inference found for the source's output at its place."""
    types = [
        ops.Type(
            dtype, known if (known := node.inferred(place)) and len(known) == len(dims) else dims
        )
        for (dtype, dims), place in zip(op.infer(inputs), places, strict=True)
    ]
    return list(node.build.node(op, *inputs, types=types).outputs)


@lowers("If", limits="branches that both can run, and differ in rank or give a sequence")
def _if(node: SourceNode) -> list[Value]:
    build, condition = node.build, node.build.reshape(node[0], ())
    kept = [index for index in range(len(node.step.outputs)) if node.gives(index)]
    taken = _decided(node)
    if taken is None and len(viable := [b for b in _BRANCHES if _can_run(node, b)]) == 1:
        (taken,) = viable
        build.node(_requirement(node, condition, taken == "then_branch"))
    if taken is not None:
        values = _run(node, _inner(node, taken, inline=True), node.attribute(taken), kept)
    else:
        branches = []
        for name in _BRANCHES:
            scope = _inner(node, name)
            outputs = _tensors(_run(node, scope, node.attribute(name), kept))
            branches.append(Graph([], scope.build.nodes, outputs))
        values = [*_emit(node, ops.If(*branches), [condition], kept)]
    by_place = dict(zip(kept, values, strict=True))
    return [by_place.get(index, []) for index in range(len(node.step.outputs))]


def _decided(node: SourceNode) -> str | None:
    test = node.elements(0)[0]
    if isinstance(test, Comparison):
        low, high = bounds(node.build.simplify(test.difference), node.scope.lowering.ranges)
        if test.relation == ">=":
            test = 1 if low >= 0 else 0 if high < 0 else None
        elif low == high or not low <= 0 <= high:
            test = int((low == 0) == (test.relation == "=="))
    return _BRANCHES[not test] if isinstance(test, int) else None


def _can_run(node: SourceNode, branch: str) -> bool:
    """Inference drops a branch that must fail, and gives the rank of the one that the rest fits."""
    shapes = node.scope.shapes.subgraphs.get((node.step.index, branch))
    if shapes is None:
        return False
    scope = node.scope.inner(shapes)
    for index, info in enumerate(node.attribute(branch).output):
        due, given = node.inferred(index), scope.shape(info.name)
        if due is not None and (given is None or len(given) != len(due)):
            return False
    return True


def _requirement(node: SourceNode, condition: Tensor, truth: bool) -> ops.Require:
    test = node.elements(0)[0]
    margin = node.scope.translated(test.difference) if isinstance(test, Comparison) else None
    if not isinstance(test, Comparison) or margin is None:
        return ops.Require(node.build.measure(condition), "equal", int(truth))
    if test.relation == ">=":
        return ops.Require(margin, "reach", 0) if truth else ops.Require(-1, "reach", margin)
    return ops.Require(margin, "equal" if (test.relation == "==") == truth else "differ_from", 0)


class _Body:
    """The body of a loop, with an input for the iteration and for each carried value."""

    def __init__(self, node: SourceNode, names: Sequence[str], initial: Sequence[Tensor]) -> None:
        self.node, self.scope = node, _inner(node, "body")
        self.build = self.scope.build
        self.build.name = node.build.name
        self.iteration = Tensor("iteration", "int64", ())
        self.inputs, self.defines = [self.iteration], list[str]()
        for name, first in zip(names, initial, strict=True):
            shape = self.scope.shape(name)
            if shape is None:
                raise Unsupported(f"the rank of `{name}` changes from one iteration to the next")
            self.inputs.append(Tensor(name, first.dtype, tuple(map(self._sized, shape))))
            self.scope.lowered[name] = self.inputs[-1]
            self.scope.learn(name, self.inputs[-1])

    def _sized(self, dim: Dim | None) -> Dim:
        if dim is not None:
            return dim
        self.defines.append(self.build.new_symbol())
        return symbol(self.defines[-1])

    def run(self) -> list[Tensor]:
        graph = self.node.attribute("body")
        return _tensors(_run(self.node, self.scope, graph, range(len(graph.output))))

    def loop(self, condition: Tensor, outputs: Sequence[Tensor]) -> ops.Loop:
        return ops.Loop(
            Graph(self.inputs, self.build.nodes, [condition, *outputs], tuple(self.defines))
        )


@lowers("Loop", limits=_LIMITS)
def _loop(node: SourceNode) -> list[Tensor]:
    build, initial, always = node.build, node.tensors(2), literal(True, "bool")
    iteration, running, *names = (info.name for info in node.attribute("body").input)
    body = _Body(node, names, initial)
    for name, scalar in ((iteration, body.iteration), (running, always)):
        body.scope.lowered[name] = body.build.with_rank(scalar, len(body.scope.shape(name) or ()))
    goes_on, *outputs = body.run()
    limit = build.reshape(node[0], ()) if node.has(0) else literal(2**63 - 1, "int64")
    starts = build.reshape(node[1], ()) if node.has(1) else always
    op = body.loop(body.build.reshape(goes_on, ()), outputs)
    return _emit(node, op, [limit, starts, *initial], range(len(outputs)))


@lowers("Scan", since=9, limits=_LIMITS)
def _scan(node: SourceNode) -> list[Tensor]:
    build, tensors, always = node.build, node.tensors(), literal(True, "bool")
    names = [info.name for info in node.attribute("body").input]
    states = len(tensors) - node.attribute("num_scan_inputs")

    def setting(name: str, index: int) -> int:
        listed = node.attribute(name, None)
        return int(listed[index]) if listed else 0

    body = _Body(node, names[:states], tensors[:states])
    for index, (name, x) in enumerate(zip(names[states:], tensors[states:], strict=True)):
        axis = node.axis(setting("scan_input_axes", index), x.rank)
        length = x.shape[axis]
        x = build.flip(x, axis) if setting("scan_input_directions", index) else x
        body.scope.lowered[name] = body.build.emit(ops.Gather(axis), x, body.iteration)
    op = body.loop(always, body.run())
    inputs = [build.scalar(length), always, *tensors[:states]]
    types = op.infer(inputs)
    for index in range(states, len(types)):
        item = op.body.outputs[index + 1]
        sizes = (dim if isinstance(dim, int) else None for dim in item.shape)
        types[index] = ops.Type(item.dtype, (length, *sizes))
    results = list(build.node(op, *inputs, types=types).outputs)
    for index, y in enumerate(results[states:]):
        y = build.flip(y, 0) if setting("scan_output_directions", index) else y
        axis = node.axis(setting("scan_output_axes", index), y.rank)
        results[states + index] = build.move_axis(y, 0, axis)
    return results
