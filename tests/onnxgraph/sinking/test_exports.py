"""What an export leaves in the file, from an ONNX file and from a module."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import remodeler as rm
from corpus.oracle import parse, runner, session
from remodeler.backends.onnx import from_torch
from tests.support import registry


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm, self.out = nn.Embedding(9, 4), nn.LayerNorm(4), nn.Linear(4, 7)

    def forward(self, ids):
        hidden = self.table(ids).cumsum(1) * (ids != 3).unsqueeze(-1)
        rows = self.out(self.norm(hidden).reshape(-1, 4))
        return rows.reshape(*ids.shape, 7).tanh()


class Bytes(nn.Module):
    def forward(self, frame):
        return frame.permute(1, 0).float() / 255


@pytest.fixture(
    params=["file", "TorchScript", pytest.param("torch.export", marks=pytest.mark.routes)]
)
def export(request, tmp_path, monkeypatch):
    routes, first = from_torch.torch_routes, request.param.replace("file", "TorchScript")
    monkeypatch.setattr(
        from_torch, "torch_routes", lambda *a: (r for r in routes(*a) if r.name == first)
    )

    def export(module, name, example, rules, **options):
        model = rm.Subnet(module.eval(), example, {name: {0: "B", 1: "T"}}, ["y"])
        if request.param == "file":
            (plain,) = rm.export(model, registry("model: {}"), to="onnx", output=tmp_path / "plain")
            model = plain.path
        config = registry(f"model: {{{rules}}}")
        (result,) = rm.export(model, config, to="onnx", output=tmp_path / "out", **options)
        assert not result.verification.doubts
        return onnx.load(result.path)

    return export


def test_the_head_sees_one_token_and_the_table_int32(export):
    module, ids = Head(), torch.tensor([[1, 2, 3, 4, 5], [8, 3, 0, 6, 7]])
    rules = "inputs: {ids: {dtype: int32}}, outputs: {y: {select: {1: -1, 2: '1:6'}}}"
    model = export(module, "ids", ids, rules)
    values = runner(model)({"ids": ids.int().numpy()})
    np.testing.assert_allclose(values["y"], module(ids)[:, -1, 1:6].detach(), atol=1e-5)
    (product,) = (node for node in model.graph.node if node.op_type in ("Gemm", "MatMul"))
    assert values[product.output[0]].size == 2 * 5
    assert not any(v.dtype == np.int64 and v.shape == ids.shape for v in values.values())


def test_floats_in_front_of_a_cast_from_bytes_leave_no_bytes(export):
    frame = torch.arange(12, dtype=torch.uint8).reshape(3, 4)
    model = export(Bytes(), "frame", frame, "inputs: {frame: {dtype: float32}}")
    given = np.array([[-3, 0.9, 17.7, 255.5, 1e9, np.nan]], "f")
    values = runner(model)({"frame": given})
    np.testing.assert_allclose(values["y"] * 255, [[0], [0], [17], [255], [255], [0]], atol=1e-4)
    assert np.uint8 not in [value.dtype for value in values.values()]


def test_a_reader_that_needs_the_models_type_keeps_the_cast(tmp_path):
    text = """(int64[N] ids) => (float[N] y, int64[N] z)
        <float[3] table = {1, 2, 3}, int64 far = {5000000000}>
        { y = Gather(table, ids)  z = Add(ids, far) }"""
    onnx.save(parse(text), tmp_path / "m.onnx")
    config = registry("model: {inputs: {ids: {dtype: int32}}}")
    (result,) = rm.export(tmp_path / "m.onnx", config, to="onnx", output=tmp_path / "out")
    model = onnx.load(result.path)
    assert next(node for node in model.graph.node if node.op_type == "Gather").input[1] == "ids"
    y, z = session(model).run(None, {"ids": np.array([2, 0], np.int32)})
    assert (y.tolist(), z.tolist()) == ([3, 1], [5000000002, 5000000000])
