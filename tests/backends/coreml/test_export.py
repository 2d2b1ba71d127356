"""Real conversions. Each package is read back here with coremltools alone, and then evaluated."""

import json
import platform
import runpy

import coremltools as ct
import numpy as np
import onnx
import pytest
import torch
from torch import nn

import remodeler as rm
from remodeler.backends.coreml import package
from remodeler.backends.coreml.mil.program import Program
from remodeler.schema.signature_file import load_signatures
from tests.modules import Lambda, randn
from tests.support import ROOT, cli, registry, signature

SPEECH = ROOT / "examples/speech"


@pytest.fixture(autouse=True)
def _away_from_macos(monkeypatch):
    monkeypatch.setattr(platform, "mac_ver", lambda: ("", (), ""))


def one_input():
    module = Lambda(lambda m, x: m.linear(x).tanh(), linear=nn.Linear(3, 2))
    return rm.Subnet(module, {"x": randn(5, 3)}, {"x": {0: "T"}}, ["y"])


def two_inputs(second="T"):
    module = Lambda(lambda x, mask: (x * 2, mask + 1) if second != "T" else (x * mask, mask + 1))
    example = {"x": randn(5, 3), "mask": randn(5 if second == "T" else 4, 1)}
    return rm.Subnet(module, example, {"x": {0: "T"}, "mask": {0: second}}, ["y", "z"])


def export(subnet, text, folder, **options):
    rules = registry(f"net: {{{text}}}")
    (result,) = rm.export({"net": subnet}, rules, to="coreml", output=folder, **options)
    return result


def declared(path):
    """For each input: its default shape, its ranges and its list."""
    arrays = {
        f.name: f.type.multiArrayType for f in ct.utils.load_spec(str(path)).description.input
    }
    return {
        name: (
            list(array.shape),
            [(each.lowerBound, each.upperBound) for each in array.shapeRange.sizeRanges],
            [list(each.shape) for each in array.enumeratedShapes.shapes],
        )
        for name, array in arrays.items()
    }


def assert_computes(path, subnet, rows):
    inputs = {name: randn(rows, like.shape[1]) for name, like in subnet.example.items()}
    got = Program.saved(path).predict({name: tensor.numpy() for name, tensor in inputs.items()})
    with torch.no_grad():
        expected = subnet.module(**inputs)
    expected = expected if isinstance(expected, tuple) else (expected,)
    for name, tensor in zip(subnet.outputs, expected, strict=True):
        np.testing.assert_allclose(got[name], tensor.numpy(), atol=1e-5, strict=True)


# The registry, the options, the sizes to evaluate at, and what an input of width `w` declares.
FORMS = {
    "fixed": ("inputs: {x: {eval_symbols: {T: 7}}}", {}, [7], lambda w: ([7, w], [], [])),
    "range": (
        "symbols: {T: {min: 2, max: 50, default: 20}}",
        {},
        [2, 50],
        lambda w: ([20, w], [(2, 50), (w, w)], []),
    ),
    "unbounded": (
        "symbols: {T: {min: 2}}",
        {"coreml_format": "neuralnetwork"},
        [],
        lambda w: ([2, w], [(2, -1), (w, w)], []),
    ),
    "enumerated": (
        "symbols: {T: {values: [1, 8, 16], default: 8}}",
        {"deployment_target": "iOS18"},
        [1, 16],
        lambda w: ([8, w], [], [[8, w], [1, w], [16, w]]),
    ),
}


@pytest.mark.routes
@pytest.mark.parametrize("make", [one_input, two_inputs])
@pytest.mark.parametrize("form", FORMS)
def test_each_form(form, make, tmp_path):
    text, options, sizes, due = FORMS[form]
    subnet = make()
    result = export(subnet, text, tmp_path, **options)
    assert declared(result.path) == {name: due(t.shape[1]) for name, t in subnet.example.items()}
    assert "ML program" in result.verification.stand_in
    for rows in sizes:
        assert_computes(result.path, subnet, rows)


def test_lists_stay_in_step_where_one_repeats_its_default(tmp_path):
    rows = "enumerated_sizes: [{T: 4, S: 2}, {T: 8, S: 2}, {T: 4, S: 6}]"
    found = declared(export(two_inputs("S"), rows, tmp_path, deployment_target="macOS15").path)
    assert [shape[0] for shape in found["x"][2]] == [4, 8, 4]
    assert [shape[0] for shape in found["mask"][2]] == [2, 2, 6]


def test_a_short_range_beside_a_list_is_listed(tmp_path):
    text = "symbols: {T: {values: [4, 8]}, S: {max: 2}}"
    result = export(two_inputs("S"), text, tmp_path, deployment_target="iOS18")
    x, mask = (listed for _, _, listed in declared(result.path).values())
    assert [(a[0], b[0]) for a, b in zip(x, mask, strict=True)] == [(4, 1), (4, 2), (8, 1), (8, 2)]
    assert "each size of `S` is listed" in result.notes[0]


def test_the_demo_encoder_with_a_collapsed_batch_and_a_bound_length(tmp_path):
    model, config = f"{SPEECH}/model.py:build", SPEECH / "shapes.yaml"
    run = cli(
        "export", model, "-c", config, "--subnet", "encoder", "--to", "coreml", "-o", tmp_path
    )
    assert run.exit_code == 0, run.output
    assert "not run in its own runtime; its ML program matches at TIME = 9," in run.stdout
    assert "Apple's runtime was not run" in run.stdout
    assert "verified" not in run.stdout
    path = tmp_path / "encoder.mlpackage"
    assert declared(path) == {"mel": ([80, 500], [(80, 80), (9, 3000)], [])}
    encoder, program = (
        runpy.run_path(SPEECH / "model.py")["build"]()["encoder"].module,
        Program.saved(path),
    )
    for time in (9, 77, 3000):
        audio = randn(1, 80, time)
        expected = encoder(audio, torch.tensor([time]))[0][0].detach().numpy()
        got = program.predict({"mel": audio[0].numpy()})["features"]
        np.testing.assert_allclose(got, expected, atol=1e-4, strict=True)


def test_the_contract_shows_what_core_ml_forced(tmp_path):
    module = Lambda(lambda ids, scale, keep: (ids + 1, (ids * scale * keep).sum(), ids > 1))
    example = {
        "ids": torch.tensor([1, 2, 3]),
        "scale": torch.tensor(0.3, dtype=torch.float64),
        "keep": torch.tensor([True, False, True]),
    }
    subnet = rm.Subnet(module, example, {}, ["past.0", "past_0", "state"])
    result = export(subnet, "inputs: {ids: {rename: 0 ids}}", tmp_path)
    due = signature(
        "var_0_ids:int32: [3], scale: [1], keep:int32: [3]",
        "past_0_:int32: [3], past_0: [1], state_:int32: [3]",
        stage="final",
    )
    assert load_signatures(tmp_path / "contract.json") == [due]
    assert len(result.notes) == 6
    assert "`scale` to be float32 in place of float64 and of shape [1]" in result.notes[1]
    metadata = ct.utils.load_spec(str(result.path)).description.metadata.userDefined
    assert not any("date" in key for key in metadata)
    assert json.loads(metadata["remodeler.contract"])["subnets"][0]["inputs"][1]["shape"] == [1]
    inputs = {
        "var_0_ids": np.int32([4, 1, 2]),
        "scale": np.float32([2]),
        "keep": np.int32([1, 1, 0]),
    }
    got = {
        name: array.tolist() for name, array in Program.saved(result.path).predict(inputs).items()
    }
    assert got == {"past_0_": [5, 2, 3], "past_0": [10.0], "state_": [1, 0, 1]}


@pytest.mark.parametrize(
    ("options", "dtype"),
    [
        ({"precision": "float16"}, "float16"),
        ({"deployment_target": "iOS15"}, "float32"),
        ({"deployment_target": "iOS13"}, "float32"),
    ],
)
def test_float16_at_the_boundary_needs_ios_16(options, dtype, tmp_path):
    text = "inputs: {x: {dtype: float16, eval_symbols: {T: 2}}}, outputs: {y: {dtype: float16}}"
    final = export(one_input(), text, tmp_path, **options).signature
    assert [tensor.dtype for tensor in (*final.inputs, *final.outputs)] == [dtype, dtype]


def test_lengths_are_exact_in_float16(tmp_path):
    def forward(x, length):
        kept = length // 2 + 1001
        return (x * (torch.arange(x.shape[0]) < kept)).tanh(), kept

    example = {"x": randn(5), "length": torch.tensor([5])}
    subnet = rm.Subnet(Lambda(forward), example, {"x": {0: "T"}}, ["y", "kept"])
    text = "inputs: {length: {bind_scalar_to_dim_size: x.T}}, symbols: {T: {max: 5000}}"
    program = Program.saved(export(subnet, text, tmp_path, precision="float16").path)
    got = program.predict({"x": np.ones(4200, np.float32)})
    assert (got["kept"].tolist(), np.count_nonzero(got["y"])) == ([3101], 3101)
    assert got["y"][0] == np.tanh(np.float16(1))


def test_outputs_that_are_inputs_or_each_other_and_an_unused_input(tmp_path):
    module = Lambda(lambda x, unused: (x.clone(), (y := x.tanh()), y))
    example = {"x": randn(4, 3), "unused": randn(4, 2)}
    subnet = rm.Subnet(module, example, {}, ["same", "input_1", "var_5"])
    assert_computes(export(subnet, "", tmp_path).path, subnet, 4)


def test_a_saved_program_is_a_source_too(tmp_path):
    subnet, file = one_input(), tmp_path / "net.pt2"
    rows = torch.export.Dim("T", min=3, max=40)
    program = torch.export.export(subnet.module, (randn(5, 3),), dynamic_shapes=({0: rows},))
    torch.export.save(program, file)
    (result,) = rm.export(file, to="coreml", output=tmp_path)
    assert declared(result.path)["x"][1] == [(3, 40), (3, 3)]


def test_torch_export_takes_over_where_torchscript_freezes_a_size(tmp_path):
    module = Lambda(lambda x: x + torch.tensor([x.shape[0]]))
    subnet = rm.Subnet(module, {"x": randn(5, 3)}, {"x": {0: "T"}}, ["y"])
    assert_computes(export(subnet, "symbols: {T: {min: 2, max: 9}}", tmp_path).path, subnet, 8)


def test_an_operator_that_coremltools_lacks_is_decomposed(tmp_path):
    module = Lambda(lambda x: x * (x.new_ones((), dtype=torch.bool) & (x > 0)))  # as in a mask
    subnet = rm.Subnet(module, {"x": randn(5, 3)}, {"x": {0: "T"}}, ["y"])
    assert_computes(export(subnet, "symbols: {T: {max: 9}}", tmp_path).path, subnet, 8)


def test_a_size_that_every_tracer_freezes_writes_nothing(tmp_path):
    subnet = rm.Subnet(
        Lambda(lambda x: x if len(x) < 7 else -x), {"x": randn(5, 3)}, {"x": {0: "T"}}, ["y"]
    )
    with pytest.raises(rm.VerificationError, match="wrong or unproven"):
        export(subnet, "symbols: {T: {max: 9}}", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def ranged(tmp_path_factory):
    pinned = "inputs: {mask: {eval_symbols: {S: 4}}}, symbols: {T: {max: 9}}"
    return export(two_inputs("S"), pinned, tmp_path_factory.mktemp("ranged"), verify=False).path


@pytest.mark.parametrize(
    ("inputs", "outputs", "most", "told"),
    [
        ("x: [T, 3], m: [4, 1]", "y: [T, 3], z: [4, 1]", 9, "where `x`, `m` are expected"),
        ("x: [T, 3], mask: [4, 1]", "y:int32: [T, 3], z: [4, 1]", 9, "`y` is float32"),
        ("x: [T, 3], mask: [4, 1]", "y: [T, 3], z: [4, 1]", 10, r"`x` is \[1..9, 3\]"),
        ("x: [T, 3], mask: [4, 1]", "y: [T, 3], z: [T, 1]", 9, r"`z` is \[4, 1\]"),
        ("x: [T, 3], mask: [4, 1]", "y: [T], z: [4, 1]", 9, r"`y` is \[\?, 3\]"),
    ],
)
def test_reading_back_finds_each_kind_of_difference(ranged, inputs, outputs, most, told):
    with pytest.raises(rm.VerificationError, match=told):
        package.hold_to_contract(ranged, signature(inputs, outputs, symbols={"T": {"max": most}}))


def test_on_macos_the_package_itself_predicts(tmp_path, monkeypatch):
    """The evaluator plays Apple's part."""
    error = 0

    def predict(model, inputs):
        (path,) = tmp_path.glob(".remodeler-*/new/net.mlpackage")
        return {name: y + error for name, y in Program.saved(path).predict(inputs).items()}

    monkeypatch.setattr(ct.models.MLModel, "predict", predict)
    monkeypatch.setattr(platform, "mac_ver", lambda: ("14.5", (), "arm64"))
    text = "symbols: {T: {values: [2, 30]}}"
    verification = export(one_input(), text, tmp_path, precision="float16").verification
    assert (verification.stand_in, verification.notes) == (None, ())
    assert verification.largest_error < 1e-5 < verification.measurement.measures[-1].value
    too_new = export(one_input(), text, tmp_path, deployment_target="iOS18").verification
    assert "needs macOS 15, and this is 14.5" in too_new.doubts[0].message
    error = 0.5
    with pytest.raises(rm.VerificationError, match="output `y` differs"):
        export(one_input(), text, tmp_path)


def test_the_rules_and_the_options_are_checked_first(tmp_path):
    with pytest.raises(rm.RegistryError, match="unbounded-size"):
        export(one_input(), "", tmp_path)
    with pytest.raises(rm.RemodelerError, match="only an mlprogram has a precision"):
        export(one_input(), "", tmp_path, coreml_format="neuralnetwork", precision="float16")
    assert not list(tmp_path.iterdir())


def test_an_onnx_source_is_told_so_before_any_rule(tmp_path):
    text = '<ir_version: 8, opset_import: ["": 18]> g (float[T] x) => (float[T] y) {y = Relu(x)}'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    run = cli("export", tmp_path / "model.onnx", "--to", "coreml", "-o", tmp_path / "out")
    assert run.exit_code == 2
    assert "Core ML needs a torch model" in run.stderr
