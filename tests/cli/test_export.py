"""Warnings, `--strict`, `--verbose` and progress."""

import logging
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import onnx
import pytest

import remodeler as rm
from remodeler.providers.onnx.remodeled import RemodeledGraph
from tests.providers.onnx.graphs import saved
from tests.support import cli

EXPORT = ("export", "source.onnx", "--to", "onnx", "-o", "out")


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path, "(float[N, 4] x) => (float[N, 4] y) {y = Relu(x)}")


def test_a_model_that_differs_from_its_lock_gets_a_warning(tmp_path, caplog):
    cli("init", "source.onnx")
    Path("shapes.yaml").write_text("model: {}")
    assert cli(*EXPORT, "-c", "shapes.yaml", "--strict").exit_code == 0
    saved(tmp_path, "(float[N, 5] x) => (float[N, 5] y) {y = Relu(x)}")
    run = cli(*EXPORT, "-c", "shapes.yaml")
    assert (run.exit_code, "warning[stale-lock]" in run.stderr) == (0, True)
    caplog.set_level(logging.ERROR, "remodeler")
    with pytest.raises(rm.VerificationError, match="stale-lock"):
        rm.export("source.onnx", "shapes.yaml", to="onnx", output="new", strict=True)
    assert not Path("new").exists()


def test_our_own_bug_is_called_one(monkeypatch):
    monkeypatch.setattr(RemodeledGraph, "save", None)
    with pytest.raises(TypeError):
        rm.export("source.onnx", to="onnx", output="out")
    run = cli(*EXPORT)
    assert (run.exit_code, "a bug in shape-remodeler" in run.stderr) == (2, True)
    assert "Traceback" not in run.stderr
    for command in ((*EXPORT, "--verbose"), ("--verbose", *EXPORT)):
        assert "Traceback" in cli(*command).stderr


def test_only_verbose_shows_all_that_an_exporter_said(monkeypatch):
    def fail(*args, **kwargs):
        raise onnx.checker.ValidationError("the cause\nand a long dump")

    monkeypatch.setattr(RemodeledGraph, "save", fail)
    told = cli(*EXPORT).stderr
    assert ("the cause" in told, "a long dump" in told, "a bug" in told) == (True, False, False)
    assert "a long dump" in cli(*EXPORT, "--verbose").stderr


def test_a_log_has_one_line_a_stage():
    stages = [line.split()[0] for line in cli(*EXPORT).stderr.splitlines()]
    assert stages.count("verifying") == 1
    assert stages[0] == "loading"


def test_a_terminal_shows_the_stage_and_the_time():
    ours, theirs = pty.openpty()
    command, shown = [sys.executable, "-m", "remodeler", *EXPORT], b""
    with subprocess.Popen(command, stderr=theirs, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(theirs)
        with open(ours, "rb", 0) as terminal, suppress(OSError):  # noqa: PTH123
            while chunk := terminal.read(4096):
                shown += chunk
    assert process.returncode == 0
    assert re.search(rb"0:00:\d\d\S* verifying `model`", shown)
