"""The walk over one ONNX graph, which joins each rule's result with what inference found."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from remodeler.dims import Dim, Ranges, name_of, substitute, symbols_of
from remodeler.ir import ops
from remodeler.ir.builder import Builder, constant
from remodeler.ir.graph import InvalidGraph, Node, Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.registry import LATEST_OPSET, ExtraRules, Rule, Value, entries
from remodeler.ir.lowering.source import Source
from remodeler.ir.lowering.weights import Weights, dtype_of
from remodeler.ir.ops.base import need_equal
from remodeler.model.errors import cause_of
from remodeler.onnxfile.protos import GraphProto, TensorProto
from remodeler.shapes import values
from remodeler.shapes.dtypes import BOOL, INT32, INT64
from remodeler.shapes.infer import GraphShapes
from remodeler.shapes.registry import canonical_domain
from remodeler.shapes.steps import Step, ordered_steps

# What a rule raises on a node that breaks its op's schema.
_MALFORMED = (ArithmeticError, LookupError, TypeError, ValueError)


class Lost(Exception):
    """A value is missing because the node that makes it was refused."""


def _leaving_nothing_unread(rule: Rule, node: Source) -> Tensor | Sequence[Value]:
    """A runtime's own ops gain inputs and attributes with no new version to show it."""
    results = rule(node)
    if unread := node.unread():
        raise Unsupported(f"there is no rule for its {', '.join(unread)}")
    return results


@dataclass
class Lowering:
    """What all scopes of one model share."""

    weights: Weights
    opset: int
    ranges: Ranges
    rules: ExtraRules
    refusals: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))


@dataclass
class Scope:
    lowering: Lowering
    build: Builder
    shapes: GraphShapes
    inferred: ChainMap[str, values.Value]
    lowered: ChainMap[str, Value | TensorProto | None]
    # Each symbol of the inference that has a size here, as a dim of the IR.
    symbols: dict[str, Dim]
    needed: set[str] = field(default_factory=set)

    def inner(self, shapes: GraphShapes, inline: bool = False) -> Scope:
        """The scope of a subgraph. One that is `inline` adds its nodes to this graph."""
        return replace(
            self,
            build=self.build if inline else Builder(self.build.simplify, self.build.serials),
            shapes=shapes,
            inferred=self.inferred.new_child(shapes.values),
            lowered=self.lowered.new_child(),
            symbols=self.symbols if inline else dict(self.symbols),
        )

    def run(self, graph: GraphProto, outputs: Sequence[str]) -> list[Value]:
        """Lower the nodes that these outputs depend on."""
        for stored in graph.initializer:
            self.lowered.maps[0].setdefault(stored.name, stored)
        self.needed = set(outputs)
        steps = []
        for step in reversed(ordered_steps(graph.node)):
            if not self.needed.isdisjoint(step.outputs):
                self.needed.update(filter(None, step.reads))
                steps.append(step)
        for step in reversed(steps):
            self._lower(step)
        return [self.value(name) for name in outputs]

    def value(self, name: str) -> Value:
        if name not in self.lowered:
            raise Unsupported(f"`{name}` is a sparse tensor")
        found = self.lowered[name]
        if found is None:
            raise Lost
        if isinstance(found, TensorProto):
            found = constant(self.lowering.weights.array(found), name)
            next(names for names in self.lowered.maps if name in names)[name] = found
        return found

    def translated(self, dim: Dim) -> Dim | None:
        return substitute(dim, self.symbols) if symbols_of(dim) <= self.symbols.keys() else None

    def shape(self, name: str) -> tuple[Dim | None, ...] | None:
        found = self.inferred.get(name)
        if not isinstance(found, values.Tensor) or found.shape is None:
            return None
        return tuple(map(self.translated, found.shape))

    def elements(self, name: str) -> list[values.Element | None] | None:
        found = self.inferred.get(name)
        if not isinstance(found, values.Tensor) or found.elements is None:
            return None
        return [self.translated(e) if isinstance(e, Dim) else e for e in found.elements]

    def learn(self, name: str, tensor: Tensor) -> None:
        """Where inference gave an axis a symbol of its own, that symbol is this tensor's size."""
        for theirs, ours in zip(self._inferred_shape(name) or (), tensor.shape, strict=False):
            if symbol := name_of(theirs):
                self.symbols.setdefault(symbol, ours)

    def _inferred_shape(self, name: str) -> values.Shape | None:
        return getattr(self.inferred.get(name), "shape", None)

    def _lower(self, step: Step) -> None:
        name = step.proto.name or next(filter(None, step.outputs))
        self.build.name, first = name, len(self.build.nodes)
        try:
            results = self._from_dims(step) or self._rule(step)(Source(self, step))
            listed = [results] if isinstance(results, Tensor) else results
            if not self.needed.isdisjoint(step.outputs[len(listed) :]):
                raise Unsupported(f"only {len(listed)} of its outputs can be read")
            for output, result in zip(step.outputs, listed, strict=False):
                if output in self.needed:
                    if isinstance(result, Tensor):
                        self._adopt(output, result, self.build.nodes[first:])
                    self.lowered[output] = result
            return
        except Lost:
            pass
        except (Unsupported, InvalidGraph) as error:
            self.lowering.refusals[step.op_type, str(error)].append(name)
        except _MALFORMED as error:
            reason = f"it does not follow its schema ({cause_of(error)})"
            self.lowering.refusals[step.op_type, reason].append(name)
        for output in filter(None, step.outputs):
            self.lowered[output] = self._stand_in(output)

    def _rule(self, step: Step) -> Rule:
        opset, domain = self.lowering.opset, canonical_domain(step.domain)
        if rule := self.lowering.rules.get((domain, step.op_type)):
            return rule
        entry = entries().get((domain, step.op_type))
        if entry is None:
            raise Unsupported("there is no rule for this op" + f" of `{domain}`" * bool(domain))
        if domain:
            return partial(_leaving_nothing_unread, entry.rule)
        if opset < entry.since:
            raise Unsupported(f"its rule starts at opset {entry.since}, and the model has {opset}")
        if opset > LATEST_OPSET:
            raise Unsupported(f"the rules end at opset {LATEST_OPSET}, and the model has {opset}")
        return entry.rule

    def _from_dims(self, step: Step) -> Tensor | None:
        """Shape arithmetic that inference resolved needs none of the nodes that led to it."""
        found = self.inferred.get(step.outputs[0])
        if len(step.outputs) > 1 or not isinstance(found, values.Tensor) or found.shape is None:
            return None
        if found.dtype not in (INT64, INT32, BOOL) or values.static_count(found.shape) is None:
            return None
        elements = self.elements(step.outputs[0])
        dims = [element for element in elements or () if isinstance(element, Dim)]
        if dims != elements or any(isinstance(d, int) and not -(2**63) <= d < 2**63 for d in dims):
            return None
        vector, dtype = self.build.dims(dims), dtype_of(found.dtype)
        if vector.data is not None:
            vector = constant(vector.data.astype(dtype), step.outputs[0])
        return self.build.cast(self.build.reshape(vector, found.shape), dtype)

    def _adopt(self, name: str, tensor: Tensor, emitted: Iterable[Node]) -> None:
        """Inference knows what the whole graph forces, so its dims are the simpler ones."""
        self.learn(name, tensor)
        shape = self.shape(name)
        if shape is not None and len(shape) != tensor.rank:
            raise Unsupported(f"it has rank {tensor.rank}, where inference gives {len(shape)}")
        pairs = list(zip(shape or tensor.shape, tensor.shape, strict=True))
        for theirs, ours in pairs:
            need_equal(ours if theirs is None else theirs, ours, "the inferred and lowered sizes")
        for node in reversed(list(emitted)):
            if tensor in node.outputs:
                tensor.name = name
                tensor.shape = tuple(
                    ours if theirs is None or name_of(ours) in node.defines else theirs
                    for theirs, ours in pairs
                )
            if tensor in node.outputs or node.defines:  # an earlier tensor cannot use its symbols
                return

    def _stand_in(self, name: str) -> Tensor | None:
        """Takes the place of a refused node's output, so that later refusals are listed too."""
        found, shape = self.inferred.get(name), self.shape(name)
        if not isinstance(found, values.Tensor) or shape is None:
            return None
        try:
            types = [ops.Type(dtype_of(found.dtype), shape)]
        except Unsupported:
            return None
        (tensor,) = self.build.node(ops.Iota(0), types=types).outputs
        self.learn(name, tensor)
        return tensor
