"""A repository whose factory reads a module, weights and settings, and its meaning in NumPy."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import yaml

from tests.support import cli

MODEL = """\
import json
import numpy as np
import torch
import layers
import remodeler as rm

class Net(torch.nn.Module):
    def __init__(self, shift):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.from_numpy(np.load("weights.npy")))
        self.shift = shift

    def forward(self, x):
        y = layers.activate(x @ self.weight) * {scale} + self.shift
        return y, y.sum(-1)

def build():
    net = Net(json.load(open("settings.json"))["shift"])
    return rm.Subnet(net, torch.randn(2, 5, 4), {{"x": {{0: "B", 1: "T"}}}}, ["y", "total"])
"""
LAYERS = "import torch\nGAIN = {gain}\ndef activate(x):\n    return torch.{activation}(x) * GAIN\n"
ACTIVATIONS = {"tanh": np.tanh, "sin": np.sin, "cos": np.cos}


@dataclass(frozen=True)
class State:
    seed: int = 0
    scale: int = 1
    gain: int = 1
    activation: str = "tanh"
    shift: int = 0
    input: str = "x"
    output: str = "y"
    collapsed: bool = False
    transposed: bool = False
    halved: bool = False
    softmax: bool = False
    only_y: bool = False
    opset: int = 17  # which TorchScript writes, and quickly

    @property
    def weights(self):
        return np.random.default_rng(self.seed).normal(size=(4, 3)).astype("float32")

    def write(self, comment=""):
        np.save("weights.npy", self.weights)
        Path("model.py").write_text(f"#{comment}\n" + MODEL.format(scale=self.scale))
        Path("layers.py").write_text(f"#{comment}\n" + LAYERS.format(**vars(self)))
        Path("settings.json").write_text(json.dumps({"shift": self.shift}))
        x = {"rename": self.input} if self.input != "x" else {}
        x |= {"layout": "btc -> bct"} if self.transposed else {}
        x |= {"normalize": {"divide_by": 2}} if self.halved else {}
        y = {"rename": self.output} if self.output != "y" else {}
        y |= {"postprocess": "softmax"} if self.softmax else {}
        block = {"inputs": {"x": x}, "outputs": {"y": y}}
        block |= {"eval_symbols": {"B": 1}} if self.collapsed else {}
        block |= {"outputs_keep": ["y"]} if self.only_y else {}
        build = {"model": "model.py:build", "targets": {"a": {"to": "onnx", "opset": self.opset}}}
        text = yaml.safe_dump({"$build": build, "model": block})
        Path("shapes.yaml").write_text(f"#{comment}\n{text}")

    def assert_is_built(self):
        session = onnxruntime.InferenceSession("build/a/model.onnx")
        x = np.random.default_rng(9).normal(size=(1 if self.collapsed else 3, 6, 4))
        given = x.transpose(0, 2, 1) if self.transposed else x
        results = session.run(None, {self.input: np.ascontiguousarray(given, "float32")})
        y = ACTIVATIONS[self.activation]((x / 2 if self.halved else x) @ self.weights)
        y = y * self.gain * self.scale + self.shift
        due = {self.output: np.exp(y) / np.exp(y).sum(-1, keepdims=True) if self.softmax else y}
        due |= {} if self.only_y else {"total": y.sum(-1)}
        assert [each.name for each in session.get_outputs()] == list(due)
        assert (session.get_inputs()[0].shape[0] == 1) == self.collapsed
        for got, expected in zip(results, due.values(), strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-4)


def build(*more, status=0):
    """The rows by target, and the log."""
    run = cli("build", "--format", "json", *more)
    assert run.exit_code == status, run.output
    return {row["target"]: row for row in json.loads(run.stdout)["targets"]}, run.stderr


def statuses(*more, status=0):
    return {name: row["status"] for name, row in build(*more, status=status)[0].items()}


def files_in(folder):
    found = (each for each in sorted(Path(folder).rglob("*")) if each.is_file())
    return {each.relative_to(folder).as_posix(): each.read_bytes() for each in found}
