"""One export of several boundaries, which share their weights."""

import json
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import numpy_helper

import remodeler as rm
from remodeler.backends.onnx import from_onnx
from tests.support import cli

WIDTH = 96
WEIGHT = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32)
SIZES = {"short": {"eval_symbols": {"T": 1}}, "long": {"eval_symbols": {"T": 4}}}
REGISTRY = {"model": {"variants": SIZES}}


def source(folder, weight=WEIGHT, **saving):
    """With a tied weight that is stored transposed, and in a typed field."""
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 17]>
        g (float[T, {WIDTH}] x) => (float[T, {WIDTH}] y) {{ h = MatMul(x, w) y = MatMul(h, v) }}"""
    )
    tied = onnx.helper.make_tensor("v", onnx.TensorProto.FLOAT, weight.shape, weight.T.flatten())
    model.graph.initializer.extend([numpy_helper.from_array(weight, "w"), tied])
    onnx.save(model, folder / "net.onnx", **saving)
    return folder / "net.onnx"


def assert_right(path, length, weight=WEIGHT):
    x = np.ones((length, WIDTH), np.float32)
    (y,) = onnxruntime.InferenceSession(path).run(None, {"x": x})
    np.testing.assert_allclose(y, x @ weight @ weight.T, atol=1e-2)


def names(folder):
    return sorted(path.name for path in folder.iterdir() if path.suffix != ".json")


@pytest.fixture
def out(tmp_path):
    rm.export(source(tmp_path), REGISTRY, to="onnx", output=tmp_path / "out")
    return tmp_path / "out"


@pytest.mark.parametrize("is_external", [False, True])
def test_one_data_file_moves_with_the_folder(tmp_path, is_external):
    model = source(tmp_path, save_as_external_data=is_external, location="weights")
    results = rm.export(model, REGISTRY, to="onnx", output=tmp_path / "out")
    assert {each.companions for each in results} == {(tmp_path / "out/model.data",)}
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    assert names(moved) == ["model.data", "model.long.onnx", "model.short.onnx"]
    assert (moved / "model.data").stat().st_size == WEIGHT.nbytes
    assert_right(moved / "model.long.onnx", 4)
    assert cli("verify", moved).exit_code == 0


@pytest.mark.parametrize("scale", [1, 2])
def test_exporting_one_again_leaves_the_other_its_weights(tmp_path, out, scale):
    model = source(tmp_path, WEIGHT * scale)
    rm.export(model, REGISTRY, to="onnx", output=out, subnets=["model.short"])
    assert (out / "model.data").stat().st_size == WEIGHT.nbytes * scale
    assert_right(out / "model.short.onnx", 1, WEIGHT * scale)
    assert_right(out / "model.long.onnx", 4)
    assert len(rm.load_signatures(out / "contract.json")) == 2
    assert cli("verify", out).exit_code == 0
    rm.export(model, REGISTRY, to="onnx", output=out)
    assert (out / "model.data").stat().st_size == WEIGHT.nbytes


def test_changed_weights_fail_every_variant_and_are_not_built_on(tmp_path, out):
    (out / "model.data").write_bytes(bytes(WEIGHT.nbytes))
    assert cli("verify", out).output.count("model.data has changed") == 2
    model = tmp_path / "net.onnx"
    with pytest.raises(rm.RemodelerError, match=r"model\.data is in the way"):
        rm.export(model, REGISTRY, to="onnx", output=out)
    with pytest.raises(rm.RemodelerError, match="export that variant too"):
        rm.export(model, REGISTRY, to="onnx", output=out, subnets=["model.long"], force=True)
    rm.export(model, REGISTRY, to="onnx", output=out, force=True)
    assert cli("verify", out).exit_code == 0


def test_a_failed_route_leaves_no_weights_behind(tmp_path, monkeypatch):
    finish, seen = from_onnx.finish, set()

    def wrong_at_first(model, signature, **options):
        if signature.name not in seen:
            seen.add(signature.name)
            model.graph.initializer[0].CopyFrom(numpy_helper.from_array(WEIGHT + 1, "w"))
        return finish(model, signature, **options)

    monkeypatch.setattr(from_onnx, "finish", wrong_at_first)
    rm.export(source(tmp_path), REGISTRY, to="onnx", output=tmp_path / "out")
    assert (tmp_path / "out/model.data").stat().st_size == WEIGHT.nbytes


def test_a_variant_is_judged_against_its_model(tmp_path, out):
    (registry := tmp_path / "shapes.json").write_text(json.dumps(REGISTRY))
    path = shutil.copy(out / "model.long.onnx", out / "renamed.onnx")
    result = cli("verify", path, "--against", tmp_path / "net.onnx", "-c", registry)
    assert result.exit_code == 0, result.output


def test_static_writes_each_listed_size(tmp_path):
    (registry := tmp_path / "shapes.yaml").write_text("model: {symbols: {T: {values: [2, 8]}}}")
    out = tmp_path / "out"
    result = cli("export", source(tmp_path), "-c", registry, "--to", "onnx", "-o", out, "--static")
    assert result.exit_code == 0, result.output
    assert names(out) == ["model.T_2.onnx", "model.T_8.onnx", "model.data"]
    assert onnxruntime.InferenceSession(out / "model.T_8.onnx").get_inputs()[0].shape == [8, WIDTH]
    assert_right(out / "model.T_8.onnx", 8)
    against = "--against", tmp_path / "net.onnx", "-c", registry
    assert cli("verify", out / "model.T_8.onnx", *against).exit_code == 0


@pytest.fixture(scope="module")
def linear():
    subnet = rm.Subnet(torch.nn.Linear(WIDTH, WIDTH), torch.randn(3, WIDTH), {"input": {0: "T"}})
    return rm.TorchProvider().load(subnet)


def test_apply_gives_a_module_for_each(linear):
    plan = rm.plan_from_registry(rm.Registry.model_validate(REGISTRY))
    modules = rm.TorchProvider().apply(linear, plan)
    assert list(modules) == ["model.short", "model.long"]
    with pytest.raises(rm.ContractError):
        modules["model.short"](torch.ones(4, WIDTH))


@pytest.mark.tools
@pytest.mark.parametrize("target", ["ir", "nnef", "pt2", "coreml"])
def test_other_targets_get_an_artifact_each(tmp_path, linear, target):
    results = rm.export(linear, REGISTRY, to=target, output=tmp_path)
    assert [each.path.name.split(".")[1] for each in results] == ["short", "long"]
    assert cli("verify", tmp_path).exit_code == 0


def test_core_ml_gets_one_package_of_functions(tmp_path, linear):
    import coremltools as ct

    from remodeler.backends.coreml.mil.program import Program

    own = {"a-1": SIZES["short"] | {"metadata": {"kind": "a"}}, "long": SIZES["long"]}
    registry = {"model": {"metadata": {"kind": "any", "task": "t"}, "variants": own}}
    options = {"to": "coreml", "output": tmp_path / "out", "deployment_target": "iOS18"}
    results = rm.export(linear, registry, samples=True, **options)
    package = tmp_path / "out/model.mlpackage"
    assert [(r.path, r.function) for r in results] == [(package, "a_1"), (package, "long")]
    (weights,) = package.rglob("*.bin")
    assert weights.stat().st_size < 1.05 * WEIGHT.nbytes
    for function, length in (("a_1", 1), ("long", 4)):
        x = torch.randn(length, WIDTH)
        (y,) = Program.saved(package, function).predict({"input": x.numpy()}).values()
        np.testing.assert_allclose(y, linear["model"].module(x).detach(), atol=1e-5)
    description = ct.utils.load_spec(str(package)).description
    texts = description.metadata.userDefined
    assert [texts.get(key) for key in ("task", "kind", "a_1.kind")] == ["t", None, "a"]

    # coremltools' own tool takes it apart, and describes its functions alike.
    theirs = ct.utils.MultiFunctionDescriptor(str(package))
    theirs.default_function_name = description.defaultFunctionName
    ct.utils.save_multifunction(theirs, str(tmp_path / "theirs.mlpackage"))
    again = ct.utils.load_spec(str(tmp_path / "theirs.mlpackage")).description
    assert list(again.functions) == list(description.functions)

    shown = json.loads(cli("inspect", package, "--format", "json").stdout)["subnets"]
    assert [each["name"] for each in shown] == ["model.a-1", "model.long"]
    assert cli("verify", tmp_path / "out").exit_code == 0
    weights.write_bytes(b"")
    assert cli("verify", tmp_path / "out").output.count("has changed") == 2
