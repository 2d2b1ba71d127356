"""Loop, Scan and SequenceMap: shapes that hold in every iteration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from remodeler.dims import Dim
from remodeler.onnxgraph.file.dtypes import BOOL, INT64, UNDEFINED
from remodeler.onnxgraph.file.protos import ValueInfoProto
from remodeler.onnxgraph.shapes.errors import (
    BodyConflictError,
    Conflict,
    ShapeConflictError,
    Undecidable,
)
from remodeler.onnxgraph.shapes.facts import Facts
from remodeler.onnxgraph.shapes.node import ShapeNode
from remodeler.onnxgraph.shapes.registry import shape_rule
from remodeler.onnxgraph.shapes.typeprotos import declared_dims
from remodeler.onnxgraph.shapes.values import Maybe, PartialShape, Tensor, TensorList, Value, either

_VARIES = "it changes from one iteration to the next"


class _Body:
    """A subgraph that runs many times. A symbol made within it holds for one iteration only."""

    def __init__(self, node: ShapeNode) -> None:
        self.node = node
        self._body = node.body("body")
        self.graph = self._body.graph
        self.facts: Facts = node.facts  # of the latest pass
        self._age = len(node.facts.symbols.age)
        self._varying: set[Dim] = set()  # the symbols that stand for carried sizes

    def run(self, inputs: Sequence[Value]) -> list[Value]:
        if len(inputs) != len(self.graph.input):
            raise Conflict(f"the body takes {len(self.graph.input)} inputs, but gets {len(inputs)}")
        self.facts = self.node.facts.branch()
        scope = self.node.scope.inner(self.facts)
        self.node.scope.subgraphs[self.node.step.index, "body"] = scope
        names = [info.name for info in self.graph.input]
        try:
            return scope.run_graph(self._body, dict(zip(names, inputs, strict=True)))
        except ShapeConflictError as error:
            raise BodyConflictError(str(error)) from None

    def converge(
        self, before: Sequence[Value], initial: Sequence[Value], after: Sequence[Value], skip: int
    ) -> tuple[list[Value], list[Value]]:
        """Generalize the carried values until the body keeps them: these, and its outputs.

        `before` and `after` are its other inputs, and `skip` outputs precede the carried ones.
        """
        carried = [_without_contents(value) for value in initial]
        while True:
            outputs = self.run([*before, *carried, *after])
            produced = [self._lasting(value) for value in outputs[skip : skip + len(carried)]]
            general = [either(a, b, self._widen) for a, b in zip(carried, produced, strict=True)]
            if list(map(_outline, general)) == list(map(_outline, carried)):
                return carried, outputs
            carried = general

    def _widen(self, current: Dim, produced: Dim) -> Dim:
        if current in self._varying or self.facts.simplify(current - produced) == 0:
            return current
        varying = self.node.fresh(_VARIES)
        self._varying.add(varying)
        return varying

    def _lasting(self, value: Value) -> Value:
        """A sequence gathers tensors of many iterations, whose own symbols then differ."""
        if isinstance(value, Maybe):
            return Maybe(self._lasting(value.content))
        if isinstance(value, TensorList):
            return replace(value, shape=self.invariant_shape(value.shape), items=None)
        return value

    def invariant(self, dim: Dim | None) -> Dim | None:
        if dim is None:
            return None
        steady = (d for d in (dim, self.facts.simplify(dim)) if not self._is_local(d))
        return next(steady, None)

    def _is_local(self, dim: Dim) -> bool:
        return self.facts.symbols.is_newer(dim, self._age)

    def invariant_shape(self, shape: PartialShape | None) -> PartialShape | None:
        return shape and tuple(map(self.invariant, shape))

    def final(self, initial: Value, carried: Value, produced: Value, trips: Dim) -> Value:
        """A carried value once the last iteration is over."""
        starts: dict[Dim, Dim] = {}
        either(carried, initial, starts.setdefault)

        def last(current: Dim, next_one: Dim) -> Dim:
            if current not in self._varying:
                return current
            growth, steady = self.invariant(next_one - current), self.invariant(next_one)
            if growth is not None and current in starts:
                return starts[current] + growth * trips
            if steady is not None and self.node.facts.at_least(trips, 1):
                return steady
            return self.node.fresh(_VARIES)

        return either(carried, self._lasting(produced), last)

    def stacked(self, value: Value, trips: Dim, axis: int = 0) -> Tensor:
        if not isinstance(value, Tensor) or value.shape is None:
            return Tensor(value.dtype if isinstance(value, Tensor) else UNDEFINED, None)
        dims = [self.invariant(dim) for dim in value.shape]
        dims = [self.node.fresh(_VARIES) if dim is None else dim for dim in dims]
        dims.insert(self.node.axis(axis, len(dims) + 1), trips)
        return Tensor(value.dtype, tuple(dims))


def _without_contents(value: Value) -> Value:
    if isinstance(value, Maybe):
        return Maybe(_without_contents(value.content))
    if isinstance(value, TensorList):
        return replace(value, items=None)
    return Tensor(value.dtype, value.shape) if isinstance(value, Tensor) else value


def _outline(value: Value) -> object:
    if isinstance(value, Maybe):
        return [_outline(value.content)]
    return type(value), getattr(value, "shape", None), getattr(value, "length", None)


def _counter(info: ValueInfoProto, dtype: int, element: Dim) -> Tensor:
    return Tensor(dtype, (1,) * len(declared_dims(info.type) or ()), (element,))


@shape_rule("Loop")
def _loop(node: ShapeNode) -> list[Value]:
    body, facts = _Body(node), node.facts
    initial = [node.value(index) for index in range(2, len(node.inputs))]
    iteration = node.fresh("it is the number of the iteration")
    counters = [
        _counter(body.graph.input[0], INT64, iteration),
        _counter(body.graph.input[1], BOOL, 1),
    ]
    try:
        carried, (goes_on, *outputs) = body.converge(counters, initial, [], skip=1)
    except BodyConflictError:
        if _trip_count(node, never_breaks=True) != 0:
            raise
        del node.scope.subgraphs[node.step.index, "body"]
        return initial
    trips = _trip_count(node, isinstance(goes_on, Tensor) and goes_on.elements == (1,))
    finals = [body.final(*values, trips) for values in zip(initial, carried, outputs, strict=False)]
    stacks = [body.stacked(value, trips) for value in outputs[len(initial) :]]
    if not facts.at_least(trips, 1):
        # Without an iteration, onnxruntime makes each size 0 that the body does not declare.
        ran = facts.min(trips, 1)
        for stack in stacks:
            if stack.shape:
                stack.shape = (
                    trips,
                    *(d if isinstance(d, int) else d * ran for d in stack.shape[1:]),
                )
    return [*finals, *stacks]


def _trip_count(node: ShapeNode, never_breaks: bool) -> Dim:
    limit = node.scalar(0) if node.has(0) else None
    starts = node.scalar(1) if node.has(1) else 1
    if starts == 0 or (isinstance(limit, Dim) and node.facts.at_least(0, limit)):
        return 0
    if starts == 1 and never_breaks and limit is not None:
        return node.facts.max(limit, 0) if isinstance(limit, Dim) else node.size(limit)
    trips = node.fresh("the number of iterations depends on the data")
    if starts == 1 and (
        not node.has(0) or (isinstance(limit, Dim) and node.facts.at_least(limit, 1))
    ):
        node.facts.narrow(trips - 1)
    return trips


@shape_rule("Scan", since=9)
def _scan(node: ShapeNode) -> list[Value]:
    states = len(node.inputs) - node.attribute("num_scan_inputs")
    slices: list[Value] = []
    lengths: list[Dim] = []
    input_axes = node.attribute("scan_input_axes", None) or [0] * (len(node.inputs) - states)
    for index, axis in enumerate(input_axes, states):
        dims = list(node.shape(index))
        lengths.append(dims.pop(node.axis(axis, len(dims))))
        node.facts.require_equal(lengths[0], lengths[-1], "the lengths of the scanned inputs")
        slices.append(Tensor(node.dtype(index), tuple(dims)))
    body, trips = _Body(node), lengths[0]
    initial = [node.value(index) for index in range(states)]
    carried, outputs = body.converge([], initial, slices, skip=0)
    output_axes = node.attribute("scan_output_axes", None) or [0] * (len(outputs) - states)
    return [
        *(body.final(*values, trips) for values in zip(initial, carried, outputs, strict=False)),
        *(body.stacked(v, trips, a) for v, a in zip(outputs[states:], output_axes, strict=True)),
    ]


@shape_rule("SequenceMap")
def _sequence_map(node: ShapeNode) -> list[Value]:
    first, body = node.value(0), _Body(node)
    if not isinstance(first, TensorList):
        raise Undecidable(f"`{node.step.inputs[0]}` is not known to be a sequence of tensors")
    values = [node.value(index) for index in range(len(node.inputs))]
    items = [Tensor(v.dtype, v.shape) if isinstance(v, TensorList) else v for v in values]
    outputs = body.run([node.scope.settle(node, item, _VARIES) for item in items])
    return [
        TensorList(output.dtype, body.invariant_shape(output.shape), first.length)
        for output in outputs
        if isinstance(output, Tensor)
    ]
