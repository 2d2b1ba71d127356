"""Records the result of each node in a run of an exported program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from remodeler.appliers.examples import Array
from remodeler.appliers.pytorch.tensors import to_array, to_tensor
from remodeler.providers.inner_values import GraphStep, Record, record_of_graph
from remodeler.providers.pytorch.calls import restored
from remodeler.torch_internals import pytree


def record_of_program(program: torch.export.ExportedProgram, arrays: Sequence[Array]) -> Record:
    module, given = program.module(check_guards=False), iter(arrays)
    leaves = [
        to_tensor(next(given), leaf.device) if hasattr(leaf, "device") else leaf
        for leaf in pytree.tree_leaves(program.example_inputs)
    ]
    recorder = _Recorder(module)
    with restored(module):
        recorder.run(*leaves, enable_io_processing=False)
    return record_of_nodes(module.graph, recorder.arrays)


def record_of_nodes(graph: torch.fx.Graph, arrays: Mapping[str, Array]) -> Record:
    nodes = list(graph.nodes)
    steps = (
        GraphStep(
            _name(node), str(node.target), [n.name for n in node.all_input_nodes], [node.name]
        )
        for node in nodes
        if node.op != "placeholder"
    )
    inputs = [node.name for node in nodes if node.op == "placeholder"]
    return record_of_graph(steps, inputs, arrays)


def _name(node: torch.fx.Node) -> str:
    """With its submodule, as TorchScript would name it."""
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return f"/{paths[-1]}/{node.name}" if paths and paths[-1] else node.name


class _Recorder(torch.fx.Interpreter):
    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__(module)
        self.arrays: dict[str, Array] = {}

    def run_node(self, node: torch.fx.Node) -> Any:
        result = super().run_node(node)
        if node.op != "get_attr" and isinstance(result, torch.Tensor):
            self.arrays[node.name] = to_array(result)
        return result
