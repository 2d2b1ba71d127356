import json
import shutil
import subprocess
import sys
import zipfile

import pytest

import remodeler as rm
from tests.providers.onnx.graphs import saved
from tests.support import ROOT
from tests.tools.conftest import run


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, clone)  # by way of the sdist
    return next(folder.glob("*.whl"))


def installed(requirement, folder):
    run(sys.executable, "-m", "venv", folder / "env")
    run(folder / "env/bin/pip", "install", "--quiet", "--no-compile", requirement)
    shutil.copytree(ROOT / "examples/speech", folder, dirs_exist_ok=True)
    return folder / "env/bin/remodeler"


@pytest.mark.tools
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_base_install_checks_and_names_the_extra_that_it_lacks(source, wheel, clone, tmp_path):
    assert "remodeler/py.typed" in zipfile.ZipFile(wheel).namelist()
    command = installed(wheel if source == "wheel" else f"git+{clone.as_uri()}", tmp_path)
    assert run(command, "check", cwd=tmp_path).stdout == "1 file checked: all fine\n"
    assert json.loads(run(command, "schema", cwd=tmp_path).stdout) == rm.json_schema()
    assert (
        "[80, TIME]"
        in run(command, "inspect", "shapes.lock.json", "-c", "shapes.yaml", cwd=tmp_path).stdout
    )
    assert "For example" in run(command, "check", "--explain", "syntax", cwd=tmp_path).stdout
    assert "export" in run(command, "--help", cwd=tmp_path).stdout
    lacking = run(command, "lock", "model.py:build", cwd=tmp_path, check=False)
    assert lacking.returncode == 2 and "needs the `torch` extra" in lacking.stdout.splitlines()[-1]


@pytest.mark.models
def test_the_torch_extra_is_enough_to_export(wheel, tmp_path):
    command = installed(f"{wheel}[torch]", tmp_path)
    done = run(
        command,
        "export",
        "model.py:build",
        "-c",
        "shapes.yaml",
        "--to",
        "onnx",
        "-o",
        "out",
        cwd=tmp_path,
    )
    assert done.stdout.count(".onnx: verified") == 3


@pytest.mark.models
def test_the_onnx_extra_is_enough_for_onnx_files(wheel, tmp_path):
    command = installed(f"{wheel}[onnx]", tmp_path)
    assert not list(tmp_path.glob("env/lib/*/site-packages/torch"))
    model = saved(tmp_path, "(float[N, 3] x) => (float[N, 3] y) { y = Relu(x) }")
    (tmp_path / "mine.yaml").write_text(
        subprocess.check_output([command, "probe", model], text=True)
    )
    for arguments in (
        ["lock", model, "-c", "mine.yaml"],
        ["check", "mine.yaml", "--model", model],
        ["fillshape", model, "--show"],
        ["export", model, "-c", "mine.yaml", "--to", "onnx", "-o", "out"],
    ):
        said = run(command, *arguments, cwd=tmp_path).stdout
    assert "model.onnx: verified" in said
