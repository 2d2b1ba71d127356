"""Names the optional dependencies, and says how to install one that is missing."""

from __future__ import annotations

from importlib.util import find_spec

from remodeler.model.errors import RemodelerError

_MODULES = {
    "onnx": ("numpy", "onnx", "onnxruntime", "flatbuffers", "ml_dtypes"),
    "torch": ("numpy", "torch", "flatbuffers", "ml_dtypes"),
    "nnef": ("numpy", "onnx", "onnxruntime", "tract"),
    "coreml": ("torch", "coremltools"),
    "nemo": ("torch", "nemo"),
    "transformers": ("torch", "transformers"),
    "lsp": ("pygls",),
    "testing": ("hypothesis",),
}


def require(extra: str, purpose: str) -> None:
    """Say which extra `purpose` lacks, before an import would fail with a traceback."""
    for module in _MODULES[extra]:
        if find_spec(module) is None:
            raise RemodelerError(
                f"{purpose} needs the `{extra}` extra ({module} is not installed): "
                f'run `pip install ".[{extra}]"` in a clone of shape-remodeler'
            )
