import json
from pathlib import Path

from tests.support import cli


def export(*more, model="source.onnx", to="onnx", status=0):
    run = cli("export", model, "--to", to, "-o", "out", *more)
    assert run.exit_code == status, run.output
    return run


def verify(*more, path="out", status=0):
    run = cli("verify", path, *more)
    assert run.exit_code == status, run.output
    return run.stdout


def records():
    listed = json.loads(Path("out/verification.json").read_text())["artifacts"]
    return {record["file"]: record for record in listed}


def snapshot():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}
