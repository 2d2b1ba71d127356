import hashlib
import json
import shutil
from pathlib import Path

import jsonschema
import numpy as np
import onnx
import pytest

from remodeler.pipeline.folder import samples
from remodeler.pipeline.folder.records import read_records
from remodeler.providers.onnx.session import Session
from tests.pipeline.folder.running import export, records, snapshot, verify
from tests.providers.onnx.graphs import saved
from tests.support import FIXTURES, ROOT, cli

SCHEMA = json.loads((ROOT / "schemas/verification.schema.json").read_text())
FILES = {"onnx": "model.onnx", "ir": "model.rir", "nnef": "model.nnef.tgz"}


def test_the_record_of_an_export():
    export()
    jsonschema.validate(json.loads(Path("out/verification.json").read_text()), SCHEMA)
    record = records()["model.onnx"]
    assert record["sha256"] == hashlib.sha256(snapshot()["model.onnx"]).hexdigest()
    assert (record["subnet"], record["status"], record["doubts"]) == ("model", "verified", [])
    assert record["runtime"].startswith("onnxruntime 1.")
    assert {"N": 1} in record["sizes"]
    export("--no-verify")
    assert records()["model.onnx"]["status"] == "skipped"
    assert "skipped" in verify()
    verify("--strict", status=1)


def test_a_stored_file_of_version_1_is_read_whole():
    path = FIXTURES / "verification.v1.json"
    stored = json.loads(path.read_text())
    jsonschema.validate(stored, SCHEMA)
    read = [each.model_dump(mode="json", exclude_unset=True) for each in read_records(path)]
    assert read == stored["artifacts"]


@pytest.mark.parametrize("to", FILES)
def test_a_folder_is_verified_and_read_without_its_model(to):
    export("--samples", "-c", "renamed.yaml", to=to)
    Path("source.onnx").unlink()
    before, contract = snapshot(), Path("out/contract.json").read_text()
    assert "stored samples agreed" in verify("--strict")
    assert snapshot() == before
    alone = shutil.copy(f"out/{FILES[to]}", f"other-{FILES[to]}")
    assert cli("inspect", alone, "--format", "json").stdout == contract
    assert cli("diff", alone, "out").stdout == "no changes\n"


def rewrite(name, old, new):
    path = Path("out", name)
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


@pytest.mark.parametrize(
    ("damage", "told"),
    [
        (lambda: rewrite("model.onnx", b"Relu", b"Tanh"), "it has changed since the export"),
        (lambda: rewrite("model.onnx.samples.npz", b"dtypes", b"dtypez"), "npz has changed"),
        (lambda: rewrite("contract.json", b"float32", b"float16"), "does not match contract.json"),
        (lambda: rewrite("contract.json", b'"model"', b'"other"'), "`other` has no artifact"),
        (Path("out/model.onnx").unlink, "it is missing"),
        (Path("out/model.onnx.samples.npz").unlink, "npz cannot be read"),
    ],
)
def test_each_kind_of_damage_fails(damage, told):
    export("--samples")
    damage()
    assert told in verify(status=1)


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        (b'"version": 1', b'"version": 2', "upgrade"),
        (b'"model.onnx"', b'"../source.onnx"', "damaged"),
        (b"{", b"", "not JSON"),
    ],
)
def test_evidence_that_cannot_be_read_is_refused(old, new, told):
    export()
    rewrite("verification.json", old, new)
    run = cli("verify", "out")
    assert (run.exit_code, told in run.stderr) == (2, True)


def test_samples_catch_a_runtime_that_computes_otherwise(monkeypatch):
    export("--samples")
    run = Session.run
    monkeypatch.setattr(Session, "run", lambda *args: [y * 1.01 for y in run(*args)])
    assert "output `y` differs" in verify(status=1)


def test_samples_hold_bfloat16_and_say_what_they_lack(tmp_path, monkeypatch):
    text = """(bfloat16[N] x) => (bfloat16[N] y, float[N] noise)
        {y = Identity(x) f = Cast<to = 1>(x) noise = RandomNormalLike(f)}"""
    monkeypatch.setattr(samples, "_MOST_BYTES", 100)
    export("--samples", model=saved(tmp_path, text))
    with np.load("out/model.onnx.samples.npz", allow_pickle=False) as stored:
        assert stored["0/input/0"].dtype == stored["0/output/0"].dtype == np.float32
    told = verify()
    assert "no sample holds `noise`" in told
    assert "too large to store" in told


def test_what_no_runtime_here_loads_stays_partial(tmp_path):
    text = '<ir_version: 8, opset_import: ["": 17, "my": 1]> g (float[N] x) => (float[N] y)'
    onnx.save(onnx.parser.parse_model(f"{text} {{y = my.Own(x)}}"), "source.onnx")
    assert "has no samples" in export("--samples").stderr
    assert records()["model.onnx"]["status"] == "partial"
    assert "doubt[not-run]" in verify()
    verify("--strict", status=1)


def test_an_edited_boundary_is_not_shown_as_the_old_contract():
    export(model="pair")
    assert '"name": "a"' in cli("inspect", "out/a.onnx", "--format", "json").stdout
    model = onnx.load("out/a.onnx")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 7
    onnx.save(model, "edited.onnx")
    assert "[7, 4]" in cli("inspect", "edited.onnx", "--format", "json").stdout
