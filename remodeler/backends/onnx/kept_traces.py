"""Traces a module bare, and puts the boundary on the graph, so that a trace outlives an edit.

A bare trace has the plan's sizes, and all of the model's own inputs and outputs. A first build and
a later one go the same way from it, and so write the same bytes.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from remodeler.appliers.arrays import at_model, example_at_boundary
from remodeler.appliers.binding import bind
from remodeler.backends.backend import Route
from remodeler.backends.onnx.boundary import placeholders
from remodeler.backends.onnx.boundary_names import name_boundary
from remodeler.backends.onnx.final_edits import finish, finished
from remodeler.backends.onnx.from_torch import torch_routes
from remodeler.backends.onnx.runtime import RUNTIME, load
from remodeler.backends.onnx.trace_store import KEPT, TraceStore
from remodeler.backends.trace_inputs import tracing_example
from remodeler.contracts.contract import Contract
from remodeler.model.errors import RemodelerError
from remodeler.model.plan import SubnetPlan, TensorPlan
from remodeler.model.signature import SubnetSignature, TensorSignature, symbols_in
from remodeler.onnxgraph.file.file import open_model
from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.sinking.edits import sink_edits
from remodeler.providers.onnx.remodeled import RemodeledGraph
from remodeler.providers.onnx.spellings import Spellings
from remodeler.providers.pytorch.source import TorchSource
from remodeler.targets.options import OnnxOptions
from remodeler.verification.sampler import tracing_sizes
from remodeler.verification.subjects import Artifact

_GRAPH = "bare.onnx"


def reusing_routes(
    source: TorchSource, plan: SubnetPlan, options: OnnxOptions, store: TraceStore
) -> Iterator[Route]:
    """Kept traces first. Then each exporter, on the bare module and on the wrapped one."""
    sizes = tracing_sizes(plan, source)
    boundary = example_at_boundary(plan, source.examples, sizes)
    inputs = at_model(plan, boundary, sizes)
    wrapped = [
        finished(route, plan, fold=options.fold)
        for route in torch_routes(source, plan, options.opset, tracing_example(source, plan, sizes))
    ]
    bare = _bare(plan)
    exporters = list(torch_routes(source, bare, options.opset, source.tensors(inputs)))
    # A trace freezes the way that the model takes, which the sizes and these values decide.
    reads = [np.asarray(value).tolist() for value in source.observe(inputs).reads.values()]
    shapes = [list(array.shape) for array in inputs]
    details = [options.opset, _axes(bare.final), shapes, repr(reads), source.followed_modules]
    keys = [store.key(source, [each.name, *details]) for each in exporters]
    finishing = partial(_with_boundary, plan, options.fold)
    refusals: dict[str, Exception] = {}

    def afresh(exporter: Route, key: str | None, path: Path) -> Artifact:
        with TemporaryDirectory(dir=path.parent, ignore_cleanup_errors=True) as scratch:
            (folder := Path(scratch, "trace")).mkdir()
            try:
                draft = exporter.write(folder / _GRAPH)
            except Exception as error:
                refusals[exporter.name] = error
                raise
            try:
                return replace(finishing(folder, path), scopes=draft.scopes)
            finally:
                if key:
                    store.keep(key, folder)

    def as_export_does(route: Route, path: Path) -> Artifact:
        is_plain = all(own.outer and not own.steps for own in (*plan.inputs, *plan.outputs))
        if is_plain and route.name in refusals:  # the exporter would see the very same module
            raise refusals[route.name]
        return route.write(path)

    for exporter, key in zip(exporters, keys, strict=True):
        if key and (folder := store.find(key)):
            yield Route(KEPT + exporter.name, partial(finishing, folder))
    for exporter, key, route in zip(exporters, keys, wrapped, strict=True):
        yield Route(exporter.name, partial(afresh, exporter, key))
        yield Route(route.name, partial(as_export_does, route))


def _bare(plan: SubnetPlan) -> SubnetPlan:
    """Of the ranges, it keeps only that a symbol has one size."""
    unnamed = _unnamed(plan)
    inputs = tuple(own.inner.plain() for own in unnamed.inputs)
    outputs = tuple(own.inner.plain() for own in unnamed.outputs)
    ranges = Contract(plan.final).ranges
    own = {name: ranges[name] for name in symbols_in(t.shape for t in inputs) if name in ranges}
    single = {name: sizes for name, sizes in own.items() if sizes.least == sizes.greatest}
    seen = SubnetSignature(name=plan.raw.name, inputs=inputs, outputs=outputs, symbols=single)
    return bind(None, [seen])[seen.name].model_copy(update={"raw": plan.raw, "sizes": plan.sizes})


def _axes(signature: SubnetSignature) -> list[object]:
    """Which axes vary, and which together, whatever the symbols are called."""
    numbers = {name: f"${i}" for i, name in enumerate(signature.input_symbols)}
    dims = [str(dim) for tensor in signature.inputs for dim in tensor.shape]
    numbered = [re.sub(r"\w+", lambda word: numbers.get(word[0], word[0]), dim) for dim in dims]
    return [numbered, sorted(numbers[name] for name in signature.symbols)]


def _with_boundary(plan: SubnetPlan, fold: bool, trace: Path, path: Path) -> Artifact:
    """The contract's names come last, so that nothing inside the graph is called after them."""
    unnamed, told = _unnamed(plan), list[str]()

    def edit(model: ModelProto) -> None:
        if fold:
            sink_edits(model, unnamed)
        told.extend(finish(model, unnamed.final, fold=fold))
        name_boundary(model, plan.final)

    try:
        graph = RemodeledGraph(partial(open_model, trace / _GRAPH), unnamed, Spellings({}, {}))
        graph.save(path, inner_shapes=False, edit=edit)
    except FileNotFoundError as error:  # another build may have pruned the cache
        raise RemodelerError(f"its trace is gone: {error}") from error
    return Artifact(lambda: load(path, plan.final), told, runtime=RUNTIME, onnx_file=path)


def _unnamed(plan: SubnetPlan) -> SubnetPlan:
    """Each tensor goes by its position, in the model and at the boundary."""

    def named(tensor: TensorSignature, name: str) -> TensorSignature:
        return tensor.model_copy(update={"name": name})

    def between(own: TensorPlan, inner: str, outers: Sequence[TensorSignature]) -> TensorPlan:
        outer = None if own.slot is None else outers[own.slot]
        return own.model_copy(update={"inner": named(own.inner, inner), "outer": outer})

    takes, gives = placeholders(plan.final)
    inputs = tuple(map(named, plan.final.inputs, takes))
    outputs = tuple(map(named, plan.final.outputs, gives))
    update = {
        "final": plan.final.model_copy(update={"inputs": inputs, "outputs": outputs}),
        "inputs": tuple(between(o, f"model_input_{i}", inputs) for i, o in enumerate(plan.inputs)),
        "outputs": tuple(
            between(own, f"model_output_{i}", outputs) for i, own in enumerate(plan.outputs)
        ),
        "derived": tuple((i, between(o, f"model_output_{i}", outputs)) for i, o in plan.derived),
    }
    return plan.model_copy(update=update)
