"""An ONNX model through the whole of the IR, and through onnxruntime beside it."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from remodeler.ir.conversion import convert
from remodeler.ir.file.writer import write_model
from remodeler.ir.runtime.session import Session
from remodeler.verification.comparison import compare


def parsed(text: str, opset: int = 20, **weights) -> onnx.ModelProto:
    """A model from the text of its graph. Keywords are its initializers."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {text}')
    for name, data in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(data), name))
    return model


def converted(model: onnx.ModelProto, contract=None, skip=()):
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "model.onnx"))
        return convert(Path(folder, "model.onnx"), contract, skip=skip).model


def session_of(model) -> Session:
    with tempfile.TemporaryDirectory() as folder:
        write_model(model, Path(folder, "model.rir"))
        return Session(Path(folder, "model.rir"))


def reference(model: onnx.ModelProto | Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options)


def assert_same(got, expected, tolerance: float = 1e-4) -> None:
    for ours, theirs in zip(got, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert (fault := compare(ours, theirs, tolerance).fault) is None, fault


def noise(*shape: int, dtype: str = "float32") -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)
