"""Calls onnxruntime's converters and quantisers, each with the settings that lose least."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from onnx import ModelProto

from remodeler.appliers.examples import Array
from remodeler.backends.onnx.precision.biases import correct_biases
from remodeler.patches import silenced

_BLOCK = 32  # weights to a scale; the default of 128 loses much more, and saves little
_INT8_PRODUCTS = 4  # MatMulNBits' `accuracy_level`, which has the fast kernels


@contextmanager
def _quiet() -> Iterator[None]:
    """The tools log much, and would set up the root logger of a program that has none."""
    root, stand_in = logging.getLogger(), logging.NullHandler()
    root.addHandler(stand_in)
    try:
        with silenced():
            yield
    finally:
        root.removeHandler(stand_in)


with _quiet():
    from onnxruntime import quantization
    from onnxruntime.quantization.calibrate import TensorsData
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
    from onnxruntime.quantization.onnx_model import ONNXModel
    from onnxruntime.quantization.quant_utils import add_infer_metadata
    from onnxruntime.transformers import float16

NOT_IN_FLOAT16 = frozenset(float16.DEFAULT_OP_BLOCK_LIST)


def to_float16(part: ModelProto) -> ModelProto:
    with _quiet():
        result: ModelProto = float16.convert_float_to_float16(
            part, keep_io_types=True, disable_shape_infer=True
        )
    return result


def to_dynamic_int8(part: ModelProto, folder: Path) -> ModelProto:
    """The weights are unsigned, since sums of signed ones saturate on x86 without VNNI."""
    with TemporaryDirectory(dir=folder) as own, _quiet():
        path = Path(own, "part.onnx")
        quantization.quantize_dynamic(
            part,
            path,
            per_channel=True,
            weight_type=quantization.QuantType.QUInt8,
            use_external_data_format=True,
        )
        return onnx.load(path)


def to_static_int8(
    part: ModelProto,
    ranges: Mapping[str, tuple[Array, Array]],
    means: Mapping[str, Array],
    unrounded: Collection[str],
) -> ModelProto:
    """The `unrounded` outputs stay floats. Weights have 7 bits, so that no CPU's sums saturate."""
    add_infer_metadata(part)
    stored = {tensor.name: tensor for tensor in part.graph.initializer}
    convolutions = [n for n in part.graph.node if n.op_type == "Conv" and n.input[0] in means]
    weights = {n.name: onnx.numpy_helper.to_array(stored[n.input[1]]) for n in convolutions}
    input_means = {node.name: means[node.input[0]] for node in convolutions}
    with _quiet():
        quantizer = quantization.QDQQuantizer(
            part,
            per_channel=True,
            reduce_range=True,
            weight_qType=quantization.QuantType.QInt8,
            activation_qType=quantization.QuantType.QUInt8,
            tensors_range=TensorsData(quantization.CalibrationMethod.MinMax, dict(ranges)),
            nodes_to_quantize=[],
            nodes_to_exclude=[],
            op_types_to_quantize=sorted({node.op_type for node in part.graph.node}),
            extra_options={},
        )
        result: ModelProto = quantizer.quantize_model()
    correct_biases(result.graph, weights, input_means)
    makers = {name: node for node in result.graph.node for name in node.output}
    for name in unrounded:
        if (last := makers.get(name)) and last.op_type == "DequantizeLinear":
            floats = makers[last.input[0]].input[0]
            last.CopyFrom(onnx.helper.make_node("Identity", [floats], [name]))
    return result


def to_narrow_weights(part: ModelProto, bits: int) -> ModelProto:
    with _quiet():
        ONNXModel(part).replace_gemm_with_matmul()
        quantizer = MatMulNBitsQuantizer(part, bits, _BLOCK, accuracy_level=_INT8_PRODUCTS)
        quantizer.process()
    result: ModelProto = quantizer.model.model
    return result
