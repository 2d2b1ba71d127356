"""A missing or mismatched converter gives one line that says what to install."""

import importlib.metadata
import tomllib

import pytest

import remodeler as rm
from remodeler import extras
from tests.support import ROOT, cli

each_extra = pytest.mark.parametrize("extra", ["litert", "executorch"])


@each_extra
def test_a_missing_converter(extra, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    result = cli("export", "model.py:build", "--to", extra, "-o", "out")
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 2
    assert f'pip install ".[{extra}]"' in line


@each_extra
def test_a_converter_of_another_release(extra, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: name)
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "7.1.0")
    with pytest.raises(rm.RemodelerError, match=rf"^[^\n]*7.1.0 is installed.*\[{extra}\][^\n]*$"):
        rm.export("model.py:build", to=extra, output="out")


def test_a_converter_that_does_not_import():
    told = r"undefined symbol.*\[executorch\]"
    with pytest.raises(rm.RemodelerError, match=told), extras.importing("executorch"):
        raise ImportError("lib.so: undefined symbol: x\nand more")


def test_all_can_be_installed_with_the_language_server():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert "litert" not in project["optional-dependencies"]["all"][0]


@pytest.mark.parametrize("name", ["model.tflite", "model.pte"])
@pytest.mark.parametrize("content", [b"", b"words, no model", b"\xff\0\0\0TFL3", b"\xff\0\0\0ET12"])
def test_a_file_that_is_no_model(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    result = cli("inspect", tmp_path / name)
    assert result.exit_code == 2
    assert " is no" in result.stderr
