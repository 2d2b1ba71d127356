"""Records the result of each op as ExecuTorch computes it.

A delegate shows no inner tensor, so the program is lowered again with each as an output.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from executorch.runtime import Runtime
from torch.export import ExportedProgram

from remodeler.appliers.examples import Array
from remodeler.appliers.pytorch.tensors import to_array, to_tensor
from remodeler.backends.executorch.lowering import lowered
from remodeler.backends.mobile.native import native_log
from remodeler.backends.pt2.inner_values import record_of_nodes
from remodeler.providers.inner_values import Record
from remodeler.providers.pytorch.calls import exporting


def record_of_program(program: ExportedProgram, arrays: Sequence[Array]) -> Record:
    inputs = tuple(to_tensor(array, torch.device("cpu")).contiguous() for array in arrays)
    with exporting(torch.nn.Module()), native_log():
        module = program.run_decompositions({}).module(check_guards=False)
        graph = module.graph
        tapped = [
            node
            for node in graph.nodes
            if node.op == "call_function" and isinstance(node.meta.get("val"), torch.Tensor)
        ]
        graph.output_node().args = (tuple(tapped),)
        graph.set_codegen(torch.fx.graph.CodeGen())
        module.recompile()
        opened = torch.export.export(torch.fx.GraphModule(module, graph), inputs)
        loaded = Runtime.get().load_program(lowered(opened).file.buffer)
        results = loaded.load_method("forward").execute(inputs)
    nodes = [*graph.find_nodes(op="placeholder"), *tapped]
    pairs = zip(nodes, (*inputs, *results[-len(tapped) :]), strict=True)
    return record_of_nodes(graph, {node.name: to_array(x.contiguous()) for node, x in pairs})
