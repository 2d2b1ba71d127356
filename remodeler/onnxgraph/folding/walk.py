"""Runs one round: each node in running order, in subgraphs too, is replaced or stays."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Sequence

from remodeler.onnxgraph.file.protos import GraphProto, NodeProto
from remodeler.onnxgraph.folding import decided, evaluation, fusions
from remodeler.onnxgraph.folding import no_ops as idle
from remodeler.onnxgraph.folding.known_values import KnownValues, Rule
from remodeler.onnxgraph.graph.names import rename
from remodeler.onnxgraph.graph.nodes import Body, OnnxNode
from remodeler.onnxgraph.graph.ops import canonical_domain

RULES: tuple[Rule, ...] = (
    decided.stored_constant,
    idle.idle,
    decided.inferred_integers,
    evaluation.evaluated,
    fusions.reshaped_weight,
    fusions.joined_reshapes,
    fusions.joined_transposes,
    fusions.added_bias,
    fusions.hard_swish,
)

Seen = ChainMap[Hashable, OnnxNode]  # the nodes in scope, by what they compute


class Walk:
    def __init__(self, known: KnownValues) -> None:
        self.known = known
        self._equal: dict[str, str] = {}  # a value that is gone, and the one in its place

    def graph(self, body: Body, outer: Seen) -> None:
        """An output whose node is gone gets an Identity, which `tidying` drops where it can."""
        graph = body.graph
        nodes = self._nodes(body, graph, outer.new_child())
        for name in dict.fromkeys(info.name for info in graph.output):
            if name in self._equal:
                nodes.append(
                    NodeProto(op_type="Identity", input=[self._equal[name]], output=[name])
                )
        graph.ClearField("node")
        graph.node.extend(nodes)

    def _nodes(self, body: Body, home: GraphProto, seen: Seen) -> list[NodeProto]:
        known, kept = self.known, []
        given = {info.name for info in body.graph.input}  # a caller may replace such an initializer
        known.stored.update((t.name, t) for t in body.graph.initializer if t.name not in given)
        for step in body.steps:
            if not self._equal.keys().isdisjoint(step.inputs):
                fusions.rewire(step, self._in_place_of(step.inputs))
            equal: Sequence[str] | None
            is_standard = not canonical_domain(step.domain)
            if is_standard and (branch := self._taken_branch(step)):
                kept += self._nodes(branch, home, seen)
                _take_over(home, branch.graph)
                equal = self._in_place_of([info.name for info in branch.graph.output])
            else:
                equal = self._replacement(step, seen) if is_standard else None
                kept += known.new_nodes
                known.new_nodes.clear()
            if equal is None:
                for inner in step.bodies.values():
                    if all(info.name in known.values for info in inner.graph.output):
                        self.graph(inner, seen)
                    else:  # it cannot run, and folded in part it might not even load
                        rename(inner.graph, self._equal)
                known.makers.update(dict.fromkeys(step.outputs, step) if is_standard else ())
                kept.append(step.proto)
                continue
            for old, new in zip(step.outputs, equal, strict=True):
                if old and old != new:
                    self._equal[old] = new
                    known.readers[new] += known.readers[old] - (new in step.inputs)
        return kept

    def _in_place_of(self, names: Sequence[str]) -> Sequence[str]:
        return [self._equal.get(name, name) for name in names]

    def _taken_branch(self, step: OnnxNode) -> Body | None:
        test = self.known.numbers(step.inputs[0]) if step.op_type == "If" else None
        if not test:
            return None
        self.known.has_new_shapes = True
        return step.bodies["then_branch" if test[0] else "else_branch"]

    def _replacement(self, step: OnnxNode, seen: Seen) -> Sequence[str] | None:
        for rule in RULES:
            if (equal := rule(step, self.known)) is not None:
                return equal
        if step.bodies or evaluation.must_stay(step):
            return None
        attributes = sorted(each.SerializeToString() for each in step.proto.attribute)
        inputs, used = map(self.known.identity, step.inputs), map(bool, step.outputs)
        first = seen.setdefault((step.op_type, tuple(inputs), tuple(used), *attributes), step)
        return None if first is step else first.outputs


def _take_over(home: GraphProto, branch: GraphProto) -> None:
    home.initializer.extend(branch.initializer)
    home.sparse_initializer.extend(branch.sparse_initializer)
    home.value_info.extend(branch.value_info)
