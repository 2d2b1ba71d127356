"""`data`: every export is compared on it, and a wrong sample is named."""

import numpy as np
import onnx
import pytest

import remodeler as rm
from tests.precision import graphs
from tests.precision.graphs import normal, rows, samples
from tests.support import cli, signature

X = normal(4, 64)


@pytest.mark.parametrize(
    ("call", "told"),
    [
        ({"input": X}, "it holds `input`, and the inputs of `model` at the boundary are `x`"),
        ({}, "it lacks `x`"),
        ({"x": X.astype(np.float64)}, "`x` is float64, and the boundary takes float32"),
        ({"x": X[:, :9]}, r"`x` has shape \[4, 9\], and the boundary takes \[B, 64\]"),
        ({"x": normal(9, 64)}, "B must be 1 to 8"),
        ({"x": np.array([{}], object)}, "cannot be read"),
        (b"PK\x03\x04 cut short", "cannot be read"),
    ],
)
def test_a_wrong_sample_is_named(call, told, tmp_path):
    data = samples(tmp_path, [*rows(2), {} if isinstance(call, bytes) else call])
    if isinstance(call, bytes):
        (tmp_path / "samples/2.npz").write_bytes(call)
    rules = {"model": {"symbols": {"B": {"max": 8}}}}
    with pytest.raises(rm.RemodelerError, match=f"samples.2.npz.*{told}"):
        rm.export(graphs.mlp(tmp_path), rules, to="onnx", output=tmp_path / "out", data=data)


def test_data_is_relative_to_the_registry_and_the_flag_replaces_it(tmp_path):
    model, registry = graphs.mlp(tmp_path), tmp_path / "r.yaml"
    samples(tmp_path, rows(3))
    registry.write_text("model: {data: samples/*.npz}")
    command = "export", model, "-c", registry, "--to", "onnx", "-o", tmp_path / "out"
    assert "and on 3 samples of data" in cli(*command).stdout
    assert "and on 1 sample of data" in cli(*command, "--data", tmp_path / "samples/1.npz").stdout
    assert "for a folder, write" in cli(*command, "--data", tmp_path / "samples").stderr
    assert "model: data samples/*.npz" in cli("inspect", model, "-c", registry).stdout


def test_a_fault_that_only_the_data_shows(tmp_path):
    head = "(float[B, 2] x) => (float[B, 2] y)"
    model = graphs.save(tmp_path / "m.onnx", head + "{ y = Neg(x) }")
    body = "<float odd = {12.375}> { n = Neg(x) hit = Equal(x, odd) y = Where(hit, x, n) }"
    other = graphs.save(tmp_path / "other.onnx", head + body)
    data = samples(tmp_path, [{"x": np.float32([[1, n]])} for n in (2, 12.375)])
    assert cli("verify", other, "--against", model).exit_code == 0
    result = cli("verify", other, "--against", model, "--data", data)
    assert (result.exit_code, "with the sample 1.npz" in result.stdout) == (1, True)


def test_data_moves_an_output_that_no_made_up_input_does(tmp_path):
    text = """(float[2] x) => (bool[2] y) <float odd = {12.375}> { a = Sin(x) b = Sin(odd)
        y = Equal(a, b) }"""
    model = graphs.save(tmp_path / "m.onnx", text)
    data = samples(tmp_path, [{"x": np.float32([1, n])} for n in (2, 12.375)])
    command = "verify", model, "--against", model
    assert "doubt[no-signal]" in cli(*command).stdout
    assert "m.onnx: verified" in cli(*command, "--data", data).stdout


@pytest.mark.parametrize(
    ("scale", "accept", "told"),
    [
        (1, "{}", "measured in int8 on 8 samples"),
        (1, "{cosine: 0.9999999}", "(at least 0.9999999), worst on"),
        (2, "{}", "`y` max_error"),  # which no cosine sees
    ],
)
def test_anothers_int8_file_is_measured(scale, accept, told, tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    text = "(float[B, 64] x) => (float[B, 64] y) { y = MatMul(x, w) }"
    model = graphs.save(tmp_path / "m.onnx", text, w=graphs.matrix(0))
    theirs = graphs.save(tmp_path / "theirs.onnx", text, w=scale * graphs.matrix(0))
    quantize_dynamic(theirs, theirs, reduce_range=True)
    (tmp_path / "r.yaml").write_text(f"model: {{outputs: {{y: {{accept: {accept}}}}}}}")
    command = "verify", theirs, "--against", model, "-c", tmp_path / "r.yaml"
    assert "has no `data`" in cli(*command).stderr
    result = cli(*command, "--data", samples(tmp_path, rows(8)), "--strict")
    assert (result.exit_code, told in result.stdout) == (0 if "measured" in told else 1, True)


def test_anothers_float16_file_needs_no_data(tmp_path):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    model = graphs.mlp(tmp_path)
    onnx.save(convert_float_to_float16(onnx.load(model), keep_io_types=True), tmp_path / "h.onnx")
    result = cli("verify", tmp_path / "h.onnx", "--against", model)
    assert (result.exit_code, "measured in float16" in result.stdout) == (0, True)


@pytest.mark.parametrize(
    ("output", "accept", "told"),
    [
        ("y: [B, 1]", {"cosine": 0.99}, "compares vectors"),
        ("y: []", {"top1": 0.9}, "compares vectors"),
        ("y: [B, 4]", {"top1": 98}, "at most 1"),
        ("y: [B, 4]", {"matched": 0.9}, "compares boxes"),
    ],
)
def test_a_measure_that_cannot_tell_is_refused(output, accept, told):
    rules = {"net": {"outputs": {"y": {"accept": accept}}}}
    (found,) = rm.check(rules, [signature("x: [B, 4]", output)])
    assert (found.code, told in found.message) == ("invalid-measure", True)


@pytest.mark.parametrize(
    ("scale", "bias", "damage", "told"),
    [
        (1, -100, 1, "measured in int8"),
        (1, -100, -1, "`y` cosine"),  # logits around one large value, in the reverse order
        (1, 30 * normal(64), 0, "doubt[no-signal]"),  # it ignores its input
        ([99] * 4 + [0.1] * 60, 0, [1] * 4 + [0] * 60, "doubt[no-signal]"),  # boxes, and no scores
        (0, 1, 1, "every output was constant"),
    ],
)
def test_the_default_bars_see_past_large_values(scale, bias, damage, told, tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    text = "(float[B, 64] x) => (float[B, 64] y) { a = MatMul(x, w) y = Add(a, b) }"
    weight, bias = graphs.matrix(0) * np.float32(scale), np.zeros(64, "f") + np.float32(bias)
    model = graphs.save(tmp_path / "m.onnx", text, w=weight, b=bias)
    theirs = graphs.save(tmp_path / "theirs.onnx", text, w=weight * np.float32(damage), b=bias)
    quantize_dynamic(theirs, theirs, reduce_range=True, per_channel=True)
    result = cli(
        "verify", theirs, "--against", model, "--data", samples(tmp_path, rows(8)), "--strict"
    )
    assert told in result.stdout
    assert (result.exit_code == 0) == ("measured" in told)


def test_samples_may_be_links_to_a_store(tmp_path):
    samples(tmp_path, rows(2))
    (tmp_path / "links").mkdir()
    for number in range(2):
        (tmp_path / f"links/{number}.npz").symlink_to(f"../samples/{number}.npz")
    data = tmp_path / "links/*.npz"
    (result,) = rm.export(graphs.mlp(tmp_path), to="onnx", output=tmp_path / "out", data=data)
    assert result.verification.data_samples == 2
