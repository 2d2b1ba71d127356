"""States that callers feed back, and buffers that `source.state` lifts."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import yaml

import remodeler as rm
from remodeler.checking.plans import PendingPlan
from remodeler.model.budget import Budget
from remodeler.verification.study import examine
from remodeler.verification.subjects import Artifact
from remodeler.verification.verify import verify_artifact
from tests.support import cli, shapes

STATES = {"model": {"states": {"h": "hn"}}}


def graph(folder, signature, body):
    text = f'<ir_version: 8, opset_import: ["": 17]> g {signature} {{ {body} }}'
    onnx.save(onnx.parser.parse_model(text), folder / "net.onnx")
    return folder / "net.onnx"


def verified(path, runtime):
    (source,) = rm.OnnxProvider().load(path).values()
    plan = PendingPlan(STATES).bind([source.signature])["model"]
    return verify_artifact(examine(plan, source, Budget()), Artifact(lambda: runtime))


@pytest.fixture
def growing(tmp_path):
    body = "k = Constant<value_float=9.0>() a = Mul(h, k) hn = Add(a, x)"
    return graph(tmp_path, "(float[4] x, float[4] h) => (float[4] hn)", body)


def test_a_right_artifact_is_rolled(growing):
    found = verified(growing, lambda given: [given[1] * 9 + given[0]])
    assert found.status == "verified" and "fed back over 12 calls" in found.notes[-1]


def test_a_fault_that_only_later_states_reach_is_found(growing):
    with pytest.raises(rm.VerificationError, match="with the states fed back, in call"):
        verified(growing, lambda given: [(given[1] * 9 + given[0]).clip(-1e8, 1e8)])


def test_an_error_that_only_adds_up_is_a_doubt(growing):
    found = verified(growing, lambda given: [(given[1] * 9 + given[0]) * np.float32(1.0004)])
    assert [doubt.code for doubt in found.doubts] == ["state-drift"]


def test_a_cache_grows_and_is_handed_to_the_next_variant(tmp_path):
    path = graph(tmp_path, "(float[T] x, float[P] h) => (float[N] hn)", "hn = Concat<axis=0>(h, x)")
    (result,) = rm.export(path, STATES, to="onnx", output=tmp_path / "a")
    assert "fed back over 12 calls" in result.verification.notes[-1]
    sizes = {"a": {"T": 4, "P": 6}, "b": {"T": 1, "P": 6}, "c": {"T": 1, "P": 5}}
    block = {
        "outputs": {"hn": {"select": {0: "T:"}}},
        "variants": {name: {"eval_symbols": pins} for name, pins in sizes.items()},
    }
    registry = {"model": STATES["model"] | block}
    _, b, c = rm.export(path, registry, to="onnx", output=tmp_path / "b")
    assert "starting from those of `model.a`" in b.verification.notes[-1]
    assert "`model.b` do not fit" in c.verification.notes[0]


def test_a_narrowed_variant_prints_its_own_lines(tmp_path):
    path = graph(
        tmp_path,
        "(float[T] x) => (float[N, 4] y)",
        "s = Constant<value_ints=[-1, 4]>() y = Reshape(x, s)",
    )
    (result,) = rm.export(
        path, {"model": {"variants": {"a": {}}}}, to="onnx", output=tmp_path / "a"
    )
    registry = yaml.safe_load(result.warnings[0].split("registry:")[1])
    assert registry["model"]["variants"]["a"]["symbols"]["T"]["multiple_of"] == 4


class Causal(torch.nn.Module):
    def __init__(self, in_place):
        super().__init__()
        self.conv, self.in_place = torch.nn.Conv1d(2, 2, 3), in_place
        self.register_buffer("tail", torch.full((1, 2, 2), 0.5))

    def forward(self, x):
        joined = torch.cat([self.tail, x], 2)
        if self.in_place:
            self.tail.copy_(joined[:, :, -2:])
        else:
            self.tail = joined[:, :, -2:]
        return self.conv(joined)


class Stream(torch.nn.Module):
    def __init__(self, in_place=False):
        super().__init__()
        self.conv = Causal(in_place)

    def forward(self, x):
        return self.conv(x).tanh()


def stream(**options):
    return rm.Subnet(Stream(**options), torch.randn(1, 2, 5), {"x": {2: "T"}})


@pytest.mark.parametrize("in_place", [False, pytest.param(True, marks=pytest.mark.tools)])
def test_the_refusal_prints_the_lines_that_lift_the_buffer(tmp_path, in_place):
    subnet = stream(in_place=in_place)
    with pytest.raises(rm.VerificationError) as refusal:
        rm.export(subnet, to="onnx", output=tmp_path)
    registry = yaml.safe_load(str(refusal.value).split("registry:")[1])
    registry["model"]["inputs"] = {"conv.tail": {"layout": "nct -> tc", "rename": "file"}}
    registry["model"]["outputs"] = {"conv.tail_next": {"layout": "nct -> tc"}}
    (result,) = rm.export(subnet, registry, to="onnx", output=tmp_path)
    assert shapes(result.signature.inputs) == {"x": [1, 2, "T"], "file": [2, 2]}
    assert result.verification.status == "verified" and result.signature.stored_states == ("file",)
    assert cli("verify", tmp_path).exit_code == 0
    assert subnet.module.conv.tail.eq(0.5).all()

    session, states = onnxruntime.InferenceSession(result.path), dict(np.load(result.companions[0]))
    for chunk in torch.randn(1, 2, 9).split([1, 5, 3], 2):
        y, states["file"] = session.run(None, {"x": chunk.numpy(), **states})
        np.testing.assert_allclose(y, subnet.module(chunk).detach(), atol=1e-5)


@pytest.mark.tools
@pytest.mark.parametrize("target", ["ir", "nnef", "pt2", "coreml"])
def test_a_lifted_buffer_on_other_targets(tmp_path, target):
    block = {
        "source": {"state": ["conv.tail"], "add_outputs": ["conv.conv"]},
        "eval_symbols": {"T": 3},
    }
    registry = {"model": block | {"states": {"conv.*": "conv.*_next"}}}
    (result,) = rm.export(stream(), registry, to=target, output=tmp_path)
    ((input, output),) = result.signature.states.items()
    assert (input, output) == (result.signature.inputs[1].name, result.signature.outputs[2].name)
    assert (np.load(result.companions[0])[input] == 0.5).all()


class History(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.seen = torch.zeros(0, 3)
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, x):
        self.seen = torch.cat([self.seen, x])
        self.calls += 1
        return self.seen.sum(0) / self.calls


@pytest.mark.tools
def test_a_buffer_that_grows_and_one_that_was_forgotten(tmp_path):
    model = rm.Subnet(History(), torch.randn(2, 3), {"x": {0: "T"}})
    with pytest.raises(rm.VerificationError, match=r"state: \[seen, calls\]") as refusal:
        rm.export(model, {"model": {"source": {"state": ["seen"]}}}, to="onnx", output=tmp_path)
    registry = yaml.safe_load(str(refusal.value).split("registry:")[1])
    (result,) = rm.export(model, registry, to="onnx", output=tmp_path)
    assert shapes(result.signature.outputs)["seen_next"] == ["SEEN__0 + T", 3]
    assert np.load(result.companions[0])["seen"].shape == (0, 3)
    assert "fed back" in result.verification.notes[-1]


class Aliased(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))
        self.views = [self.total]

    def forward(self, x):
        self.views[0].add_(x)
        return self.total * 2


@pytest.mark.parametrize(("name", "told"), [("total", "by another name"), ("totl", "`total`")])
def test_a_buffer_that_cannot_be_lifted(tmp_path, name, told):
    registry = {"model": {"source": {"state": [name]}}}
    with pytest.raises(rm.RemodelerError, match=told):
        rm.export((Aliased(), torch.ones(3)), registry, to="onnx", output=tmp_path)


def test_an_onnx_file_has_no_buffers(tmp_path, growing):
    with pytest.raises(rm.RemodelerError, match="no LSTM, GRU or RNN"):
        rm.export(
            growing, {"model": {"source": {"state": ["h"]}}}, to="onnx", output=tmp_path / "a"
        )
