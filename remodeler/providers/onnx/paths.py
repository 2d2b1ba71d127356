"""Describes an ONNX graph as one path, since an edit keeps all of its branches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from math import prod

from remodeler.dims import Dim, symbols_of
from remodeler.dims.conditions import Comparison, Condition, negated, symbols_in_condition
from remodeler.onnxgraph.file.protos import GraphProto, NodeProto
from remodeler.onnxgraph.shapes import values
from remodeler.onnxgraph.shapes.infer import Inference
from remodeler.providers.assumptions import Guard, Path, refuses
from remodeler.search.costs import Work

_SAME_VALUES = frozenset(
    """Identity Cast Reshape Squeeze Unsqueeze Flatten Transpose Slice Gather GatherElements Expand
    Tile ReduceMax ReduceMin""".split()  # noqa: SIM905
)
_BOOL = 9


def path_of(
    graph: GraphProto, inference: Inference, known: set[str], needs: Mapping[Condition, str]
) -> Path:
    shapes = _Shapes(graph, inference, known)
    assumed = (negated(each.condition) for each in inference.constraints if each.assumed)
    work = Counter(map(shapes.work, graph.node))
    bounds = {i: shapes.greatest(output.name) for i, output in enumerate(graph.output)}
    return Path(
        [Guard(condition, reason, refuses) for condition, reason in needs.items()],
        corners=[c for c in (*assumed, *shapes.tests()) if symbols_in_condition(c) <= known],
        work=[Work(*each, count) for each, count in work.items() if each],
        has_unknown_work=None in work or any(n.op_type in ("Loop", "Scan") for n in graph.node),
        greatest={i: bound for i, bound in bounds.items() if bound is not None},
    )


class _Shapes:
    def __init__(self, graph: GraphProto, inference: Inference, known: set[str]) -> None:
        self._graph, self._values, self._known = graph, inference.graph.values, known
        self._makers = {name: node for node in graph.node for name in node.output}

    def _of(self, name: str) -> tuple[Dim, ...] | None:
        shape = getattr(self._values.get(name), "shape", None)
        is_known = shape is not None and all(
            dim is not None and symbols_of(dim) <= self._known for dim in shape
        )
        return shape if is_known else None

    def _elements(self, name: str) -> tuple[object, ...]:
        return getattr(self._values.get(name), "elements", None) or ()

    def tests(self) -> Iterator[Condition]:
        """Both ways of each `If` that sizes decide."""
        for node in self._graph.node:
            if node.op_type != "If":
                continue
            for test in self._elements(node.input[0]):
                if isinstance(test, values.Comparison):
                    yield (way := Comparison(test.difference, test.relation))
                    yield negated(way)

    def work(self, node: NodeProto) -> tuple[Dim, Dim] | None:
        made = self._of(next(filter(None, node.output), ""))
        if made is None:
            return None
        first, second = (self._of(name) or (1,) for name in (*node.input, "", "")[:2])
        each: Dim = 1
        if "Conv" in node.op_type:
            each = prod(second[1:])
        elif "MatMul" in node.op_type or node.op_type in ("Gemm", "Einsum"):
            each = first[-1]
        elif node.op_type in ("LSTM", "GRU", "RNN"):
            each = 8 * second[-1]
        elif "Attention" in node.op_type and len(made) > 1:
            return prod(made) * made[-2] // 64 + prod(made), 128
        return prod(made), each

    def greatest(self, name: str) -> Dim | None:
        """A bound on the values of an integer tensor."""
        while (node := self._makers.get(name)) is not None:
            if getattr(self._values.get(name), "dtype", None) == _BOOL:
                return 1
            if len(elements := self._elements(name)) == 1 and _is_dim(elements[0], self._known):
                return elements[0]  # type: ignore[return-value]
            if node.op_type not in _SAME_VALUES:
                return self._made_by(node, name)
            name = node.input[0]
        return None

    def _made_by(self, node: NodeProto, name: str) -> Dim | None:
        given, made = self._of(next(iter(node.input), "")), self._of(name)
        if not given:
            return None
        axis = next((each.i for each in node.attribute if each.name == "axis"), None)
        if node.op_type in ("ArgMax", "ArgMin"):
            return given[axis or 0] - 1
        if node.op_type == "TopK" and name == node.output[1]:
            return given[-1 if axis is None else axis] - 1
        if node.op_type == "ReduceSum" and made is not None and prod(made) != 0:
            each = self.greatest(node.input[0])
            return None if each is None else each * (prod(given) // prod(made))
        return None


def _is_dim(element: object, known: set[str]) -> bool:
    return isinstance(element, Dim) and symbols_of(element) <= known
