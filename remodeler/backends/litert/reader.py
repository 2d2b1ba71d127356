"""Opens a `.tflite` file on disk. Only a run needs LiteRT, and none needs the converter."""

from __future__ import annotations

import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from remodeler.backends.mobile.entries import Entry, Outline, Port
from remodeler.backends.mobile.native import native_log
from remodeler.backends.mobile.tables import Table, root_of
from remodeler.backends.reader import require_runtime
from remodeler.contracts.extents import Span
from remodeler.model.errors import VerificationError, cause_of
from remodeler.model.signature import SubnetSignature
from remodeler.schema.signature_file import CONTRACT_KEY

if TYPE_CHECKING:
    from remodeler.appliers.examples import Array
    from remodeler.providers.inner_values import Record
    from remodeler.verification.subjects import Artifact, Runtime

DEFAULT_ENTRY = "serving_default"
_NUMBERED = re.compile(r"(?:args|output)_(\d+)")  # litert-torch's own names
_DTYPES = (
    *("float32", "float16", "int32", "uint8", "int64", "string", "bool", "int16", "complex64"),
    *("int8", "float64", "complex128", "uint64", "resource", "variant", "uint32", "uint16"),
    *("int4", "bfloat16"),
)
# The positions of fields in LiteRT's schema.
_MODEL_GRAPHS, _MODEL_BUFFERS, _MODEL_METADATA, _MODEL_SIGNATURES = 2, 4, 6, 7
_GRAPH_TENSORS, _GRAPH_INPUTS, _GRAPH_OUTPUTS = 0, 1, 2
_SIGNATURE_INPUTS, _SIGNATURE_OUTPUTS, _SIGNATURE_KEY, _SIGNATURE_GRAPH = 0, 1, 2, 4
_TENSOR_SHAPE, _TENSOR_TYPE, _TENSOR_NAME, _TENSOR_DYNAMIC_SHAPE = 0, 1, 3, 7
_TENSOR_BUFFER, _TENSOR_QUANTIZATION = 2, 4
_BUFFER_CONTENT, _SCALES = (0, 1), (2, 5)  # each is in either of two fields


def read_contract(path: Path) -> SubnetSignature | None:
    return next(iter(read_contracts(path)), None)


def read_contracts(path: Path) -> list[SubnetSignature]:
    """One for each signature."""
    return outline(path).contracts(path)


def outline(path: Path) -> Outline:
    with root_of(path, b"TFL3", "LiteRT") as model:
        graphs, buffers = model.tables(_MODEL_GRAPHS), model.tables(_MODEL_BUFFERS)
        entries = [
            _entry(each, graphs[each.number(_SIGNATURE_GRAPH, "I")])
            for each in model.tables(_MODEL_SIGNATURES)
        ]
        if not entries:  # an older file has only its first graph
            sides = (graphs[0].numbers(side) for side in (_GRAPH_INPUTS, _GRAPH_OUTPUTS))
            entries = [Entry("", *(_ports(graphs[0], [(None, i) for i in s]) for s in sides))]
        stored = {each.text(0): each.number(1, "I") for each in model.tables(_MODEL_METADATA)}
        text = buffers[stored[CONTRACT_KEY]].text(0) if CONTRACT_KEY in stored else None
    return Outline(entries, text, DEFAULT_ENTRY)


def _entry(signature: Table, graph: Table) -> Entry:
    sides = []
    for names, places in ((_SIGNATURE_INPUTS, _GRAPH_INPUTS), (_SIGNATURE_OUTPUTS, _GRAPH_OUTPUTS)):
        pairs = [(each.text(0), each.number(1, "I")) for each in signature.tables(names)]
        order = {place: i for i, place in enumerate(graph.numbers(places))}
        ranks = {
            name: int(match[1]) if (match := _NUMBERED.fullmatch(name)) else order.get(place, 0)
            for name, place in pairs
        }
        sides.append(_ports(graph, sorted(pairs, key=lambda pair: ranks[pair[0]])))
    return Entry(signature.text(_SIGNATURE_KEY), *sides)


def _ports(graph: Table, pairs: Sequence[tuple[str | None, int]]) -> list[Port]:
    tensors, ports = graph.tables(_GRAPH_TENSORS), []
    for name, place in pairs:
        tensor = tensors[place]
        sizes = tensor.numbers(_TENSOR_DYNAMIC_SHAPE) or tensor.numbers(_TENSOR_SHAPE)
        shape = [Span(0, None) if size < 0 else Span(size, size) for size in sizes]
        ports.append(Port(name or tensor.text(_TENSOR_NAME), _dtype(tensor), shape, place))
    return ports


def _dtype(tensor: Table) -> str:
    code = tensor.number(_TENSOR_TYPE, "B")
    return _DTYPES[code] if code < len(_DTYPES) else f"type {code}"


def open_artifact(path: Path, due: SubnetSignature) -> Artifact:
    require_runtime("litert", f"running {path.name}", only=("numpy", "ai_edge_litert"))
    from remodeler.verification.subjects import Artifact

    def load() -> Runtime:
        entry = outline(path).entry_for(due)
        return runtime_of(interpreter_of(path), entry)

    def record(arrays: Sequence[Array]) -> Record:
        from remodeler.backends.litert.inner_values import record_of_file

        return record_of_file(path, outline(path).entry_for(due), runtime_of, arrays)

    runtime = f"LiteRT {version('ai-edge-litert')}"
    return Artifact(load, runtime=runtime, record=record, weights=_narrowest_weights(path))


def _narrowest_weights(path: Path) -> str:
    with root_of(path, b"TFL3", "LiteRT") as model:
        buffers = model.tables(_MODEL_BUFFERS)
        found = {
            _dtype(tensor)
            for graph in model.tables(_MODEL_GRAPHS)
            for tensor in graph.tables(_GRAPH_TENSORS)
            if any(map(buffers[tensor.number(_TENSOR_BUFFER, "I")].has, _BUFFER_CONTENT))
            if _dtype(tensor) == "float16" or _is_scaled(tensor)
        }
    narrow = {"int4": {"int4"}, "int8": {"int8", "uint8"}, "float16": {"float16"}}
    return next((name for name, types in narrow.items() if types & found), "float32")


def _is_scaled(tensor: Table) -> bool:
    has_table = tensor.has(_TENSOR_QUANTIZATION)
    return has_table and any(map(tensor.table(_TENSOR_QUANTIZATION).has, _SCALES))


def interpreter_of(path: Path) -> Any:
    """With XNNPACK, which it takes by default."""
    from ai_edge_litert.interpreter import Interpreter

    try:
        with native_log():
            interpreter = Interpreter(str(path))
            interpreter.allocate_tensors()
    except (RuntimeError, ValueError) as error:
        raise VerificationError(f"LiteRT cannot load it: {cause_of(error)}") from None
    return interpreter


def runtime_of(interpreter: Any, entry: Entry) -> Runtime:
    import numpy as np

    def run_signature(arrays: Sequence[Array]) -> list[Array]:
        names = (str(port.name) for port in entry.inputs)
        results = interpreter.get_signature_runner(entry.name)(
            **dict(zip(names, arrays, strict=True))
        )
        return [results[port.name] for port in entry.outputs]

    def run_graph(arrays: Sequence[Array]) -> list[Array]:
        for port, array in zip(entry.inputs, arrays, strict=True):
            interpreter.resize_tensor_input(port.place, array.shape)
        interpreter.allocate_tensors()
        for port, array in zip(entry.inputs, arrays, strict=True):
            interpreter.set_tensor(port.place, array)
        interpreter.invoke()
        return [interpreter.get_tensor(port.place) for port in entry.outputs]

    def run(arrays: Sequence[Array]) -> list[Array]:
        dense = [np.asarray(array, order="C") for array in arrays]
        with native_log():
            return list(map(np.asarray, (run_signature if entry.name else run_graph)(dense)))

    return run
