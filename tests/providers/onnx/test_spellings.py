"""An export calls each dim what its source did."""

import numpy as np
import onnx
import pytest

import remodeler as rm
from tests.providers.onnx.graphs import declared, remodeled, run, saved

CACHE = """(float[batch_size, past, 2] cache, float[batch_size, seq, 2] x, float[batch_size, M] m)
    => (float[batch_size, OUT, 2] y, float[batch_size, M] z)
    { y = Concat<axis = 1>(cache, x)  z = Relu(m) }"""


def file_with(folder, text, **names):
    path = saved(folder, text)
    model = onnx.load(path)
    for info in (*model.graph.input, *model.graph.output):
        for dim in info.type.tensor_type.shape.dim:
            if dim.dim_param in names:
                dim.dim_param = names[dim.dim_param]
    onnx.save(model, path)
    return path


def dims(model):
    return {info.name: declared(info) for info in (*model.graph.input, *model.graph.output)}


@pytest.mark.parametrize(
    "names",
    [
        {"M": "seq+past", "OUT": "past + seq"},
        {"M": "past + 1", "OUT": "total", "batch_size": "batch size"},
        {"M": "Past", "OUT": "p2o.DynamicDimension.0", "seq": "länge"},
    ],
)
def test_every_name_survives_two_exports(tmp_path, names):
    path = file_with(tmp_path, CACHE, **names)
    first, model = remodeled(path, "model: {symbols: {BATCH_SIZE: {max: 9}}}")
    assert dims(model) == dims(onnx.load(path))
    second, model = remodeled(first.path)
    assert dims(model) == dims(onnx.load(path))
    assert second.signature.symbols == first.signature.symbols
    assert second.signature.inputs == first.signature.inputs


def test_a_rename_and_a_pin_change_only_their_own(tmp_path):
    path = file_with(tmp_path, CACHE, M="past + 1", OUT="total")
    registry = "model: {renamed_symbols: {B: [BATCH_SIZE]}, eval_symbols: {SEQ: 1}}"
    result, model = remodeled(path, registry)
    assert dims(model) == {
        "cache": ["B", "past", 2],
        "x": ["B", 1, 2],
        "m": ["B", "past + 1"],
        "y": ["B", "(past + 1)", 2],  # a runtime must not take it for the mask's length
        "z": ["B", "past + 1"],
    }
    arrays = [np.ones(shape, np.float32) for shape in ((1, 3, 2), (1, 1, 2), (1, 7))]
    assert [each.shape for each in run(result.path, *arrays)] == [(1, 4, 2), (1, 7)]


def test_a_contract_finds_its_symbol_once_its_double_is_gone(tmp_path):
    path = file_with(tmp_path, CACHE, M="Past")
    first, _ = remodeled(path, "model: {eval_symbols: {PAST: 3}, symbols: {PAST_2: {max: 9}}}")
    second, model = remodeled(first.path)
    assert second.signature.symbols["PAST_2"].max == 9
    assert dims(model)["m"] == ["batch_size", "Past"]


def test_a_false_name_is_not_kept(tmp_path):
    _, model = remodeled(file_with(tmp_path, CACHE, OUT="past + 2"))
    assert dims(model)["y"] == ["batch_size", "past + seq", 2]


def test_sizes_that_the_data_decide_keep_their_names(tmp_path):
    path = saved(
        tmp_path,
        """(float[n] x) => (int64[1, found] a, int64[1, found] b, int64[1, found] c)
        { a = NonZero(x)  b = Neg(a)  r = Relu(x)  c = NonZero(r) }""",
    )
    _, model = remodeled(path, "model: {outputs: {b: {collapse_dims: [0]}}}")
    assert dims(model) == {"x": ["n"], "a": [1, "found"], "b": ["found"], "c": [1, None]}


def test_a_cut_and_an_unverified_save_keep_them(tmp_path):
    path = saved(tmp_path, "(float[n, time] x) => (float[n, time] y) { r = Relu(x)  y = Neg(r) }")
    _, model = remodeled(path, "model: {source: {start_at: [r]}}")
    assert dims(model) == {"r": ["n", "time"], "y": ["n", "time"]}
    rm.OnnxProvider().apply(path, rm.Plan(registry=rm.Registry()))["model"].save(
        tmp_path / "a.onnx"
    )
    assert dims(onnx.load(tmp_path / "a.onnx")) == dims(onnx.load(path))
