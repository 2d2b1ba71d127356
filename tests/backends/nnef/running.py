"""A model through the IR and the archive into tract, and through onnxruntime beside it."""

from __future__ import annotations

import tarfile
import tempfile
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import onnx

import remodeler as rm
from remodeler.backends.nnef.archive import write_archive
from remodeler.backends.nnef.backend import to_ir
from remodeler.backends.nnef.document import Document, compose
from remodeler.backends.nnef.runtime import Tract, TractError
from tests.support import registry

shared_tract = cache(partial(Tract, patience=60))


def document_of(model: onnx.ModelProto, contract=None) -> Document:
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "model.onnx"))
        return compose(to_ir(Path(folder, "model.onnx"), contract).model)


@contextmanager
def loaded(document: Document):
    """A function that runs it. One process serves all the tests, until it fails."""
    tract = shared_tract()
    try:
        with tempfile.TemporaryDirectory() as folder:
            write_archive(document, Path(folder, "model.nnef.tgz"))
            tract.ask("load", f"{folder}/model.nnef.tgz")
        yield lambda *arrays: tract.ask("run", arrays)
    except TractError:
        shared_tract.cache_clear()
        raise


def graph_text(archive: Path) -> str:
    with tarfile.open(archive) as members:
        return members.extractfile("graph.nnef").read().decode()


def exported(model, folder: Path, entry: str = "{}", **options):
    """The verified export of one subnet: an `rm.Subnet` or an ONNX model."""
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, folder / "model.onnx")
        model = str(folder / "model.onnx")
    config = registry(f"model: {entry}")
    (result,) = rm.export(model, config, to="nnef", output=folder / "out", **options)
    return result
