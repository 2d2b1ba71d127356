"""fillshape's speed and memory beside its peers: `python -m benchmarks.fillshape`.

Each inference is timed in a forked process, so that no tool finds its caches warm.
"""

from __future__ import annotations

import gc
import logging
import multiprocessing
import os
import sys
import tempfile
import time
from functools import partial
from math import inf
from pathlib import Path
from statistics import geometric_mean

import onnx
import onnx_ir
from onnx import helper
from onnx_shape_inference import infer_symbolic_shapes
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

from benchmarks.process import Cost, cost_of
from corpus.real_models import fetch
from corpus.real_runs import erased
from remodeler.onnxgraph.shapes.fill import fill_shapes

MODELS = ("minilm", "ocr-detector", "silero-vad", "distilgpt2", "piper", "kokoro")
REPEATS = 3
PATIENCE = 30  # seconds for one inference
OURS, RIVAL = "remodeler", "onnx-shape-inference"
# How each tool gets its model, which is not timed, and how it infers.
TOOLS = {
    OURS: (lambda model: model, fill_shapes),
    RIVAL: (onnx_ir.from_proto, infer_symbolic_shapes),
    "onnxruntime": (
        lambda model: model,
        partial(SymbolicShapeInference.infer_shapes, auto_merge=True),
    ),
    "onnx": (lambda model: model, lambda m: onnx.shape_inference.infer_shapes(m, data_prop=True)),
}


def forked(function):
    """The function's result in a child process; None if it fails or takes too long."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def child():
        gc.freeze()  # or some tool pays for a collection among this benchmark's own objects
        logging.disable()
        os.chdir(scratch)  # onnxruntime's tool dumps a model that it gives up on, weights and all
        try:
            sender.send(function())
        except Exception:
            sender.send(None)

    with tempfile.TemporaryDirectory() as scratch:
        process = context.Process(target=child)
        process.start()
        result = receiver.recv() if receiver.poll(PATIENCE) else None
        process.kill()
        process.join()
    return result


def inference_seconds(tool: str, model: onnx.ModelProto) -> float:
    prepare, infer = TOOLS[tool]

    def timed() -> float:
        prepared = prepare(model)
        start = time.process_time()
        infer(prepared)
        return time.process_time() - start

    best = inf
    for _ in range(REPEATS):
        if (seconds := forked(timed)) is None:
            break
        best = min(best, seconds)
    return best


def command_cost(*arguments: object) -> Cost:
    return cost_of(sys.executable, *arguments, repeats=REPEATS)


def compare_inference() -> None:
    print(f"{'inference, CPU ms':18}", *(f"{tool:>21}" for tool in TOOLS))
    times = []
    for name in MODELS:
        model = erased(name)
        times.append({tool: inference_seconds(tool, model) for tool in TOOLS})
        cells = ("fails" if t == inf else f"{t * 1000:.0f}" for t in times[-1].values())
        print(f"{name:18}", *(f"{cell:>21}" for cell in cells), flush=True)
    for tool in list(TOOLS)[1:]:
        ratios = [row[tool] / row[OURS] for row in times if row[tool] != inf]
        print(f"{tool} takes {geometric_mean(ratios):.1f}x our time, on {len(ratios)} models")


def compare_commands(output: Path) -> None:
    print(f"\n{'whole command':18} {OURS:>21} {RIVAL:>21}")
    ratios = []
    for name in MODELS:
        ours = command_cost("-m", "remodeler", "fillshape", fetch(name), "-o", output)
        rival = command_cost("-m", "onnx_shape_inference", fetch(name), "-o", output)
        ratios.append(ours.seconds / rival.seconds)
        print(f"{name:18}", f"{ours!s:>21} {rival!s:>21}", flush=True)
    print(f"ours takes {geometric_mean(ratios):.2f}x the time of {RIVAL}")
    copy = "import onnx, sys; onnx.save(onnx.load(sys.argv[1]), sys.argv[2])"
    cost = command_cost("-c", copy, fetch("kokoro"), output)
    print(f"onnx.load + onnx.save of kokoro: {cost}")


def stacked_blocks(count: int) -> onnx.ModelProto:
    """Blocks of shape arithmetic, each with a data-dependent size of its own."""
    block = onnx.parser.parse_graph("""block (float[B, T, 8] x) => (float[] y) {
        two = Constant<value_ints=[2, -1]>()
        lead = Shape<end=2>(x)
        target = Concat<axis=0>(lead, two)
        heads = Reshape(x, target)
        keys = Transpose<perm=[0, 1, 3, 2]>(heads)
        scores = MatMul(heads, keys)
        mixed = MatMul(scores, heads)
        hits = NonZero(mixed)
        shape = Shape(x)
        merged = Reshape(mixed, shape)
        y = Add(x, merged)
    }""")
    nodes = []
    for index in range(count):
        names = {"x": f"y{index - 1}" if index else "x"}
        for node in block.node:
            nodes.append(helper.make_node(node.op_type, [], [f"{node.output[0]}{index}"]))
            nodes[-1].input.extend(names.get(name, f"{name}{index}") for name in node.input)
            nodes[-1].attribute.extend(node.attribute)
    outputs = [helper.make_tensor_value_info(f"y{count - 1}", onnx.TensorProto.FLOAT, None)]
    return helper.make_model(helper.make_graph(nodes, "stack", block.input, outputs))


def compare_sizes() -> None:
    models = [stacked_blocks(count) for count in (500, 5000)]
    small, large = (inference_seconds(OURS, model) for model in models)
    sizes = " and ".join(f"{len(model.graph.node):,}" for model in models)
    print(f"\n{sizes} nodes: {small:.2f} s and {large:.2f} s, or {large / small:.1f}x")


if __name__ == "__main__":
    fill_shapes(stacked_blocks(1))  # imports the rules, as the peers have theirs by now
    infer_symbolic_shapes(onnx_ir.from_proto(stacked_blocks(1)))
    compare_inference()
    with tempfile.TemporaryDirectory() as folder:
        compare_commands(Path(folder, "out.onnx"))
    compare_sizes()
