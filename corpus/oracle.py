"""onnxruntime as the truth that inferred shapes are held to."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import onnx
import onnxruntime

from remodeler.dims import Dim, evaluate, name_of, symbols_of
from remodeler.onnxgraph.shapes.infer import Inference
from remodeler.onnxgraph.shapes.values import Tensor

_state = onnxruntime.capi.onnxruntime_pybind11_state
RUN_ERRORS = (_state.Fail, _state.InvalidArgument, _state.RuntimeException, _state.InvalidGraph)


def parse(text: str, opset: int = 21) -> onnx.ModelProto:
    """A model from `(inputs) => (outputs) <initializers> { nodes }` in ONNX's text syntax."""
    imports = f'"": {opset}, "com.microsoft": 1, "local": 1'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> test {text}")


def session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def runner(model: onnx.ModelProto):
    """A function from the inputs to every value of the main graph."""
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    names = [name for node in model.graph.node for name in node.output if name]
    del exposed.graph.output[:], exposed.graph.value_info[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    running = session(exposed)
    return lambda feeds: feeds | dict(zip(names, running.run(None, feeds), strict=True))


def solved_sizes(inference: Inference, truth: dict) -> dict[str, int]:
    """The size of each symbol, read from the first real shape in which it stands alone."""
    sizes: dict[str, int] = {}
    for name, value in (*inference.inputs.items(), *inference.graph.values.items()):
        if name in truth and isinstance(value, Tensor):
            for dim, size in zip(value.shape or (), truth[name].shape, strict=False):
                if symbol := name_of(dim):
                    sizes.setdefault(symbol, size)
    return sizes


def mistakes(inference: Inference, truth: dict) -> list[str]:
    """Each type, dim, element and constraint of the inference that this run contradicts."""
    sizes = solved_sizes(inference, truth)

    def differs(dim, real) -> bool:
        known = isinstance(dim, Dim | float) and symbols_of(dim) <= sizes.keys()
        return known and evaluate(dim, sizes) != real

    wrong = []
    for name, real in truth.items():
        value = inference.graph.values[name]
        if not isinstance(value, Tensor):
            continue
        shape = real.shape if value.shape is None else value.shape
        if (
            value.dtype not in (0, onnx.helper.np_dtype_to_tensor_dtype(real.dtype))
            or len(shape) != real.ndim
            or any(map(differs, shape, real.shape))
            or any(map(differs, value.elements or (), real.flat))
        ):
            found = real.tolist() if value.elements else ""
            wrong.append(f"{name} is {real.shape}{found}, not {value} {value.elements} at {sizes}")
    for constraint in inference.constraints:
        with suppress(KeyError):  # of a fresh symbol that no shape shows alone
            if not constraint.assumed and not constraint.holds(sizes):
                wrong.append(f"{constraint.describe()} does not hold at {sizes}")
    return wrong


def breaks_an_assumption(inference: Inference, truth: dict) -> bool:
    sizes = solved_sizes(inference, truth)
    return any(
        symbols_of(c.left) | symbols_of(c.right) <= sizes.keys() and not c.holds(sizes)
        for c in inference.constraints
        if c.assumed
    )


def random_feeds(inference: Inference, sizes: dict[str, int], seed: int = 0) -> dict:
    """Inputs at these sizes: floats around 0, and integers that are 0 or 1."""
    generator = np.random.default_rng(seed)
    feeds = {}
    for name, value in inference.inputs.items():
        shape = [evaluate(dim, sizes) for dim in value.shape]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.dtype)
        data = (
            generator.normal(size=shape) if dtype.kind == "f" else generator.integers(0, 2, shape)
        )
        feeds[name] = np.asarray(data, dtype)
    return feeds
