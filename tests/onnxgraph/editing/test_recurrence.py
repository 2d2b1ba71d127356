"""`source.state` on an ONNX file, and patterns in `add_outputs`."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import remodeler as rm
from corpus.oracle import session
from tests.support import registry

pytestmark = pytest.mark.filterwarnings("ignore")  # of torch's exporter


class Speech(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.lstm, self.gru = nn.LSTM(3, 4, 2, batch_first=True), nn.GRU(4, 5, batch_first=True)
        self.start = nn.Parameter(torch.randn(1, 1, 5))

    def forward(self, x):
        start = self.start.expand(1, x.shape[0], 5).contiguous()
        return self.gru(self.lstm(x)[0], start)[0].tanh()


NODES = "[/lstm/LSTM, /lstm/LSTM_1, /gru/GRU]"


def saved(folder, axes):
    path = folder / "speech.onnx"
    names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": axes}}
    torch.onnx.export(Speech().eval(), (torch.randn(1, 6, 3),), path, dynamo=False, **names)
    return path


def export(path, source):
    config = registry(f"model: {{source: {{{source}}}}}")
    (result,) = rm.export(path, config, to="onnx", output=path.parent / "out")
    return result


@pytest.mark.parametrize(
    ("axes", "more", "rows"),
    [({1: "T"}, "", 1), ({0: "B", 1: "T"}, "", 3), ({1: "T"}, "dynamic_batch: true", 3)],
)
def test_chunks_give_what_the_whole_signal_does(tmp_path, axes, more, rows):
    result = export(saved(tmp_path, axes), f"state: {NODES}, {more}")
    assert not result.verification.doubts
    pairs = result.signature.states
    assert list(pairs)[:2] == ["/lstm/LSTM.h", "/lstm/LSTM.c"]
    assert pairs["/gru/GRU.h"] == "/gru/GRU.h_next"
    with np.load(f"{result.path}.states.npz") as first:
        states = {name: first[name].repeat(rows, 1) for name in pairs}
    signal, running, chunks = torch.randn(rows, 11, 3), session(onnx.load(result.path)), []
    for chunk in signal.split([4, 1, 6], 1):
        y, *last = running.run(["y", *pairs.values()], {"x": chunk.numpy(), **states})
        states = dict(zip(pairs, last, strict=True))
        chunks.append(y)
    np.testing.assert_allclose(np.concatenate(chunks, 1), Speech()(signal).detach(), atol=1e-5)


def test_a_node_with_no_name_and_no_states_gets_them(tmp_path):
    weights = [onnx.numpy_helper.from_array(np.full((1, 2, 2), 0.4, "f"), n) for n in "WR"]
    x, y = (
        onnx.helper.make_tensor_value_info(n, 1, s) for n, s in (("x", ["T", 1, 2]), ("y", None))
    )
    node = onnx.helper.make_node("RNN", ["x", "W", "R"], ["y"], hidden_size=2)
    graph = onnx.helper.make_graph([node], "rnn", [x], [y], weights)
    model = onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", 14)], ir_version=8
    )
    onnx.save(model, tmp_path / "rnn.onnx")
    running = session(onnx.load(export(tmp_path / "rnn.onnx", "state: [y]").path))
    signal = np.random.default_rng(0).normal(size=(5, 1, 2)).astype("f")
    _, state = running.run(None, {"x": signal[:3], "y.h": np.zeros((1, 1, 2), "f")})
    rest, _ = running.run(None, {"x": signal[3:], "y.h": state})
    np.testing.assert_allclose(rest, session(model).run(None, {"x": signal})[0][3:], atol=1e-6)


@pytest.mark.parametrize(
    ("source", "told"),
    [
        ("state: [lstm]", "no such node. Its recurrent nodes are `/lstm/LSTM`, "),
        ("state: [/Tanh]", "that is a Tanh node"),
        ("add_outputs: ['/rnn/*']", "matches no inner tensor"),
    ],
)
def test_a_wrong_name_is_explained(tmp_path, source, told):
    with pytest.raises(rm.RemodelerError, match=told):
        export(saved(tmp_path, {1: "T"}), source)


def test_a_pattern_adds_its_matches_in_the_models_order(tmp_path):
    result = export(
        saved(tmp_path, {1: "T"}), "add_outputs: ['/lstm/LSTM*_1', /lstm/LSTM_output_1]"
    )
    names = [tensor.name for tensor in result.signature.outputs]
    assert names == ["y", "/lstm/LSTM_1_output_1", "/lstm/LSTM_output_1"]


def test_a_pattern_passes_over_a_submodule_that_is_called_twice(tmp_path):
    relu = nn.ReLU()
    inner = nn.Sequential(nn.Linear(3, 4), relu, nn.Linear(4, 2), relu)
    model = rm.Subnet(nn.Sequential(inner).eval(), torch.randn(2, 3), {}, ["y"])
    config = registry("model: {source: {add_outputs: ['0.*']}}")
    (result,) = rm.export(model, config, to="pt2", output=tmp_path)
    assert [(t.name, t.shape) for t in result.signature.outputs[1:]] == [
        ("0.0", (2, 4)),
        ("0.2", (2, 2)),
    ]
