"""How much of real models each tool resolves: `python -m benchmarks.fillshape_coverage`.

A value is dynamic if its shape in onnxruntime differs between three sizes of input. It is resolved
if its written shape uses no symbol but the inputs'.
"""

from __future__ import annotations

import re
from collections import Counter
from functools import partial

import onnx
import onnx_ir

from benchmarks.fillshape import MODELS, OURS, RIVAL, TOOLS, forked
from corpus.node_cases import tensor_cases, verdict
from corpus.oracle import runner
from corpus.real_runs import dynamic_values, erased, feeds_for
from remodeler.onnxgraph.shapes.infer import infer_shapes
from remodeler.onnxgraph.shapes.typeprotos import declared_dims

_WORD = re.compile(r"[A-Za-z_][\w.]*")
_FUNCTIONS = {"min", "max", "Min", "Max", "Mod", "floor", "ceiling"}


def filled_by(tool: str, model: onnx.ModelProto) -> onnx.GraphProto:
    prepare, infer = TOOLS[tool]
    prepared = prepare(model)
    result = infer(prepared)
    if tool == RIVAL:
        return onnx_ir.to_proto(prepared).graph
    return (model if tool == OURS else result).graph


def coverage(tool: str, model: onnx.ModelProto, dynamic: list[str]) -> str:
    graph = filled_by(tool, model)

    def words(dims: list) -> set[str]:
        return {word for dim in dims for word in _WORD.findall(str(dim))} - _FUNCTIONS

    given = words([d for info in graph.input for d in declared_dims(info.type) or () if d])
    written = {info.name: declared_dims(info.type) for info in (*graph.value_info, *graph.output)}
    full = [dims for dims in map(written.get, dynamic) if dims is not None and None not in dims]
    resolved = sum(words(dims) <= given for dims in full)
    fresh = words([dim for dims in full for dim in dims]) - given
    return (
        f"{resolved / len(dynamic):.1%} ({len(full) / len(dynamic):.0%} full, {len(fresh)} fresh)"
    )


if __name__ == "__main__":
    print(f"{'':13}", *(f"{tool:>29}" for tool in TOOLS))
    for name in MODELS:
        model = erased(name)
        inference, run = infer_shapes(model), runner(model)
        runs = [{k: v.shape for k, v in run(feeds).items()} for feeds in feeds_for(name, inference)]
        dynamic = dynamic_values(runs, inference.inputs)
        cells = (forked(partial(coverage, tool, model, dynamic)) or "fails" for tool in TOOLS)
        print(f"{name:13}", *(f"{cell:>29}" for cell in cells), flush=True)
    verdicts = Counter(verdict(model, shapes) for _, model, shapes in tensor_cases())
    print(f"\nONNX's {verdicts.total()} node cases: {dict(verdicts)}")
