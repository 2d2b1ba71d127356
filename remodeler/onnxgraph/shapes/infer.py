"""The engine's entry point, and its result."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from remodeler.dims import Dim, Ranges, symbols_of
from remodeler.model.errors import RemodelerError
from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.graph.nodes import Body, ordered_nodes
from remodeler.onnxgraph.graph.ops import canonical_domain
from remodeler.onnxgraph.shapes.facts import Constraint, Facts
from remodeler.onnxgraph.shapes.functions import require_modest_calls
from remodeler.onnxgraph.shapes.inputs import read_inputs
from remodeler.onnxgraph.shapes.scope import ShapeScope, Shared
from remodeler.onnxgraph.shapes.symbols import Origin, Symbols
from remodeler.onnxgraph.shapes.typeprotos import describe
from remodeler.onnxgraph.shapes.values import Shape, Tensor, Value


@dataclass(frozen=True)
class GraphShapes:
    """The values that one graph defines. A branch that can never run may be missing."""

    values: dict[str, Value]
    subgraphs: dict[tuple[int, str], GraphShapes]  # by node index and attribute name
    can_run: bool

    def walk(self, only_running: bool = True) -> Iterator[GraphShapes]:
        if self.can_run or not only_running:
            yield self
            for subgraph in self.subgraphs.values():
                yield from subgraph.walk(only_running)


@dataclass(frozen=True)
class Inference:
    """Symbols go by their identifiers here; `symbols.spell` gives the model's own spelling."""

    inputs: dict[str, Value]  # as they were given, before anything was learnt of their symbols
    graph: GraphShapes
    symbols: Symbols
    constraints: tuple[Constraint, ...]
    # What the constraints come to for single symbols, where they say anything:
    ranges: Ranges
    multiples: Mapping[str, int]
    equalities: Mapping[str, Dim]  # a symbol frozen by a constant is here with an int
    simplify: Callable[[Dim], Dim]
    warnings: tuple[str, ...]

    def fresh_symbols(self) -> dict[str, Origin]:
        """The symbols in the shapes that are not the inputs', in the order they arose."""
        shapes = {getattr(v, "shape", None) for g in self.graph.walk() for v in g.values.values()}
        used = {name for shape in shapes for dim in shape or () for name in symbols_of(dim)}
        return {name: origin for name, origin in self.symbols.origins.items() if name in used}

    def describe(self, value: Value) -> str:
        """As in `float[batch, 3]`."""
        return describe(value, self.symbols.spell)


def declared_inputs(model: ModelProto) -> tuple[dict[str, Value], Symbols]:
    """The inputs as `infer_shapes` will see them, and their symbols."""
    symbols = Symbols()
    return read_inputs(model.graph, symbols), symbols


def infer_shapes(
    model: ModelProto,
    input_shapes: Mapping[str, Sequence[Dim]] | None = None,
    ranges: Ranges | None = None,
    *,
    keep: bool = False,
    hindsight: bool = True,
) -> Inference:
    """Infer every value of the model, which is left unchanged.

    `input_shapes` replace the declared shapes of those inputs, and `ranges` bound their symbols.
    With `keep`, the shapes declared for other values fill in what cannot be inferred.
    Without `hindsight`, a value is as the nodes up to its own show it, whatever later ones force.
    """
    inputs, symbols = declared_inputs(model)
    for name, shape in (input_shapes or {}).items():
        declared = inputs.get(name)
        if not isinstance(declared, Tensor):
            raise RemodelerError(f"the model has no tensor input `{name}`")
        for identifier in sorted(set().union(*map(symbols_of, shape)) - symbols.age.keys()):
            symbols.named(identifier)
        inputs[name] = Tensor(declared.dtype, tuple(shape))
    opsets = {canonical_domain(entry.domain): entry.version for entry in model.opset_import}
    if not opsets and model.ir_version >= 3:
        raise RemodelerError("the model names no opset: it is incomplete, or was cut short")
    functions = {(canonical_domain(f.domain), f.name, f.overload): f for f in model.functions}
    require_modest_calls(model.graph, functions)
    facts = Facts(symbols, dict(ranges or {}))
    shared = Shared(functions, keep, lookahead_left=8192 + 2 * len(model.graph.node))
    scope = ShapeScope(shared, facts, opsets)
    scope.run_graph(Body(model.graph, ordered_nodes(model.graph.node)), inputs)
    return Inference(
        inputs=inputs,
        graph=_final_shapes(scope, facts.simplify) if hindsight else _first_shapes(scope),
        symbols=symbols,
        constraints=tuple(facts.constraints.values()),
        ranges=facts.ranges,
        multiples=facts.multiples,
        equalities={name: facts.simplify(dim) for name, dim in facts.replaced.items()},
        simplify=facts.simplify,
        warnings=tuple(_warnings(scope)),
    )


def _first_shapes(scope: ShapeScope) -> GraphShapes:
    values = {name: value for name, value in scope.values.items() if value is not None}
    subgraphs = {key: _first_shapes(inner) for key, inner in scope.subgraphs.items()}
    return GraphShapes(values, subgraphs, scope.can_run)


def _final_shapes(scope: ShapeScope, outer: Callable[[Dim], Dim]) -> GraphShapes:
    """What later nodes force holds for earlier values too."""

    @cache
    def simplify(dim: Dim) -> Dim:
        return outer(scope.facts.simplify(dim))

    @cache
    def is_final(shape: Shape | None) -> bool:
        return all(simplify(dim) == dim for dim in shape or ())

    values = {
        name: value
        if isinstance(value, Tensor) and not value.has_symbolic_elements and is_final(value.shape)
        else value.mapped(simplify)
        for name, value in scope.values.items()
        if value is not None
    }
    subgraphs = {key: _final_shapes(inner, simplify) for key, inner in scope.subgraphs.items()}
    return GraphShapes(values, subgraphs, scope.can_run)


def _warnings(scope: ShapeScope) -> Iterator[str]:
    yield from scope.warnings
    for subgraph in scope.subgraphs.values():
        if subgraph.can_run:
            yield from _warnings(subgraph)
