"""Names the optional dependencies, and says how to install one that is missing."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec

from remodeler.model.errors import RemodelerError, cause_of

_MODULES = {
    "onnx": ("numpy", "onnx", "onnxruntime", "flatbuffers", "ml_dtypes"),
    "torch": ("numpy", "torch", "flatbuffers", "ml_dtypes"),
    "nnef": ("numpy", "onnx", "onnxruntime", "tract"),
    "coreml": ("torch", "coremltools"),
    "litert": ("litert_torch", "ai_edge_litert", "torch"),
    "executorch": ("executorch", "torch"),
    "nemo": ("torch", "nemo"),
    "transformers": ("torch", "transformers"),
    "lsp": ("pygls",),
    "testing": ("hypothesis",),
}
# The releases that pyproject.toml allows, where we reach into a converter. ExecuTorch's native
# code is built for one release of torch.
_RELEASES: dict[str, dict[str, tuple[str, ...]]] = {
    "litert": {"litert-torch": ("0.10",), "torch": ("2.13", "2.14")},
    "executorch": {"executorch": ("1.4",), "torch": ("2.13",)},
}


def require(extra: str, purpose: str, only: Collection[str] = ()) -> None:
    """Say which extra `purpose` lacks, before an import would fail with a traceback.

    `only` names the modules of the extra that it needs, in any release.
    """
    for module in only or _MODULES[extra]:
        if find_spec(module) is None:
            raise RemodelerError(_advice(extra, purpose, f"{module} is not installed"))
    if extra in _RELEASES and not only:
        from importlib.metadata import PackageNotFoundError, version

        for package, releases in _RELEASES[extra].items():
            with suppress(PackageNotFoundError):
                if ".".join((found := version(package)).split(".")[:2]) not in releases:
                    cause = f"it has {package} {' or '.join(releases)}, and {found} is installed"
                    raise RemodelerError(_advice(extra, purpose, cause))


@contextmanager
def importing(extra: str, failure: type[RemodelerError] = RemodelerError) -> Iterator[None]:
    """For an import that fails where one of the extra's many dependencies is of another release."""
    try:
        yield
    except Exception as error:
        cause = f"what is installed does not import: {cause_of(error)}"
        raise failure(_advice(extra, "this", cause)) from error


def _advice(extra: str, purpose: str, cause: str) -> str:
    where = ", in an environment without the `lsp` extra" if extra == "litert" else ""
    return (
        f"{purpose} needs the `{extra}` extra ({cause}): "
        f'run `pip install ".[{extra}]"` in a clone of shape-remodeler{where}'
    )
