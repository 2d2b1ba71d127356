"""A failed comparison names the layer where it begins."""

import copy
import json
import random
import re

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from click.testing import CliRunner
from onnx import numpy_helper
from torch import nn

import remodeler as rm
from remodeler.cli.main import main
from remodeler.model.budget import Budget
from remodeler.pipeline.verify_against import judge
from remodeler.providers.options import ModelOptions
from remodeler.verification.layers import locate
from tests.modules import randn
from tests.verification import nets
from tests.verification.architectures import ARCHITECTURES, FAULTS, built, with_a_fault

pytestmark = pytest.mark.filterwarnings("ignore")


def saved(model, example, path, dynamo=False):
    names = {"input_names": ["x"], "output_names": ["y"]}
    torch.onnx.export(model, (example,), path, dynamo=dynamo, verbose=False, **names)
    return path


class Whole(nn.Module):
    """Gives every architecture the same boundary, and keeps the names of its layers."""

    def __init__(self, model):
        super().__init__()
        self._modules.update(model._modules)
        self.run = type(model).forward.__get__(model)

    def forward(self, x):
        return self.run(x)


def subnet(model, example):
    return rm.Subnet(Whole(model).eval(), example, {}, ["y"])


def divergence(path, source):
    options = {"subnets": (), "inputs": {}, "loading": ModelOptions(), "tolerance": None}
    found = judge(path, source, None, budget=Budget(), **options)
    assert found.status == "failed"
    assert found.divergence.message in found.fault
    return found.divergence


def assert_names(found, layer):
    """As the first layer, or as the one that the exporter has fused it with."""
    assert found.cause == "wrong", found.message
    assert found.layer.name == layer or f"fused with `{layer}`" in found.message, found.message
    assert found.layer.before < 1e-5


# One fault of each architecture is in the default suite.
SEEDED = [
    pytest.param(name, fault, marks=() if i % len(FAULTS) == j else pytest.mark.routes)
    for i, name in enumerate(ARCHITECTURES)
    for j, fault in enumerate(FAULTS)
]


@pytest.mark.parametrize(("name", "fault"), SEEDED)
def test_a_fault_in_a_random_layer_is_named(tmp_path, name, fault):
    model, example = built(name)
    faulty, layer = with_a_fault(model, fault, random.Random(name + fault))
    path = saved(faulty, example, tmp_path / "model.onnx")
    assert_names(divergence(path, subnet(model, example)), layer)


@pytest.mark.routes
@pytest.mark.parametrize("name", ["resnet", "decoder"])
def test_it_is_named_in_a_file_of_the_other_exporter(tmp_path, name):
    model, example = built(name)
    faulty, layer = with_a_fault(model, "noise", random.Random(name))
    path = saved(faulty, example, tmp_path / "model.onnx", dynamo=True)
    assert_names(divergence(path, subnet(model, example)), layer)


class Shy(nn.Module):
    def forward(self, x):
        y = x.tanh()
        return y * 1.5 if torch.jit.is_tracing() or torch.compiler.is_exporting() else y


def test_an_export_names_the_submodule_and_its_line(export):
    model = nets.subnet(lambda net, x: net.mix(net.shy(net.mix(x))), shy=Shy())
    with pytest.raises(rm.VerificationError) as caught:
        export(model)
    line = Shy.forward.__code__.co_firstlineno + 1
    assert f"it begins in `shy` (tanh, test_layers.py:{line})" in str(caught.value)
    assert [each.name for each in caught.value.divergence.layers] == ["mix", "shy", "mix", "y"]


def test_a_frozen_size_is_named_where_the_source_divides_by_one(export):
    def body(net, x):
        is_exported = torch.jit.is_tracing() or torch.compiler.is_exporting()
        return net.mix(net.mix(x) / (24 if is_exported else x.shape[1]))

    with pytest.raises(rm.VerificationError, match=r"begins in the model's `forward` \(div,"):
        export(body)


@pytest.mark.routes
@pytest.mark.parametrize(
    ("to", "suffix"),
    [("pt2", ".pt2"), ("ir", ".rir"), ("nnef", ".nnef.tgz"), ("coreml", ".mlpackage")],
)
def test_it_is_named_in_every_format(tmp_path, to, suffix):
    model, example = built("unet")
    faulty, layer = with_a_fault(model, "noise", random.Random(to))
    rm.export(subnet(faulty, example), {}, to=to, output=tmp_path, verify=False)
    assert_names(divergence(tmp_path / f"model{suffix}", subnet(model, example)), layer)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return saved(*built("vision"), tmp_path_factory.mktemp("layers") / "source.onnx")


def edited(file, path, *, renames=False):
    """The second block's first MLP layer gets other weights."""
    model = onnx.load(file)
    node = next(n for n in model.graph.node if n.name == "/blocks.1/mlp/mlp.0/MatMul")
    weight = next(w for w in model.graph.initializer if w.name == node.input[1])
    weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight) * 1.1, weight.name))
    if renames:
        names = {
            name: f"t{i}" for i, n in enumerate(model.graph.node[:-1]) for name in n.output[:1]
        }
        for i, each in enumerate(model.graph.node):
            each.name = "culprit" if each is node else f"n{i}"
            each.input[:] = [names.get(name, name) for name in each.input]
            each.output[:] = [names.get(name, name) for name in each.output]
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("renames", [False, True])
def test_two_files_differ_from_a_node_on(file, tmp_path, renames):
    found = divergence(edited(file, tmp_path / "model.onnx", renames=renames), str(file))
    assert "it begins in MatMul node `/blocks.1/mlp/mlp.0/MatMul`" in found.message
    assert found.layer.after == pytest.approx(0.1, rel=0.01)
    assert ("from MatMul node `culprit` on" in found.message) == renames


def test_two_files_are_compared_layer_by_layer(file, tmp_path):
    inputs = {"x": built("vision")[1].numpy()}
    layers = locate.compare_layers(file, edited(file, tmp_path / "model.onnx"), inputs)
    assert next(each.name for each in layers if each.after) == "/blocks.1/mlp/mlp.0/MatMul"
    got, due = (
        onnxruntime.InferenceSession(path).run(None, inputs)[0]
        for path in (tmp_path / "model.onnx", file)
    )
    assert layers[-1].after == pytest.approx(np.abs(got - due).max() / np.abs(due).max(), rel=0.01)


def test_the_table_is_printed_and_in_json(file, tmp_path):
    command = ["verify", str(edited(file, tmp_path / "model.onnx")), "--against", str(file)]
    shown = CliRunner().invoke(main, [*command, "--verbose"])
    assert re.search(r"(?m)^> +0.0e\+00 +1.0e-01 +/blocks.1/mlp/mlp.0/MatMul", shown.stdout)
    (found,) = json.loads(CliRunner().invoke(main, [*command, "--format", "json"]).stdout)[
        "artifacts"
    ]
    assert found["divergence"]["layer"] in found["divergence"]["layers"]


def test_a_failure_to_locate_does_not_hide_the_mismatch(file, tmp_path, monkeypatch):
    monkeypatch.setattr(locate, "record_of_file", lambda *_: 1 / 0)
    found = divergence(edited(file, tmp_path / "model.onnx"), str(file))
    assert found.cause == "unknown"


class InHalf(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = copy.deepcopy(model).half()

    def forward(self, x):
        return self.model(x.half()).float()


def test_rounding_that_adds_up_is_no_wrong_layer(tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(*(each for _ in range(20) for each in (nn.Linear(32, 32), nn.Tanh())))
    for layer in model[::2]:
        nn.init.normal_(layer.weight, std=0.5)
    example = randn(4, 32)
    path = saved(InHalf(model), example, tmp_path / "model.onnx")
    assert divergence(path, subnet(model, example)).cause == "rounding"


class Wave(nn.Module):
    def forward(self, x):
        return (x * 2000).sin()


def test_a_layer_that_magnifies_rounding_is_not_called_wrong(tmp_path):
    torch.manual_seed(0)
    model, example = nn.Sequential(nn.Linear(32, 32), Wave()), randn(4, 32)
    path = saved(nn.Sequential(InHalf(model[0]), Wave()), example, tmp_path / "model.onnx")
    found = divergence(path, subnet(model, example))
    assert (found.cause, found.layer.name, found.layer.op) == ("magnified", "1", "sin")
