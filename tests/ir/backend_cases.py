"""ONNX's backend node cases, each held to the outputs and the tolerance that it comes with."""

from __future__ import annotations

import warnings
from functools import cache

import numpy as np
import onnx
from onnx import numpy_helper

from remodeler.ir.lowering.errors import UnsupportedOps
from tests.ir.running import converted, session_of

SMALL = 64  # elements of an input that may become an initializer


@cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        return collect_testcases()


def _array(data):
    return numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else data


def _is_parameter(position: int, data) -> bool:
    return position > 0 and isinstance(data, np.ndarray | np.generic) and data.size <= SMALL


def _inverse_dft(x, axis=1):
    y = np.fft.ifft(x[..., 0] + 1j * x[..., 1], axis=int(axis))
    return np.stack([y.real, y.imag], -1)


def _causal_attention(query, key, value):
    scores = query @ key.swapaxes(2, 3) / np.sqrt(query.shape[3])
    weights = np.tril(np.exp(scores))
    return weights / weights.sum(3, keepdims=True) @ value


# The stored outputs of these carry NumPy's rounding: 1.9e-7 for 0, and float16 at each step.
# They are held, with the same tolerance, to the result in float64.
EXACT = {
    "test_dft_inverse": _inverse_dft,
    "test_dft_inverse_opset19": _inverse_dft,
    "test_attention_4d_causal_fp16_expanded": _causal_attention,
}


def is_random(model: onnx.ModelProto) -> bool:
    """The expanded Bernoulli cases, whose stored outputs are one draw of many."""
    return any(node.op_type == "RandomUniformLike" for node in model.graph.node)


def passes(case, form: str) -> bool:
    """False where the case is refused as unsupported. A wrong result raises.

    The cases feed axes and scales as inputs, and that is the form `fed`. `stored` makes a constant
    of each small input but the first, as real models do. `dynamic` also gives the first input a
    symbol for each axis that is not empty.
    """
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    inputs, outputs = ([_array(data) for data in side] for side in case.data_sets[0])
    if case.name in EXACT:
        outputs = [EXACT[case.name](*(x.astype(float) for x in inputs)).astype(outputs[0].dtype)]
    feeds = {}
    for position, (info, data) in enumerate(zip(list(model.graph.input), inputs, strict=True)):
        if form != "fed" and info.type.HasField("tensor_type") and _is_parameter(position, data):
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(data), info.name))
            model.graph.input.remove(info)
        else:
            feeds[info.name] = data
    if form == "dynamic" and model.graph.input:
        for axis, dim in enumerate(model.graph.input[0].type.tensor_type.shape.dim):
            if dim.dim_value:
                dim.dim_param = f"D{axis}"
    try:
        lowered = converted(model)
    except UnsupportedOps:
        return False
    for got, expected in zip(session_of(lowered).run(feeds).values(), outputs, strict=True):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if is_random(model):
            assert set(got.flat) <= {0, 1}
        elif got.dtype.kind in "biu":
            np.testing.assert_array_equal(got, expected)
        else:
            # onnx's own runner allows bfloat16 this much: two units of its last place.
            rtol = max(case.rtol, 2**-6) if got.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(got.astype(float), expected.astype(float), rtol, case.atol)
    return True
