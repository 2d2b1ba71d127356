import json
import sys
from pathlib import Path

import pytest

import remodeler as rm
from tests.support import cli

MODEL = """
import torch, remodeler as rm
from tests.modules import Lambda

def build():
    print("a model that prints")
    one = rm.Subnet(Lambda(lambda x: x * 2), torch.ones(2, 3), {"x": {0: "BATCH"}}, ["y"])
    return {"a": one, "b": one}

def baked():
    module = Lambda(lambda x: x if len(x) > 1 else -x)
    return rm.Subnet(module, torch.randn(2, 3), {"x": {0: "BATCH"}})

def broken():
    return {}["key"]

def number():
    return 3
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("net.py").write_text(MODEL)


def test_from_init_to_export():
    assert cli("init", "net.py:build").exit_code == 0
    assert cli("init", "net:build").exit_code == 0  # nothing was edited, so nothing is lost
    starter = Path("shapes.yaml").read_text()
    assert starter.startswith("# yaml-language-server: $schema=./shapes.schema.json\n")
    assert (
        Path("shapes.schema.json").read_text() == cli("schema", "--for", "shapes.lock.json").stdout
    )

    edited = starter.replace("collapse_dims: []", "collapse_dims: [BATCH]", 1)
    Path("shapes.yaml").write_text(edited)
    assert (cli("init", "net.py:build").exit_code, Path("shapes.yaml").read_text()) == (2, edited)
    assert cli("check").stdout == "1 file checked: all fine\n"
    table = cli(
        "inspect", "shapes.lock.json", "-c", "shapes.yaml", "--diff", "--subnet", "a"
    ).stdout
    assert "in x: float32 [BATCH, 3] x: float32 [3]" in " ".join(table.split())

    result = cli("export", "net.py:build", "-c", "shapes.yaml", "--to", "onnx", "-o", "out")
    assert "wrote out/b.onnx: verified at BATCH = 1, 2, 3, 4, 257" in result.stdout
    assert "verifying `b`" in result.stderr
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "a.onnx",
        "b.onnx",
        "contract.json",
        "verification.json",
    ]
    shown = cli("inspect", "net.py:build", "-c", "shapes.yaml", "--format", "json").stdout
    assert shown == Path("out/contract.json").read_text()


def test_drift_is_reported_and_then_locked():
    cli("init", "net.py:build")
    lock = Path("shapes.lock.json").read_text()
    assert cli("lock", "net.py:build", "--check").exit_code == 0
    Path("net.py").write_text(MODEL.replace("ones(2, 3)", "ones(2, 4)"))
    drift = cli("lock", "net.py:build", "--check")
    assert (drift.exit_code, Path("shapes.lock.json").read_text()) == (1, lock)
    assert "the lock is stale: in `a`, axis 1 of input `x` was `3` and is `4`" in drift.stdout
    found = json.loads(
        cli("check", "--model", "net.py:build", "--subnet", "b", "--format", "json").stdout
    )
    assert [each["code"] for each in found["diagnostics"]] == [
        "stale-lock",
        "stale-lock",
        "stale-shape",
    ]

    cli("lock", "net.py:build", "--subnet", "a")
    assert [s.inputs[0].shape[1] for s in rm.load_signatures("shapes.lock.json")] == [4, 3]


def test_a_lock_from_a_newer_release_is_not_overwritten():
    Path("shapes.lock.json").write_text('{"version": 7}')
    assert cli("lock", "net.py:build").exit_code == 2
    assert Path("shapes.lock.json").read_text() == '{"version": 7}'


def test_findings_exit_1_and_write_nothing():
    result = cli("export", "net.py:baked", "--to", "onnx", "-o", "deep/out")
    assert (result.exit_code, "at BATCH=1, output `output` differs" in result.stderr) == (1, True)
    Path("bad.yaml").write_text("a:\n  outputs_keep: [z]")
    result = cli("export", "net.py:build", "-c", "bad.yaml", "--to", "onnx", "-o", "deep/out")
    assert (result.exit_code, "--> bad.yaml:2:18" in result.stderr) == (1, True)
    assert not Path("deep").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("inspect net.py:biuld", "did you mean `build`"),
        ("inspect net.py:broken", "failed at net.py:15: KeyError: 'key'"),
        ("inspect net.py:number", "no provider knows a int"),
        ("inspect net.py", "as in net.py:build"),
        ("inspect other.py:build", "there is no file other.py"),
        ("inspect no.such:build", "No module named 'no'"),
        ("inspect m.pt2", "there is no file m.pt2"),
        ("inspect net.py:build --subnet c", "the subnets are `a`, `b`"),
        ("init net.py:build -o net.py", "no registry's name"),
        ("export net.py:build --to onnx -o net.py", "it is a file"),
    ],
)
def test_a_users_mistake_gets_one_clear_error(arguments, cause):
    result = cli(*arguments.split())
    assert result.exit_code == 2
    assert cause in result.stderr.splitlines()[-1]


PLUGIN = """
import remodeler as rm

class Provider(rm.TorchProvider):
    def accepts(self, model):
        return model == "toy:identity"

    def load(self, model):
        import torch
        return super().load((torch.nn.Identity(), torch.ones(3)) if self.accepts(model) else model)
"""


def test_another_package_adds_a_provider_by_entry_point(tmp_path, monkeypatch):
    Path("toy_plugin.py").write_text(PLUGIN)
    Path("toy-1.dist-info").mkdir()
    Path("toy-1.dist-info/METADATA").write_text("Name: toy\nVersion: 1\n")
    Path("toy-1.dist-info/entry_points.txt").write_text(
        "[remodeler.providers]\ntoy = toy_plugin:Provider\nbad = missing:P\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    result = cli("export", "toy:identity", "--to", "onnx", "-o", "out")
    assert "wrote out/model.onnx: verified" in result.stdout
    assert "the provider `bad` could not be loaded" in result.stderr
