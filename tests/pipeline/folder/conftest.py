from pathlib import Path

import pytest

from tests.providers.onnx.graphs import saved

RELU = "(float[N, 4] x) => (float[N, 4] y) {y = Relu(x)}"


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    """`source.onnx`, and `pair`, a model with the subnets `a` and `b`."""
    monkeypatch.chdir(tmp_path)
    saved(tmp_path, RELU)
    Path("pair").mkdir()
    for name in "ab":
        saved(tmp_path / "pair", RELU, name=name)
    Path("renamed.yaml").write_text("model: {inputs: {x: {rename: z}}}")
