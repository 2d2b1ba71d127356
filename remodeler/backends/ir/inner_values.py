"""Records the result of each node in a run of an IR file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from remodeler.appliers.examples import Array
from remodeler.contracts.contract import Contract
from remodeler.ir.file.reader import read_model
from remodeler.ir.graph import Layout
from remodeler.ir.runtime.arrays import to_numpy, to_torch
from remodeler.ir.runtime.program import Memory, Program
from remodeler.providers.inner_values import GraphStep, Record, record_of_graph


def record_of_model(path: Path, arrays: Sequence[Array]) -> Record:
    model, memory = read_model(path), Memory()
    graph = model.graph
    tensors = [*graph.inputs, *(tensor for node in graph.nodes for tensor in node.outputs)]
    program = Program(replace(graph, outputs=tensors), memory)
    sizes = Contract(model.contract).solve([array.shape for array in arrays])
    with torch.inference_mode():
        results = program.run(list(memory.initial), sizes, list(map(to_torch, arrays)))
    names = {tensor: f"{i}:{tensor.name}" for i, tensor in enumerate(tensors)}  # labels may repeat
    found = {}
    for tensor, result in zip(tensors, results, strict=True):
        array = np.array(to_numpy(result.contiguous()))
        found[names[tensor]] = np.moveaxis(array, -1, 1) if tensor.layout is Layout.NHWC else array
    steps = (
        GraphStep(
            node.name,
            type(node.op).__name__,
            [names[tensor] for tensor in node.reads() if tensor in names],
            [names[tensor] for tensor in node.outputs],
        )
        for node in graph.nodes
    )
    return record_of_graph(steps, [names[tensor] for tensor in graph.inputs], found)
