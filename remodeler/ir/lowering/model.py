"""Lowers a whole ONNX model to the IR."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from math import inf

from remodeler.contracts.contract import Contract
from remodeler.dims import Dim, Ranges, symbol, symbols_of
from remodeler.ir.builder import Builder
from remodeler.ir.dtypes import DTYPES
from remodeler.ir.graph import Graph, Model, Tensor
from remodeler.ir.lowering.boundary import declared_contract, with_outputs
from remodeler.ir.lowering.errors import Unsupported, UnsupportedOps
from remodeler.ir.lowering.registry import ExtraRules
from remodeler.ir.lowering.requirements import requirements
from remodeler.ir.lowering.scope import Lost, Lowering, LoweringScope
from remodeler.ir.lowering.walk import lower_graph
from remodeler.ir.lowering.weights import Weights
from remodeler.ir.ops import Require
from remodeler.model.errors import RemodelerError, cause_of
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import listing
from remodeler.onnxgraph.file.file import OnnxFile
from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.graph.ops import canonical_domain
from remodeler.onnxgraph.shapes.infer import declared_inputs, infer_shapes


def lower(
    file: OnnxFile, contract: SubnetSignature | None = None, rules: ExtraRules | None = None
) -> Model:
    """Raises `UnsupportedOps` with every node that cannot be lowered."""
    source = _without_functions(file.model)
    signature = contract or declared_contract(source)
    serials = count(1)
    graph, ranges = _graph_with_inputs(source, signature, serials)
    inference = infer_shapes(source, {x.name: x.shape for x in graph.inputs}, ranges)
    opsets = {canonical_domain(entry.domain): entry.version for entry in source.opset_import}
    scope = LoweringScope(
        Lowering(Weights(file), opsets.get("", 1), inference.ranges, rules or {}),
        Builder(inference.simplify, serials),
        inference.graph,
        ChainMap(inference.graph.values),
        ChainMap({x.name: x for x in graph.inputs}),
        {name: symbol(name) for name in ranges},
    )
    names = list(dict.fromkeys(info.name for info in source.graph.output))
    if contract is not None:
        _same_names("outputs", names, [tensor.name for tensor in contract.outputs])
        names = [tensor.name for tensor in contract.outputs]
    pending = _require(scope, requirements(inference, ranges))
    graph.outputs = _outputs(scope, source, names)
    _require(scope, pending)
    graph.nodes = scope.build.nodes
    return Model(contract or with_outputs(signature, names, graph.outputs), graph)


def _without_functions(model: ModelProto) -> ModelProto:
    if not model.functions:
        return model
    from onnx.inliner import inline_local_functions  # slow to import, and seldom needed

    try:
        return inline_local_functions(model)
    except Exception as error:
        raise RemodelerError(f"its functions cannot be inlined: {cause_of(error)}") from None


def _same_names(side: str, found: list[str], due: list[str]) -> None:
    if set(found) != set(due):
        raise RemodelerError(
            f"the graph has the {side} {listing(found)}, but the contract has {listing(due)}"
        )


def _graph_with_inputs(
    source: ModelProto, signature: SubnetSignature, serials: Iterator[int]
) -> tuple[Graph, Ranges]:
    """An axis whose size the contract does not give gets a symbol that the graph defines."""
    _same_names("inputs", list(declared_inputs(source)[0]), [x.name for x in signature.inputs])
    contract = Contract(signature)
    ranges: dict[str, tuple[float, float]] = {
        name: (contract.ranges[name].least, contract.ranges[name].greatest)
        for name in contract.readings
    }
    defines: list[str] = []

    def sized(dim: Dim | None) -> Dim:
        if dim is not None and symbols_of(dim) <= contract.readings.keys():
            return dim
        defines.append(f"size{next(serials)}")
        return symbol(defines[-1])

    if strays := [x for x in signature.inputs if x.dtype not in DTYPES]:
        raise UnsupportedOps({("input", f"the IR has no type {x.dtype}"): [x.name] for x in strays})
    inputs = [Tensor(x.name, x.dtype, tuple(map(sized, x.shape))) for x in signature.inputs]
    return Graph(inputs, [], [], tuple(defines)), ranges | dict.fromkeys(defines, (0, inf))


def _require(scope: LoweringScope, pending: dict[Require, str]) -> dict[Require, str]:
    """Emit those whose symbols have their sizes by now, and give the rest back."""
    rest = {}
    for requirement, cause in pending.items():
        left, right = scope.translated(requirement.left), scope.translated(requirement.right)
        if left is None or right is None:
            rest[requirement] = cause
        else:
            scope.build.name = cause
            scope.build.node(replace(requirement, left=left, right=right))
    return rest


def _outputs(scope: LoweringScope, source: ModelProto, names: list[str]) -> list[Tensor]:
    refusals = scope.lowering.refusals
    try:
        values = lower_graph(scope, source.graph, names)
    except Lost:
        values = []
    except Unsupported as error:
        values, refusals["output", str(error)] = [], names
    for name, value in zip(names, values, strict=False):
        if not isinstance(value, Tensor):
            refusals["output", "it is a sequence"].append(name)
    if refusals:
        raise UnsupportedOps(refusals)
    return [value for value in values if isinstance(value, Tensor)]
