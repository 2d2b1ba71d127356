"""Windows refuses to rename or delete a file that is open or mapped."""

import gc
import os
import sys
from pathlib import Path

import onnx
import pytest

import remodeler as rm
from corpus.oracle import parse
from remodeler.backends import backend
from tests.modules import randn

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def held():
    mapped = {
        line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()
    }
    return mapped | {os.path.realpath(each) for each in Path("/proc/self/fd").iterdir()}


@pytest.mark.routes
@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize("target", ["ir", "nnef", "onnx"])
def test_no_file_is_moved_while_it_is_held(target, is_external, tmp_path, monkeypatch):
    model = parse("(float[T,64] x) => (float[T,64] y) { p = MatMul(x, w) y = Relu(p) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(randn(64, 64).numpy(), "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=is_external)
    faults, seen = [], []

    def watched(call):
        def instead(path, *args, **named):
            folder = named.get("dir_fd")
            whole = os.path.realpath(Path(f"/proc/self/fd/{folder}", path) if folder else path)
            seen.append(whole)
            faults.extend({whole} & held())
            return call(path, *args, **named)

        return instead

    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    monkeypatch.setattr(backend, "_MAPS_HOLD_FILES", True)
    gc.disable()  # a collection that happened to come in time would hide a fault
    try:
        rm.export(tmp_path / "m.onnx", to=target, output=tmp_path / "out")
    finally:
        gc.enable()
    assert seen
    assert faults == []
