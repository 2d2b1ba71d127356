"""ONNX's backend node cases in tract, each held to the outputs that it comes with."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import numpy_helper

from remodeler.ir.lowering.errors import UnsupportedOps
from remodeler.model.errors import RemodelerError
from tests.backends.nnef.running import document_of, loaded
from tests.ir.backend_cases import is_random
from tests.ir.running import assert_same

SMALL = 64  # elements of an input that may become an initializer
# `static` stores each small input but the first, as real models do. `dynamic` also gives the first
# input a symbol for each axis. `fed` leaves the case as it is, so that sizes depend on data.
FORMS = ("static", "dynamic", "fed")


def _array(data):
    return numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else np.asarray(data)


def outcome(case, form: str) -> str:
    """`passed`, `not lowered` or `refused`. A wrong result, or a failure in tract, raises."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    infos = [*model.graph.input, *model.graph.output]
    if not all(info.type.HasField("tensor_type") for info in infos):
        return "not lowered"
    inputs, outputs = ([_array(data) for data in side] for side in case.data_sets[0])
    feeds = []
    for position, (info, data) in enumerate(zip(list(model.graph.input), inputs, strict=True)):
        if form != "fed" and position > 0 and data.size <= SMALL:
            model.graph.initializer.append(numpy_helper.from_array(data, info.name))
            model.graph.input.remove(info)
            continue
        feeds.append(data)
        if form == "dynamic" and position == 0:
            for axis, dim in enumerate(info.type.tensor_type.shape.dim):
                if dim.dim_value > 1:
                    dim.dim_param = f"N{axis}"
    try:
        document = document_of(model)
    except UnsupportedOps:
        return "not lowered"
    except RemodelerError as error:
        if "tract cannot express" not in str(error):
            raise
        return "refused"
    with loaded(document) as run:
        got = run(*feeds)
    if is_random(model):
        assert (got[0].dtype, got[0].shape) == (outputs[0].dtype, outputs[0].shape)
        assert set(got[0].flat) <= {0, 1}
        return "passed"
    is_coarse = any(array.dtype == np.float16 for array in (*inputs, *outputs))
    assert_same(got, outputs, 1e-2 if is_coarse else 1e-3)
    return "passed"
