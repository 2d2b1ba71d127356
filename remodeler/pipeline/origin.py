"""States where an artifact came from, with nothing in it of this machine, its user or the time."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import PurePath
from typing import Any

from remodeler.backends.backend import is_torch
from remodeler.model.evidence import Origin
from remodeler.pipeline.folder.redaction import without_folders
from remodeler.providers.loader import LoadedModel
from remodeler.schema.hashes import file_hash, value_hash
from remodeler.targets.table import FORMATS

# The distributions that shape an artifact or judge it, by the extra that brings them in.
_ONNX = ("flatbuffers", "ml-dtypes", "numpy", "onnx", "onnxruntime", "protobuf")
_TORCH = (*_ONNX, "onnx-ir", "onnxscript", "torch")
_TOOLS = {
    "onnx": _ONNX,
    "torch": _TORCH,
    "nnef": (*_ONNX, "tract"),
    "coreml": (*_TORCH, "coremltools"),
    "litert": (*_TORCH, "ai-edge-litert", "ai-edge-quantizer", "litert-converter", "litert-torch"),
    "executorch": (*_TORCH, "executorch", "torchao"),
    "transformers": (*_TORCH, "transformers"),
    "nemo": (*_TORCH, "nemo-toolkit"),
}
_SECRET = re.compile(r"(?i)(token|key|auth|authorization)$|secret|passw|credential|api_?key")
_PRIVATE_IN_URL = re.compile(r"(?<=://)[^/\s]*@|\?[^\s\"']*=[^\s\"']*")  # a login, or a query


def origin_of(model: LoadedModel, source: Any, to: str) -> Origin:
    extras = ["torch" if is_torch(source) else "onnx", getattr(model.provider, "extra", "onnx")]
    return Origin(
        model=_without_places(model.name),
        revision=getattr(model.provider, "revision", None),
        weights_sha256=_weights_hash(source),
        args={name: _argument(name, value) for name, value in model.options.args.items()},
        flags=tuple(sorted(model.options.flags)),
        tools=tool_versions([*extras, FORMATS[to].extra]),
    )


def tool_versions(extras: Iterable[str]) -> dict[str, str]:
    names = sorted({"shape-remodeler", *(name for each in extras for name in _TOOLS[each])})
    found = {name: text for name in names if (text := _version(name))}
    return {"python": "{}.{}".format(*sys.version_info), **found}


@cache
def _version(name: str) -> str | None:
    with suppress(PackageNotFoundError):
        return version(name)
    return None


def _weights_hash(source: Any) -> str | None:
    if is_torch(source):
        from remodeler.providers.pytorch.weights import weights_hash

        return weights_hash(source.module)
    with suppress(OSError):  # the export says what is missing
        hashes = [file_hash(file) for file in getattr(source, "files", ())]
        return value_hash(hashes) if hashes[1:] else next(iter(hashes), None)
    return None


def _argument(name: str, value: object) -> str:
    """An artifact is handed on. Another object's own text may hold an address, or a secret."""
    is_shown = isinstance(value, str | int | float | PurePath | None) and not _SECRET.search(name)
    return _without_places(_PRIVATE_IN_URL.sub("", str(value))) if is_shown else "…"


def _without_places(text: str) -> str:
    """A path that is absolute, or that leads upwards, keeps its last name."""
    prefix = "hf:" if text.startswith("hf:") else ""
    path = PurePath(text.removeprefix(prefix))
    if path.is_absolute() or ".." in path.parts or text.startswith("~"):
        return prefix + path.name
    return without_folders(text)
