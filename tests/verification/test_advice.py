"""Each edit that a failure offers is applied, and must pass."""

import re
from functools import partial

import numpy as np
import onnx
import pytest
import torch
import yaml
from torch.nn import functional

import remodeler as rm
from corpus.oracle import parse
from tests.support import cli, registry
from tests.verification import nets

slow = pytest.mark.tools


def refusal(export, *args, **options):
    with pytest.raises(rm.RemodelerError) as raised:
        export(*args, **options)
    return str(raised.value)


def pin_in(text):
    (pin,) = set(re.findall(r"`(eval_symbols: .*?)`", text))
    return pin


def saved(path, body, inputs="float[BATCH,T] x", output="float[BATCH,T]"):
    onnx.save(parse(f"({inputs}) => ({output} y) {body}", 17), path)
    return path


def judged(folder, theirs, ours="{ y = Identity(x) }"):
    """Verifies one graph against another, under a registry block."""
    artifact, model = saved(folder / "theirs.onnx", theirs), saved(folder / "ours.onnx", ours)

    def verify(*flags, rules=""):
        (folder / "r.yaml").write_text(f"model: {{{rules}}}")
        return cli("verify", artifact, "--against", model, "-c", folder / "r.yaml", *flags)

    return verify


def jittered(share):
    return f"""<float k = {{999}}, float e = {{{share}}}> {{
        a = Mul(x, k) s = Sin(a) d = Mul(s, e) m = Mul(x, d) y = Add(x, m) }}"""


def test_rounding_is_offered_a_tolerance_and_no_pin(tmp_path):
    verify = judged(tmp_path, jittered(0.003))
    told = verify().output
    assert "eval_symbols" not in told
    assert verify("--tolerance", re.search(r"`--tolerance (.*?)`", told)[1]).exit_code == 0


@pytest.mark.parametrize(
    ("theirs", "ours", "flags"),
    [
        (jittered(2), "{ y = Identity(x) }", ["--tolerance", 0.99]),
        ("<float k = {1002}> { y = Add(x, k) }", "<float k = {1000}> { y = Add(x, k) }", []),
        ("<float k = {1002}> { y = Div(x, k) }", "<float k = {1000}> { y = Div(x, k) }", []),
    ],
)
def test_another_number_is_offered_nothing(theirs, ours, flags, tmp_path):
    result = judged(tmp_path, theirs, ours)(*flags)
    assert "differs in" in result.output
    assert not re.search("--tolerance|eval_symbols", result.output)


def test_a_pin_names_just_the_frozen_symbol(tmp_path):
    ours = """<int64 i = {1}> { s = Shape(x) t = Gather(s, i) k = Cast<to=1>(t) y = Div(x, k) }"""
    verify = judged(tmp_path, "<float k = {64}> { y = Div(x, k) }", ours)
    pin = pin_in(verify().output)
    assert pin == "eval_symbols: {T: 64}"
    assert verify(rules=pin).exit_code == 0


@slow
def test_a_frozen_batch_is_told_its_line_and_a_pin(tmp_path):
    def body(net, x):
        return x / torch.tensor([2.0 for _ in range(x.shape[0])])[:, None]

    export = partial(nets.export, tmp_path, nets.subnet(body, torch.randn(8, 4), ["BATCH"]))
    told = refusal(export)
    assert f"test_advice.py:{body.__code__.co_firstlineno + 1}" in told
    assert export(pin_in(told)).verification.status == "verified"


@pytest.mark.parametrize(
    ("inputs", "rules", "is_offered"),
    [
        ("float[n,2,4] x", "", True),
        ("float[batch,2,4] x", "symbols: {BATCH: {min: 2}}", True),
        ("float[n,2,4] x", "symbols: {N: {max: 8}}", False),  # the freed batch has another name
    ],
)
def test_a_batch_in_a_reshape_is_freed(inputs, rules, is_offered, tmp_path):
    body = "<int64[2] to = {1,8}> { y = Reshape(x, to) }"
    (tmp_path / "r.yaml").write_text(f"model: {{{rules}}}")
    path = saved(tmp_path / "m.onnx", body, inputs, "float[?,8]")
    export = partial(
        cli, "export", path, "--to", "onnx", "-c", tmp_path / "r.yaml", "-o", tmp_path / "out"
    )
    assert ("passes with `--dynamic-batch`" in export().stderr) == is_offered
    assert not (tmp_path / "out").exists()
    assert (export("--dynamic-batch").exit_code == 0) == is_offered


@pytest.mark.parametrize(
    "rules", ["symbols: {BATCH: {max: 8}}", "inputs: {x: {eval_symbols: {BATCH: 4}}}"]
)
def test_a_batch_that_is_declared_1_is_freed(rules, tmp_path):
    path = saved(tmp_path / "m.onnx", "{ y = Neg(x) }", "float[1,4] x", "float[1,4]")

    def export(rules):
        return rm.export(path, registry(f"model: {{{rules}}}"), to="onnx", output=tmp_path / "out")

    edit = re.search(r"`(source: .*?)`", refusal(export, rules))[1]
    assert export(f"{rules}, {edit}")[0].verification.status == "verified"


def test_a_refused_value_is_told_its_input(tmp_path):
    body = """<int64 k = {16000}, float[1] table = {2}> {
        i = Sub(rates, k) g = Gather(table, i) y = Mul(x, g) }"""
    path = saved(tmp_path / "m.onnx", body, "float[N,8] x, int64[8] rates", "float[N,8]")
    export = partial(cli, "export", path, "--to", "onnx", "-o", tmp_path / "out")
    np.save(tmp_path / "real.npy", [16000] * 8)
    flags = re.search(r"`(--input .*?)`", export().stderr)[1].split()
    assert export(*(f.replace("FILE", str(tmp_path / "real")) for f in flags)).exit_code == 0


@slow
def test_the_opset_serves_every_op(tmp_path):
    def body(net, x):  # which need 14 and 16
        return functional.grid_sample(x.tril(), x[..., :2], align_corners=False)

    export = partial(nets.export, tmp_path, nets.subnet(body, torch.randn(2, 2, 3, 4), ["BATCH"]))
    assert re.findall(r"`--opset (\d+)`", refusal(export, opset=11)) == ["16"]
    assert export(opset=16).verification.status == "verified"


@slow
def test_a_converter_is_offered_the_pin_that_it_needs(tmp_path):
    model = nets.subnet(lambda net, x: torch.eye(x.shape[1]) @ x, axes=(None, "T"))

    def export(rules):
        return rm.export(model, registry(f"model: {{{rules}}}"), to="coreml", output=tmp_path)

    limits = "symbols: {T: {max: 32}}"
    assert export(f"{limits}, {pin_in(refusal(export, limits))}")[0].path.exists()


def with_offered_range(sizes, told):
    offered = yaml.safe_load(re.search(r"`(symbols: .*?)`", told)[1])["symbols"]["T"]
    return sizes | offered


@pytest.mark.parametrize("sizes", [{"values": [4, 100, 400]}, {"max": 400, "default": 350}])
def test_a_narrow_type_is_offered_a_range_that_fits(sizes, tmp_path):
    path = saved(tmp_path / "m.onnx", "{ y = Shape(x) }", "float[T] x", "int64[1]")

    def export(sizes):
        rules = {"model": {"outputs": {"y": {"dtype": "uint8"}}, "symbols": {"T": sizes}}}
        return rm.export(path, rules, to="onnx", output=tmp_path / "out")

    (result,) = export(with_offered_range(sizes, refusal(export, sizes)))
    assert result.verification.status == "verified"


def test_listed_sizes_are_offered_a_shorter_list(export):
    model = nets.subnet(lambda net, x: x * (1 if x.shape[1] < 30 else 2), axes=(None, "T"))
    sizes = {"values": [8, 24, 40]}
    sizes = with_offered_range(sizes, refusal(export, model, f"symbols: {{T: {sizes}}}"))
    assert sizes == {"values": [8, 24]}
    assert export(model, f"symbols: {{T: {sizes}}}").verification.status == "verified"
    rows = "enumerated_sizes: [{T: 8}, {T: 24}, {T: 40}]"
    pin = pin_in(refusal(export, model, rows))
    assert export(model, f"{rows}, {pin}").verification.status == "verified"
