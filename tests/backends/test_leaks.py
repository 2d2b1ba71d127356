"""What an export leaves holds nothing of its user's data, code or machine."""

import gzip
import io
import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from remodeler.model.evidence import Record
from remodeler.model.report import Doubt
from remodeler.pipeline.folder.records import evidence_text
from tests.support import ROOT, cli

MODEL = """
import torch, remodeler as rm

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(50000, 1)

    def forward(self, x, ids, length):
        return x.log() + self.table(ids)[:, 0] / length  # a private remark

def build():
    example = torch.full((5,), 1234.5677), torch.full((5,), 43211), torch.tensor([5])
    return rm.Subnet(Net().eval(), example, {"x": {0: "T"}, "ids": {0: "T"}})
"""


def contents(data):
    yield data
    if data.startswith(b"\x1f\x8b"):
        yield gzip.decompress(data)
    elif data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for name in archive.namelist():
                yield from contents(archive.read(name))


@pytest.mark.parametrize("to", ["pt2", "onnx", "nnef", "ir", "coreml"])
def test_no_file_holds_an_input_a_path_or_a_line_of_code(to, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.py").write_text(MODEL)
    Path("net.yaml").write_text("model: {symbols: {T: {max: 9}}}")
    np.save("x.npy", np.full(5, 8765.4321, "float32"))
    given = ["--input", f"x={tmp_path}/x.npy"] if to == "pt2" else ["--no-verify"]
    model, out = f"{tmp_path}/net.py:build", tmp_path / "out"
    result = cli("export", model, "-c", tmp_path / "net.yaml", "--to", to, "-o", out, *given)
    assert result.exit_code == 0, result.output
    values = np.float32(1234.5677), np.float32(8765.4321), np.int64(43211)
    secrets = [np.full(2, value).tobytes() for value in values]
    secrets += [str(each).encode() for each in (tmp_path, ROOT, sys.prefix, "private remark")]
    for file in filter(Path.is_file, out.rglob("*")):
        for data in contents(file.read_bytes()):
            assert not [secret for secret in secrets if secret in data], file.name
    if to == "pt2":  # a compiler runs the stored example
        program = torch.export.load(out / "model.pt2")
        x, _, length = example = program.example_inputs[0]
        assert program.module()(*example)[0].isfinite().all() and length == len(x)


def test_the_evidence_names_files_without_their_folders(tmp_path):
    (home := tmp_path / "Ann Lee").mkdir()
    told = {
        f"Load model from {home}/net.onnx failed: no": "Load model from net.onnx failed: no",
        f"'{home}/gone/a.bin' and ({home})": "'a.bin' and (…)",
        "at /no/such/net.py:4, file:///no/a.py": "at net.py:4, a.py",
        r"in C:\Users\ann\net.py, line 3": "in net.py, line 3",
        "node `/layer.0/attn/Add`, T//2, a/b": "node `/layer.0/attn/Add`, T//2, a/b",
    }
    doubts = [Doubt(code="untraced", message=text, where=f"{home}/net.py:4") for text in told]
    record = Record(file="a.onnx", subnet="a", sha256="", status="partial", doubts=doubts)
    stored = json.loads(evidence_text([record]))["artifacts"][0]["doubts"]
    assert [each["message"] for each in stored] == list(told.values())
    assert {each["where"] for each in stored} == {"net.py:4"}
