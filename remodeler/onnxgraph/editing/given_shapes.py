"""Writes the shapes that the user supplies into the graph, as if it had declared them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from remodeler.dims import Dim, name_of, symbols_of
from remodeler.model.errors import RemodelerError
from remodeler.model.naming import as_symbol
from remodeler.model.signature import shape_text
from remodeler.model.source import ONLY_THE_BATCH
from remodeler.model.spelling import quoted
from remodeler.onnxgraph.editing.batching.inputs import BATCH
from remodeler.onnxgraph.editing.declarations import infer_trusting
from remodeler.onnxgraph.file.protos import GraphProto, ModelProto, ValueInfoProto
from remodeler.onnxgraph.shapes.typeprotos import Declared, declared_dims, write_type
from remodeler.onnxgraph.shapes.values import Tensor


def declare_inputs(graph: GraphProto, shapes: Mapping[str, Sequence[Dim]], frees: bool) -> None:
    """With `frees`, the batch is about to be freed, so `BATCH` may stand for a number."""
    for info in graph.input:
        if (given := shapes.get(info.name)) is not None:
            known = declared_dims(info.type)
            spelt = known and [as_symbol(d) if isinstance(d, str) else d for d in known]
            _declare(info, _agreed(info.name, given, spelt, frees))


def declare_inner(model: ModelProto, shapes: Mapping[str, Sequence[Dim]], frees: bool) -> None:
    """The inputs must spell their symbols as the shapes do."""
    graph = model.graph
    inputs = {info.name for info in graph.input}
    inner = {name: shape for name, shape in shapes.items() if name not in inputs}
    if not inner:
        return
    untold = infer_trusting(model, ()).graph.values
    for name, given in inner.items():
        infos = [info for info in (*graph.value_info, *graph.output) if info.name == name]
        for info in infos or [graph.value_info.add(name=name)]:
            if getattr(untold[name], "shape", None) is None:  # else the declaration is ignored
                claimed = declared_dims(info.type)
                _agreed(
                    name,
                    given,
                    claimed and [d if isinstance(d, int) else None for d in claimed],
                    frees,
                )
            _declare(info, given)
    inference = infer_trusting(model, inner)
    for name, given in inner.items():
        value = inference.graph.values[name]
        if not isinstance(value, Tensor) or value.shape is None:
            raise RemodelerError(f"`shapes` names {quoted(name)}, which is no tensor")
        found: list[Declared] = [
            d if isinstance(d, int) else None if inference.symbols.is_fresh(d) else str(d)
            for d in value.shape
        ]
        _agreed(name, [inference.simplify(dim) for dim in given], found, frees)


def _agreed(
    name: str, given: Sequence[Dim], known: Sequence[Declared] | None, frees: bool
) -> list[Dim]:
    if known is None:
        return list(given)
    problem = f"`shapes` gives {quoted(name)} as {shape_text(given)}, but the file has "
    problem += shape_text(known)
    if len(given) != len(known):
        raise RemodelerError(problem)
    dims = list(given)
    for axis, (dim, own) in enumerate(zip(given, known, strict=True)):
        if frees and BATCH in symbols_of(dim):
            dims[axis] = own if isinstance(own, int) else dim
        elif own is not None and str(own) != str(dim):
            if isinstance(own, int) and name_of(dim):
                problem += ": " + (ONLY_THE_BATCH if axis else "`dynamic_batch` frees a batch")
            raise RemodelerError(problem)
    return dims


def _declare(info: ValueInfoProto, shape: Sequence[Dim]) -> None:
    if info.type.WhichOneof("value") not in (None, "tensor_type"):
        raise RemodelerError(f"`shapes` names {quoted(info.name)}, which is no tensor")
    write_type(info.type, Tensor(0, tuple(shape)), str)
