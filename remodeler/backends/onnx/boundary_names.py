"""Gives a finished ONNX graph the names of a contract, and changes no node."""

from __future__ import annotations

from remodeler.appliers.onnx.graph import store_metadata
from remodeler.model.signature import SubnetSignature
from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.graph.names import Names, rename


def name_boundary(model: ModelProto, contract: SubnetSignature) -> None:
    """Its inputs and outputs are the contract's, by position."""
    graph = model.graph
    ends = zip([*graph.input, *graph.output], [*contract.inputs, *contract.outputs], strict=True)
    new = {info.name: tensor.name for info, tensor in ends}
    names = Names(graph, new.values())
    in_the_way = [name for name in new.values() if name in names.existing and name not in new]
    rename(graph, new | {name: names.fresh(f"{name}/inner") for name in in_the_way})
    graph.name = contract.name
    store_metadata(model, contract)
