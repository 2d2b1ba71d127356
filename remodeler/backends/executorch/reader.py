"""Opens a `.pte` file on disk. Only a run needs ExecuTorch."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from remodeler.backends.executorch.weights import narrowest_weights
from remodeler.backends.mobile.entries import Entry, Outline, Port
from remodeler.backends.mobile.native import native_log
from remodeler.backends.mobile.tables import Table, root_of
from remodeler.backends.reader import NoRuntime, require_runtime
from remodeler.contracts.extents import Span
from remodeler.extras import importing
from remodeler.model.errors import VerificationError, cause_of
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import listing
from remodeler.schema.signature_file import CONTRACT_KEY

if TYPE_CHECKING:
    from remodeler.appliers.examples import Array
    from remodeler.verification.subjects import Artifact, Runtime

DEFAULT_ENTRY = "forward"
_DTYPES = {
    **dict(enumerate(("uint8", "int8", "int16", "int32", "int64", "float16", "float32"))),
    7: "float64",
    9: "complex64",
    10: "complex128",
    11: "bool",
    15: "bfloat16",
    27: "uint16",
    28: "uint32",
    29: "uint64",
}
# The positions of fields in ExecuTorch's schema, and two kinds of value.
_PROGRAM_METHODS = 1
_METHOD_NAME, _METHOD_VALUES, _METHOD_INPUTS, _METHOD_OUTPUTS, _METHOD_DELEGATES = 0, 2, 3, 4, 7
_TENSOR_TYPE, _TENSOR_SIZES, _TENSOR_DYNAMISM = 0, 2, 8
_TENSOR, _STRING = 5, 6


def read_contract(path: Path) -> SubnetSignature | None:
    return next(iter(read_contracts(path)), None)


def read_contracts(path: Path) -> list[SubnetSignature]:
    """One for each method."""
    return outline(path).contracts(path)


def outline(path: Path) -> Outline:
    entries, text = [], None
    with root_of(path, b"ET", "ExecuTorch") as program:
        for method in program.tables(_PROGRAM_METHODS):
            name, values = method.text(_METHOD_NAME), method.tables(_METHOD_VALUES)
            inputs, outputs = (
                [_port(values[place], place) for place in method.numbers(side)]
                for side in (_METHOD_INPUTS, _METHOD_OUTPUTS)
            )
            if name == CONTRACT_KEY and values[0].number(0, "B") == _STRING:
                text = values[0].table(1).text(0)
            elif inputs or any(port.dtype in _DTYPES.values() for port in outputs):
                entries.append(Entry(name, inputs, outputs))
    return Outline(entries, text, DEFAULT_ENTRY)


def _port(value: Table, place: int) -> Port:
    if value.number(0, "B") != _TENSOR:
        return Port(None, "no tensor", (), place)
    tensor = value.table(1)
    is_dynamic, code = tensor.number(_TENSOR_DYNAMISM, "B"), tensor.number(_TENSOR_TYPE, "B")
    shape = [Span(0 if is_dynamic else size, size) for size in tensor.numbers(_TENSOR_SIZES)]
    return Port(None, _DTYPES.get(code, f"type {code}"), shape, place)


def _delegates(path: Path, name: str) -> set[str]:
    with root_of(path, b"ET", "ExecuTorch") as program:
        methods = (m for m in program.tables(_PROGRAM_METHODS) if m.text(_METHOD_NAME) == name)
        return {each.text(0) for each in next(methods).tables(_METHOD_DELEGATES)}


def open_artifact(path: Path, due: SubnetSignature) -> Artifact:
    require_runtime("executorch", f"running {path.name}")
    from remodeler.verification.subjects import Artifact

    runtime = f"ExecuTorch {version('executorch')}"
    return Artifact(lambda: _load(path, due), runtime=runtime, weights=narrowest_weights(path))


def engine() -> Any:
    """With the kernels for narrow tables, which must be loaded after it."""
    from remodeler.patches import silenced

    with importing("executorch", NoRuntime), silenced(), native_log():
        found = import_module("executorch.runtime").Runtime.get()
        import_module("executorch.kernels.quantized")
    return found


def _load(path: Path, due: SubnetSignature) -> Runtime:
    import torch

    from remodeler.appliers.pytorch.tensors import to_array, to_tensor

    entry = outline(path).entry_for(due)
    known = engine().backend_registry.registered_backend_names
    if lacking := sorted(_delegates(path, entry.name).difference(known)):
        raise NoRuntime(f"ExecuTorch here has no {listing(lacking)}")
    try:
        with native_log():
            program = engine().load_program(path)
        with native_log(tells_cause=True):
            program.load_method(entry.name)
    except RuntimeError as error:
        raise VerificationError(f"ExecuTorch cannot load it: {cause_of(error)}") from None

    def run(arrays: Sequence[Array]) -> list[Array]:
        tensors = [to_tensor(array, torch.device("cpu")).contiguous() for array in arrays]
        with native_log(tells_cause=True):
            results = program.load_method(entry.name).execute(tensors)
        return [to_array(result.contiguous()) for result in results]

    return run
