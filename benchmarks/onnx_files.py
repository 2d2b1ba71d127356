"""Pinning a symbol of an ONNX file: beside onnxruntime's tool, and as the weights pass 2 GB."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from benchmarks.process import cost_of, side_by_side
from corpus.real_models import fetch

WIDTH = 4096  # a layer's weight is 64 MiB


def pinning(model: Path, input: str, symbol: str, folder: Path) -> tuple[object, ...]:
    registry = folder / "shapes.yaml"
    registry.write_text(f"model: {{inputs: {{{input}: {{eval_symbols: {{{symbol}: 64}}}}}}}}")
    options = ("-c", registry, "--to", "onnx", "--no-verify", "-o", folder / "out")
    return sys.executable, "-m", "remodeler", "export", model, *options


def beside_onnxruntime() -> None:
    kokoro = fetch("kokoro")
    tool = (sys.executable, "-m", "onnxruntime.tools.make_dynamic_shape_fixed")
    pin = ("--dim_param", "sequence_length", "--dim_value", 64)
    ours, peer = side_by_side(
        lambda folder: [
            pinning(kokoro, "input_ids", "SEQUENCE_LENGTH", folder),
            (*tool, *pin, kokoro, folder / "peer.onnx"),
        ],
        rounds=3,
    )
    print(f"Kokoro: ours {ours}; make_dynamic_shape_fixed {peer}")
    print(f"{ours.seconds / peer.seconds:.2f}x the time, {ours.peak_mib / peer.peak_mib:.2f}x RAM")


def stack_of_layers(count: int, folder: Path) -> Path:
    layer = np.random.default_rng(0).random((WIDTH, WIDTH), np.float32)
    nodes, weights = [], []
    with (folder / "weights").open("wb") as file:
        for index in range(count):
            weight = onnx.TensorProto(name=f"w{index}", data_type=1, dims=layer.shape)
            weight.data_location = weight.EXTERNAL
            place = {"location": "weights", "offset": file.tell(), "length": layer.nbytes}
            for key, value in place.items():
                weight.external_data.add(key=key, value=str(value))
            layer.tofile(file)
            weights.append(weight)
            nodes.append(helper.make_node("MatMul", [f"x{index}", weight.name], [f"x{index + 1}"]))
    first, last = (helper.make_tensor_value_info(f"x{n}", 1, ["T", WIDTH]) for n in (0, count))
    graph = helper.make_graph(nodes, "stack", [first], [last], weights)
    opset = helper.make_opsetid("", 17)
    onnx.save(helper.make_model(graph, opset_imports=[opset], ir_version=10), folder / "stack.onnx")
    return folder / "stack.onnx"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        beside_onnxruntime()
        for count in (4, 48):
            cost = cost_of(*pinning(stack_of_layers(count, folder), "x0", "T", folder))
            print(f"{count / 16} GiB of external weights: {cost}")
