"""Has ExecuTorch lower a program, with all that it can handed to XNNPACK."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import torch
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.utils.configs import get_transform_passes
from executorch.exir.lowered_backend_module import get_lowered_backend_modules
from executorch.exir.schema import KernelCall
from torch.export import ExportedProgram

from remodeler.backends.executorch.reader import engine
from remodeler.backends.executorch.transposes import without_round_trips
from remodeler.backends.mobile.delegation import delegation_note

_ON_SIZES = ("executorch_prim::", "aten::sym_")


class Lowered(NamedTuple):
    file: Any
    note: str


def lowered(program: ExportedProgram, *, is_quantized: bool = False) -> Lowered:
    engine()  # it brings the kernels that a narrow table is lowered to
    with (
        without_round_trips(),
        # torch would choose a convolution's kernel by the batch, and so hold that below 16.
        torch.backends.mkldnn.flags(enabled=False),
        torch.backends.nnpack.flags(enabled=False),
    ):
        edge = exir.to_edge_transform_and_lower(
            program,
            transform_passes=get_transform_passes(),
            partitioner=[XnnpackPartitioner()],
            compile_config=exir.EdgeCompileConfig(_check_ir_validity=False),
        )
        parts = get_lowered_backend_modules(edge.exported_program().graph_module)
        config = exir.ExecutorchBackendConfig(do_quant_fusion_and_const_prop=is_quantized)
        file = edge.to_executorch(config)
    return Lowered(file, _delegation(parts, file.executorch_program.execution_plan[0]))


def _delegation(parts: list[Any], method: Any) -> str:
    taken = sum(
        node.op == "call_function" and node.target is not operator.getitem
        for part in parts
        for node in part.original_module.graph.nodes
    )
    calls = (each.instr_args for chain in method.chains for each in chain.instructions)
    ops = (method.operators[call.op_index] for call in calls if isinstance(call, KernelCall))
    left = [op.name.partition("::")[2] for op in ops if not op.name.startswith(_ON_SIZES)]
    return delegation_note(taken, left, len(parts))
