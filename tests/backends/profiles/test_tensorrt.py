"""TensorRT needs a GPU, so the flags are held to the syntax that `trtexec --help` documents."""

import json
import re

import onnx
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import remodeler as rm
from remodeler.appliers.stages import remodel_signatures
from remodeler.backends.profiles.tensorrt import provider_options
from remodeler.dims import evaluate
from remodeler.model.sizes import SymbolRange
from remodeler.testing import registries, signatures, sizes
from tests.backends.profiles.shell import AWKWARD_NAMES, words
from tests.support import cli, signature

_ENTRY = re.compile(r"(?:'([^',]+)'|([^:',]+)):(\d+(?:x\d+)*)")
MODEL = [signature("x: [B, 3, T], n:int64: [B], fixed: [2], scalar: []")]


def entries(text):
    matches = [_ENTRY.fullmatch(entry) for entry in text.split(",")]
    return {m[1] or m[2]: [int(size) for size in m[3].split("x")] for m in matches}


def flags(result):
    assert result.exit_code == 0, result.output
    found = dict(word.split("=", 1) for word in words(result.stdout))
    assert list(found) == ["--minShapes", "--optShapes", "--maxShapes"]
    return [entries(text) for text in found.values()]


def test_the_flags_and_the_provider_options(profile):
    text = "net: {symbols: {B: {max: 8, default: 2}, T: {min: 9, max: 3000, default: 500}}}"
    result = profile("tensorrt", MODEL, text)
    assert (result.stdout, result.stderr) == (
        "--minShapes=x:1x3x9,n:1 --optShapes=x:2x3x500,n:2 --maxShapes=x:8x3x3000,n:8\n",
        "",
    )
    assert json.loads(profile("tensorrt", MODEL, text, "--format", "json").stdout) == {
        "net": {
            "trt_profile_min_shapes": "x:1x3x9,n:1",
            "trt_profile_opt_shapes": "x:2x3x500,n:2",
            "trt_profile_max_shapes": "x:8x3x3000,n:8",
        }
    }


@pytest.mark.parametrize(
    ("rules", "due", "note"),
    [
        (
            "symbols: {H: {max: 100, multiple_of: 32}, W: {values: [5, 9, 2], default: 5}}",
            [[32, 2, 34], [96, 5, 101], [96, 9, 105]],
            "will not check that `H` is 32 to 96, in steps of 32",
        ),
        (
            "enumerated_sizes: [{H: 4, W: 6}, {H: 8, W: 1}]",
            [[4, 1, 9], [4, 6, 10], [8, 6, 10]],
            "one of `enumerated_sizes`",
        ),
        (
            "symbols: {H: {max: 9}, W: {max: 5}}, extensions: [tract_assert W<=H]",
            [[1, 1, 2], [9, 5, 14], [9, 5, 14]],
            "tuned for H=9, W=5",
        ),
    ],
)
def test_steps_lists_and_expressions(profile, rules, due, note):
    result = profile("tensorrt", [signature("x: [H, W, H + W]")], f"net: {{{rules}}}")
    assert [each["x"] for each in flags(result)] == due
    assert note in result.stderr


def test_inputs_that_left_the_boundary_are_not_listed(profile):
    text = """net:
      inputs: {x: {collapse_dims: [B], rename: mel}, n: {bind_scalar_to_dim_size: x.T}}
      symbols: {T: {max: 4}}"""
    assert flags(profile("tensorrt", MODEL, text))[2] == {"mel": [3, 4]}


def test_a_static_model_gets_no_flags(profile):
    result = profile("tensorrt", MODEL, "net: {inputs: {x: {eval_symbols: {B: 1, T: 2}}}}")
    assert (result.exit_code, result.stdout.strip()) == (0, "")
    assert "needs no profile" in result.stderr


def renamed(name):
    rules = {"inputs": {"x": {"rename": name}}, "symbols": {"B": {"max": 2}, "T": {"max": 4}}}
    return json.dumps({"net": rules})


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_a_name_survives_the_shell(profile, name):
    assert flags(profile("tensorrt", MODEL, renamed(name)))[2] == {name: [2, 3, 4], "n": [2]}


def test_what_cannot_be_said_is_refused(profile):
    for text, code in [("net: {}", "unbounded-size"), (renamed("it's"), "unspellable-name")]:
        result = profile("tensorrt", MODEL, text)
        assert (result.exit_code, result.stdout) == (1, "")
        assert f"error[{code}]" in result.stderr
    result = profile("tensorrt", MODEL, renamed("x:0"), "--format", "json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "first colon" in result.stderr


@given(st.data())
def test_the_profile_holds_every_admitted_shape(data):
    (raw,) = data.draw(signatures(max_subnets=1))
    raw = raw.model_copy(update={"symbols": dict.fromkeys(raw.input_symbols, SymbolRange(max=99))})
    registry = data.draw(registries([raw], variants=False))
    assume(not any(found.is_error for found in rm.check(registry, [raw], target="tensorrt")))
    (final,) = remodel_signatures([raw], rm.Stage.FINAL, rm.plan_from_registry(registry))
    assume(final.input_symbols)
    least, tuned, greatest = map(entries, provider_options(final).values())
    chosen = data.draw(sizes(final))
    for tensor in final.inputs:
        assert (tensor.name in least) == any(not isinstance(dim, int) for dim in tensor.shape)
        for axis, dim in enumerate(tensor.shape if tensor.name in least else ()):
            for size in (evaluate(dim, chosen), tuned[tensor.name][axis]):
                assert least[tensor.name][axis] <= size <= greatest[tensor.name][axis]


def test_a_shape_tensor_is_named(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18]>
        g (float[6] x, int64[2] to, int64 step) => (float[?,?] y, int64 next) {
            a = Abs(to) y = Reshape(x, a) next = Neg(step)
        }""")
    onnx.save(model, tmp_path / "m.onnx")
    (tmp_path / "r.yaml").write_text("model: {inputs: {to: {rename: size}}}")
    options = ("-c", tmp_path / "r.yaml", "--for", "tensorrt")
    told = cli("profile", tmp_path / "m.onnx", *options).stderr
    assert ": the values of `size` decide a shape" in told
    cli("lock", tmp_path / "m.onnx", *options[:2])
    told = cli("profile", tmp_path / "r.lock.json", *options).stderr
    assert "if the values of `size`, `step` decide a shape" in told
