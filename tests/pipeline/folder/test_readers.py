"""A command that reads a folder sees it before an export or after, and never in between."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from remodeler.pipeline.folder.staging import locked
from tests.pipeline.folder.running import export, verify


def is_waiting_for_a_lock(process):
    rows = map(str.split, Path("/proc/locks").read_text().splitlines())
    return any("->" in row and str(process.pid) in row for row in rows)


@pytest.mark.parametrize(
    "command",
    [
        "verify out --strict",
        "verify out/model.onnx --against source.onnx",
        "inspect out/model.onnx",
        "diff out whole",
    ],
)
def test_a_reader_waits_for_an_export_that_is_half_in_place(command):
    export()
    shutil.copytree("out", "whole")
    with locked(Path("out")):
        for file in Path("out").iterdir():
            file.write_text("half")
        reader = subprocess.Popen([sys.executable, "-m", "remodeler", *command.split()])
        while reader.poll() is None and not is_waiting_for_a_lock(reader):
            time.sleep(0.02)
        shutil.copytree("whole", "out", dirs_exist_ok=True)
    assert reader.wait() == 0


def test_readers_share_a_folder_that_they_cannot_write():
    export()
    Path("out").chmod(0o555)
    with locked(Path("out"), shared=True) as is_held:
        assert is_held and "verified" in verify()
    Path("out").chmod(0o755)
