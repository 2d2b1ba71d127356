"""Adds nodes that make an ONNX file fail at sizes where it would give a wrong answer.

ONNX has no assertion. Each check is a Reshape that fits only while its rule holds, and is named
by the rule, since a runtime's error gives the name of the node.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

from remodeler.appliers.onnx.fills import Fills
from remodeler.dims import symbol
from remodeler.dims.conditions import AllOf, Comparison, Condition
from remodeler.model.dtypes import FLOATS, INTEGER_RANGES
from remodeler.model.errors import VerificationError
from remodeler.model.plan import SubnetPlan
from remodeler.onnxgraph.file.file import open_model
from remodeler.onnxgraph.file.initializers import PLAIN_INITIALIZERS, freeze_initializers
from remodeler.onnxgraph.graph.builder import OLDEST_OPSET, NodeBuilder
from remodeler.onnxgraph.graph.names import Names, rename
from remodeler.onnxgraph.graph.ops import opset_of
from remodeler.verification.outside import Rule, has_rules, unchecked_rules
from remodeler.verification.study import Study
from remodeler.verification.subjects import Artifact

_RESHAPED = {*FLOATS, *INTEGER_RANGES, "bool", "object"}  # the types that every runtime can


def with_size_checks(artifact: Artifact, study: Study) -> Artifact:
    """An ONNX file gets the checks that it needs, before it is verified."""
    if not (artifact.onnx_file and study.sampler.samples and has_rules(study)):
        return artifact
    runtime = artifact.load()
    if not (rules := unchecked_rules(study, runtime)):
        return replace(artifact, load=lambda: runtime)
    _add_checks(artifact.onnx_file, study.plan, rules)
    note = f"it fails unless the sizes keep these rules: {'; '.join(rule.words for rule in rules)}"
    return replace(artifact, verify_more=lambda: [*artifact.verify_more(), note])


def _add_checks(path: Path, plan: SubnetPlan, rules: Sequence[Rule]) -> None:
    """One output passes through them, so that no tool removes them as unused."""
    with open_model(path) as file:
        model, graph = file.model, file.model.graph
        opset = opset_of(model) or 0
        made = {name for node in graph.node for name in node.output}
        tensors = (t for t in plan.final.outputs if t.name in made and t.dtype in _RESHAPED)
        if (carrier := next(tensors, None)) is None or opset < OLDEST_OPSET:
            raise VerificationError(
                f"it would answer at sizes that the model refuses, and cannot check that "
                f"{rules[0].words}; pin the symbol with `eval_symbols`"
            )
        nodes = NodeBuilder(Names(graph, ()), opset)
        fills, rank = Fills(nodes, plan.model_copy(update={"inputs": ()}), ()), len(carrier.shape)
        zeros = nodes.constant([0] * rank)  # as a shape, they keep each size
        for rule in rules:
            if rule.same_size:
                excess = _spread_of(rule.same_size, fills)
            else:
                excess = _excess(rule.condition, fills)
            zeros = nodes.add("Reshape", zeros, nodes.add("Add", excess, nodes.constant([rank])))
            nodes.nodes[-1].name = nodes.names.fresh(rule.words)
            zeros = nodes.add("Add", zeros, zeros)  # onnxruntime would fuse two Reshapes, wrongly
        unchecked = nodes.names.fresh("unchecked")
        nodes.add("Reshape", unchecked, zeros, output=carrier.name)
        rename(graph, {carrier.name: unchecked})
        next(info for info in graph.output if info.name == unchecked).name = carrier.name
        if model.ir_version < PLAIN_INITIALIZERS:
            freeze_initializers(model)
        graph.initializer.extend(nodes.constants)
        graph.node.extend(nodes.nodes)
        file.save(path)


def _excess(condition: Condition, fills: Fills) -> str:
    """A tensor of shape [1], which is 0 where the condition holds, and else more."""
    nodes = fills.nodes
    if isinstance(condition, bool):
        return nodes.constant([int(not condition)])
    if not isinstance(condition, Comparison):
        op = "Add" if isinstance(condition, AllOf) else "Min"
        parts = [_excess(part, fills) for part in condition.parts]
        return reduce(lambda a, b: nodes.arithmetic(op, a, b), parts)
    if condition.relation == ">=":
        return nodes.arithmetic("Max", fills.size(-condition.dim), nodes.constant([0]))
    distance = nodes.add("Abs", fills.size(condition.dim))
    if condition.relation == "==":
        return distance
    lack = nodes.add("Sub", nodes.constant([1]), distance)
    return nodes.arithmetic("Max", lack, nodes.constant([0]))


def _spread_of(name: str, fills: Fills) -> str:
    """0 where all the inputs' axes of that symbol have one size."""
    nodes = fills.nodes
    first, *others = (
        nodes.add("Gather", nodes.add("Shape", tensor.name), nodes.constant([axis]))
        for tensor in fills.plan.final.inputs
        for axis, dim in enumerate(tensor.shape)
        if dim == symbol(name)
    )
    gaps = [nodes.add("Abs", nodes.add("Sub", other, first)) for other in others]
    return reduce(lambda a, b: nodes.add("Add", a, b), gaps)
