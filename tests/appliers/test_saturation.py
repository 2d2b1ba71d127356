"""A float that the registry casts to an integer stops at the ends of the type, in each target."""

import math

import numpy as np
import onnx
import pytest
import torch

import remodeler as rm
from remodeler.appliers.arrays import at_model
from remodeler.appliers.binding import bind
from remodeler.backends.reader import own_contract, reader_of
from tests.modules import Lambda

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = {"float16": "float16", "float32": "float", "float64": "double"}
COUNT = 87
SLOW = pytest.mark.tools


def hard_values(dtype):
    with np.errstate(over="ignore"):
        ends = np.array([2.0**bits for bits in (7, 8, 15, 16, 31, 32, 63, 64)], dtype)
        near = [np.nextafter(ends, np.array(to, dtype)) for to in (0, np.inf)]
        others = np.array([0.5, 1.9, 127.5, 200, 255.5, 300, 65504, 1e30, np.inf], dtype)
        sizes = np.concatenate([ends, *near, ends - 1, others, [np.finfo(dtype).max]])
    return np.concatenate([sizes, -sizes, [0, np.nan, -np.nan]]).astype(dtype)


def by_python(values, dtype):
    least, greatest = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return [0 if math.isnan(x) else int(max(least, min(greatest, x))) for x in values.tolist()]


def copying_file(path, kinds, opset):
    def side(letter):
        return ", ".join(f"{kind}[{COUNT}] {letter}{i}" for i, kind in enumerate(kinds))

    nodes = " ".join(f"y{i} = Identity(x{i})" for i in range(len(kinds)))
    head = f'<ir_version: 7, opset_import: ["": {opset}]>'
    onnx.save(onnx.parser.parse_model(f"{head} g ({side('x')}) => ({side('y')}) {{{nodes}}}"), path)
    return path


def copying_module(dtypes):
    examples = tuple(torch.ones(COUNT).to(getattr(torch, dtype)) for dtype in dtypes)
    module = Lambda(lambda *xs: tuple(x.clone() for x in xs))
    return rm.Subnet(module, examples, {}, [f"y{i}" for i in range(len(dtypes))])


def casts(side, names, dtypes):
    keys = {name: {"dtype": dtype} for name, dtype in zip(names, dtypes, strict=True)}
    return {"model": {side: keys}}


def output_casts(dtypes):
    return casts("outputs", [f"y{i}" for i in range(len(dtypes))], dtypes)


def assert_saturates(result, real, dtypes):
    run = reader_of(result.path).open_artifact(result.path, own_contract(result.path)).load()
    values = hard_values(real)
    for got, dtype in zip(run([values] * len(dtypes)), dtypes, strict=True):
        assert (got.dtype, got.tolist()) == (dtype, by_python(values, dtype))


@pytest.mark.parametrize("real", FLOATS)
@pytest.mark.parametrize(
    ("target", "opset"), [("onnx", 7), ("onnx", 9), ("onnx", 17), ("ir", 17), ("nnef", 17)]
)
def test_the_outputs_of_a_file(tmp_path, real, target, opset):
    path = copying_file(tmp_path / "m.onnx", [FLOATS[real]] * len(INTEGERS), opset)
    (result,) = rm.export(path, output_casts(INTEGERS), to=target, output=tmp_path / "out")
    assert result.verification.status == "verified"
    assert_saturates(result, real, INTEGERS)


@pytest.mark.parametrize("real", FLOATS)
def test_the_inputs_of_a_file(tmp_path, real):
    path = copying_file(tmp_path / "m.onnx", INTEGERS, 17)
    registry = casts("inputs", [f"x{i}" for i in range(len(INTEGERS))], [real] * len(INTEGERS))
    (result,) = rm.export(path, registry, to="onnx", output=tmp_path / "out", verify=False)
    assert_saturates(result, real, INTEGERS)
    plans = rm.plan_from_registry(rm.Registry.model_validate(registry))
    plan = bind(plans, rm.OnnxProvider().discover_signatures(path))["model"]
    arrays = at_model(plan, [hard_values(real)] * len(INTEGERS), {})
    assert [a.tolist() for a in arrays] == [by_python(hard_values(real), t) for t in INTEGERS]


@pytest.mark.parametrize(
    ("target", "real"),
    [
        ("pt2", "float32"),
        *(pytest.param("pt2", real, marks=SLOW) for real in ("float16", "float64")),
        *(pytest.param(to, real, marks=SLOW) for to in ("onnx", "ir", "nnef") for real in FLOATS),
    ],
)
def test_the_outputs_of_a_module(tmp_path, target, real):
    model = copying_module([real] * len(INTEGERS))
    (result,) = rm.export(model, output_casts(INTEGERS), to=target, output=tmp_path)
    assert_saturates(result, real, INTEGERS)


@pytest.mark.parametrize("real", ["float32", pytest.param("float16", marks=SLOW)])
def test_core_ml_has_nothing_wider_than_int32(tmp_path, real):
    model = copying_module([real] * len(INTEGERS))
    (result,) = rm.export(model, output_casts(INTEGERS), to="coreml", output=tmp_path)
    run = reader_of(result.path).open_artifact(result.path, own_contract(result.path)).load()
    for got, dtype in zip(run([hard_values(real)] * len(INTEGERS)), INTEGERS, strict=True):
        due = [max(-(2**31), min(2**31 - 1, n)) for n in by_python(hard_values(real), dtype)]
        assert got.tolist() == due


@SLOW
@pytest.mark.parametrize("target", ["onnx", "pt2", "coreml"])
def test_the_inputs_of_a_module(tmp_path, target):
    dtypes = ["int8", "uint8", "int16", "int32", "int64"]
    model = rm.TorchProvider().load(copying_module(dtypes))
    names = [t.name for t in rm.TorchProvider().discover_signatures(model)[0].inputs]
    registry = casts("inputs", names, ["float32"] * len(dtypes))
    (result,) = rm.export(model, registry, to=target, output=tmp_path, verify=False)
    run = reader_of(result.path).open_artifact(result.path, own_contract(result.path)).load()
    values = hard_values("float32")
    for got, dtype in zip(run([values] * len(dtypes)), dtypes, strict=True):
        narrow = "int32" if (target, dtype) == ("coreml", "int64") else dtype
        assert got.tolist() == by_python(values, narrow)


def test_a_callers_integer_does_not_wrap_round_in_a_narrow_model(tmp_path):
    path = copying_file(tmp_path / "m.onnx", ["uint8"], 17)
    (result,) = rm.export(
        path, casts("inputs", ["x0"], ["int64"]), to="onnx", output=tmp_path / "o"
    )
    run = reader_of(result.path).open_artifact(result.path, own_contract(result.path)).load()
    values = np.resize([300, -1, 255, 7, 2**40], COUNT)
    assert run([values])[0].tolist() == values.clip(0, 255).tolist()
