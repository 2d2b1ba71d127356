"""The step of action.yml, in a shallow clone and with the variables that a runner sets."""

import re
import shutil
import sys

import pytest
import yaml

from tests.providers.onnx.graphs import saved
from tests.support import FIXTURES, ROOT
from tests.tools.conftest import run

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


@pytest.mark.tools
def test_the_action(clone, tmp_path):
    origin, work, summary = tmp_path / "origin", tmp_path / "work", tmp_path / "summary.md"
    run("git", "init", "-q", origin)
    shutil.copy(FIXTURES / "asr.lock.json", origin)
    for text in ("encoder: {}", "encoder: {outputs_keep: [outputs]}\njoint: {outputs_keep: []}"):
        base = run("git", "rev-parse", "HEAD", cwd=origin, check=False).stdout.strip()
        (origin / "asr.yaml").write_text(text)
        run("git", "add", ".", cwd=origin)
        run("git", "commit", "-qm", "change", cwd=origin)
    run("git", "clone", "-q", "--depth", "1", origin.as_uri(), work)

    def job(**given):
        step = ACTION["runs"]["steps"][-1]
        inputs = {name: each["default"] for name, each in ACTION["inputs"].items()} | given
        values = {f"inputs.{name}": value for name, value in inputs.items()}
        values["steps.python.outputs.python-path"] = sys.executable
        variables = {k: values[re.fullmatch(r"\${{ (.*) }}", v)[1]] for k, v in step["env"].items()}
        summary.write_text("")
        places = {"RUNNER_TEMP": tmp_path, "GITHUB_ACTION_PATH": clone}
        variables |= {k: str(v) for k, v in {**places, "GITHUB_STEP_SUMMARY": summary}.items()}
        done = run("bash", "-ec", step["run"], cwd=work, check=False, **variables)
        return done.returncode, done.stdout, summary.read_text()

    status, log, written = job(against=base)
    assert (status, "::warning file=" in log) == (1, True), log
    assert "| **breaking** | `asr.yaml` | `encoder` | output `encoded_lengths`" in written
    assert "    warning[empty-outputs-keep]" in written
    assert job(against=base, **{"allow-breaking": "true"})[0] == 0
    assert job(against="0" * 40)[0] == 0
    assert job(against="", strict="true")[0] == 1
    status, _, written = job(against="absent", **{"allow-breaking": "true"})
    assert (status, "could not be compared" in written) == (2, True)

    (work / "net").mkdir()
    saved(work / "net", "(float[N, 4] x) => (float[N, 4] y) {y = Relu(x)}")
    (work / "net/shapes.yaml").write_text("$build: {model: source.onnx, targets: {a: {to: onnx}}}")
    for build, due, word in (
        ("check", 1, "missing"),
        ("true", 0, "built"),
        ("check", 0, "unchanged"),
    ):
        status, log, written = job(against="", path="net", build=build, extras="onnx")
        assert (status, f"| `a` | `{word}` |" in written) == (due, True), log

    shutil.rmtree(work)
    run("git", "clone", "-q", origin.as_uri(), work)
    (origin / "asr.yaml").write_text('encoder: {outputs: {outputs: {rename: "##[error]a"}}}')
    run("git", "commit", "-qam", "later", cwd=origin)
    later = run("git", "rev-parse", "HEAD", cwd=origin).stdout.strip()
    _, log, _ = job(against=later)
    assert not (work / ".git/shallow").exists()
    obeyed = re.sub(r"(?ms)^::stop-commands::(\w+)$.*?^::\1::$", "", log)
    assert ("##[error]a" in log, "##[" in obeyed) == (True, False)
