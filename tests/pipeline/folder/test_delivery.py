import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import onnx
import pytest

import remodeler as rm
from remodeler.backends.nnef import archive
from remodeler.pipeline.folder.staging import locked, staged
from tests.pipeline.folder.running import export, records, snapshot, verify
from tests.providers.onnx.graphs import saved
from tests.support import cli


@pytest.mark.parametrize("name", ["model.onnx", "contract.json", "verification.json"])
def test_a_file_that_no_export_wrote_is_replaced_only_by_force(name):
    Path("out").mkdir()
    shutil.copy("source.onnx", f"out/{name}")
    before = snapshot()
    assert f"{name} is in the way" in export(status=2).stderr
    assert snapshot() == before
    export("--force")
    verify("--strict")


def test_an_artifact_that_was_edited_is_no_longer_ours():
    export()
    export()
    shutil.copy("source.onnx", "out/model.onnx")
    export(status=2)


def test_not_even_force_replaces_the_source():
    export()
    assert "part of the source" in export("--force", model="out/model.onnx", status=2).stderr


def test_a_users_file_is_safe_beside_an_export_to_another_format():
    export(to="ir")
    shutil.copy("source.onnx", "out/model.onnx")
    export(status=2)
    assert "model.onnx" not in verify("--strict")


@pytest.mark.parametrize("to", ["onnx", "ir", "nnef"])
def test_a_folder_of_the_first_release_is_ours(to, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "signatures_text", lambda _: "")
        path = rm.export("source.onnx", to=to, output="out", verify=False)[0].path
    Path("out/verification.json").unlink()
    assert "doubt[no-record]" in verify()
    assert cli("diff", path, "out/contract.json").stdout == "no changes\n"
    Path("half.yaml").write_text("model: {outputs: {y: {dtype: float16}}}")
    other = "onnx" if to == "ir" else "ir"
    assert "no longer matches" in export("-c", "half.yaml", to=other).stderr
    verify(status=1)
    export("-c", "half.yaml", to=to)
    verify("--strict")


def test_weights_and_samples_are_guarded_and_go_with_their_artifact(tmp_path):
    text = "(float[N, 64] x) => (float[N, 64] y) {y = MatMul(x, w)}"
    path = saved(tmp_path, text, name="large", w=np.eye(64, dtype="f"))
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="large.data")
    Path("out").mkdir()
    Path("out/model.onnx.data").write_text("mine")
    assert "model.onnx.data is in the way" in export(model=path, status=2).stderr
    export("--samples", "--force", model=path)
    assert list(records()["model.onnx"]["companions"]) == [
        "model.onnx.data",
        "model.onnx.samples.npz",
    ]
    export()
    assert sorted(snapshot()) == ["contract.json", "model.onnx", "verification.json"]


def test_an_artifact_that_the_contract_leaves_behind_is_named():
    export(to="ir")
    assert "warning" not in export().stderr
    assert list(records()) == ["model.onnx", "model.rir"]
    verify("--strict")

    before = snapshot()
    export("-c", "renamed.yaml", "--strict", status=1)
    assert snapshot() == before
    assert "model.rir, from an earlier export, no longer" in export("-c", "renamed.yaml").stderr
    assert "model.rir: failed: it does not match contract.json" in verify(status=1)
    Path("out/model.rir").unlink()
    verify("--strict")


def test_a_whole_model_replaces_the_contract_and_names_what_is_left():
    export(model="pair")
    (result,) = rm.export("source.onnx", to="onnx", output="out")
    assert [warning.split(",")[0] for warning in result.warnings] == ["out/a.onnx", "out/b.onnx"]
    assert "there is no subnet `a`" in verify(status=1)


def test_two_exports_at_once_both_reach_the_contract():
    def run(subnet, folder):
        rm.export("pair", to="onnx", output=folder, subnets=[subnet], verify=False)

    with ThreadPoolExecutor(2) as pool:
        for folder in map(str, range(10)):
            list(pool.map(run, "ab", [folder] * 2))
            assert {s.name for s in rm.load_signatures(f"{folder}/contract.json")} == {"a", "b"}
            assert len(json.loads(Path(folder, "verification.json").read_text())["artifacts"]) == 2


def test_an_export_waits_for_another_that_is_half_in_place():
    export()
    evidence = Path("out/verification.json")
    earlier = evidence.read_text()
    export("-c", "renamed.yaml")
    later = evidence.read_text()
    with ThreadPoolExecutor(1) as pool:
        with locked(Path("out")):
            evidence.write_text(earlier)  # the new artifact is in, and its record is not yet
            waiting = pool.submit(rm.export, "source.onnx", to="onnx", output="out")
            wait([waiting], timeout=0.5)
            evidence.write_text(later)
        waiting.result()
    verify("--strict")


def test_only_abandoned_scratch_is_cleared():
    Path("out/.remodeler-killed/new").mkdir(parents=True)
    Path("out/.remodeler-mine/notes").mkdir(parents=True)
    with staged(Path("out")) as live:
        export()
        assert live.exists()
    assert [path.name for path in Path("out").glob(".*")] == [".remodeler-mine"]


STALLED = """
import time
from remodeler.__main__ import run
from remodeler.pipeline import job
job.first_that_holds = lambda *_: print("busy", flush=True) or time.sleep(60)
run()
"""


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_leaves_nothing(sent, status):
    # A job in the background inherits a SIGINT that is ignored.
    script = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler){STALLED}"
    command = [sys.executable, "-c", script, "export", "source.onnx", "--to", "onnx", "-o", "out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert "busy\n" in iter(process.stderr.readline, "")
        assert list(Path("out").iterdir())
        process.send_signal(sent)
        assert process.wait(30) == status
        assert "Traceback" not in process.stderr.read()
    assert not Path("out").exists()
