"""Gives a whole model a dynamic batch."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from onnx import helper

from remodeler.dims import symbol, symbols_of
from remodeler.model.errors import RemodelerError
from remodeler.model.source import ONLY_THE_BATCH
from remodeler.model.spelling import full_listing, quoted
from remodeler.onnxgraph.editing.batching.builder import Builder, Shared
from remodeler.onnxgraph.editing.batching.ends import Groups, Rows
from remodeler.onnxgraph.editing.batching.errors import CombinesRows, NeedsGroups, NoRule
from remodeler.onnxgraph.editing.batching.inputs import BATCH, pin_batch
from remodeler.onnxgraph.editing.batching.layout import Layout, OutputRows
from remodeler.onnxgraph.editing.batching.places import ITEMS, Operand
from remodeler.onnxgraph.editing.batching.scope import BatchScope
from remodeler.onnxgraph.editing.batching.walk import walk
from remodeler.onnxgraph.editing.declarations import copy_of, infer_past_gaps
from remodeler.onnxgraph.file.initializers import PLAIN_INITIALIZERS
from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.file.walk import all_graphs
from remodeler.onnxgraph.graph.builder import OLDEST_OPSET
from remodeler.onnxgraph.graph.names import Names, rename
from remodeler.onnxgraph.graph.nodes import Body, ordered_nodes
from remodeler.onnxgraph.graph.ops import opset_of
from remodeler.onnxgraph.graph.unused import made_from, remove, remove_unused
from remodeler.onnxgraph.shapes.infer import Inference
from remodeler.onnxgraph.shapes.typeprotos import write_type
from remodeler.onnxgraph.shapes.values import PartialShape, Shape, Tensor


@dataclass(frozen=True)
class Freed:
    model: ModelProto
    layout: Layout
    refused: Mapping[str, str]  # the outputs that it lacks, each with the reason
    notes: tuple[str, ...]
    is_grouped: bool = False  # whether rows run in groups of the original's size
    shares_scales: bool = False  # whether rows are quantized together, as in the original
    was_dynamic: bool = False  # whether the original declares no size for its batch


def free_batch(
    source: ModelProto, axes: Mapping[str, int] | None = None, trusted: Collection[str] = ()
) -> Freed:
    """A copy whose batch is `BATCH`: these axes of its inputs, or else the first of each.

    The shapes that the model declares for the `trusted` tensors are taken to be true.
    """
    model = _without_functions(source)
    opset = opset_of(model)
    if opset is None:
        opset = model.opset_import.add(domain="", version=13).version
    if opset < OLDEST_OPSET:
        raise RemodelerError(
            f"the model has opset {opset}, and a dynamic batch needs {OLDEST_OPSET} or later: "
            "convert it with `onnx.version_converter`"
        )
    unpinned = copy_of(model) if _quantizes_dynamically(model) else None
    axes, baked, was_dynamic, is_free = pin_batch(model, axes)
    refused: dict[str, str] = {}
    # An output that is refused may well be cut off, so what only it needs must not count.
    while True:
        remove_unused(model.graph)
        rewrite = _Rewrite(model, infer_past_gaps(model, trusted), opset, axes, baked)
        try:
            freed = rewrite.run()
        except CombinesRows as mixing:
            spoilt = made_from(ordered_nodes(model.graph.node), mixing.tensors, ())
            refused.update((i.name, str(mixing)) for i in model.graph.output if i.name in spoilt)
        else:
            refused.update(freed.refused)
            if not (freed.is_grouped and freed.refused):
                freed = replace(freed, refused=refused, was_dynamic=was_dynamic)
                return _renamed_only(unpinned, freed) if unpinned and is_free else freed
        remove(model.graph.output, lambda info: info.name in refused)
        if not model.graph.output:
            raise RemodelerError(next(iter(refused.values())))


def _quantizes_dynamically(model: ModelProto) -> bool:
    nodes = (node for graph in all_graphs(model.graph) for node in graph.node)
    return any(node.op_type.startswith("DynamicQuantize") for node in nodes)


def _renamed_only(model: ModelProto, freed: Freed) -> Freed:
    """A batch that is free already keeps its nodes, since a scale for each row changes results."""
    if any(rows.gained or rows.axis is None for rows in freed.layout.outputs.values()):
        return freed
    graph, declared = model.graph, {info.name: info for info in freed.model.graph.input}
    for info in graph.input:
        if info.name in freed.layout.inputs:
            info.CopyFrom(declared[info.name])
    for field in ("output", "value_info"):
        graph.ClearField(field)
    graph.output.extend(freed.model.graph.output)
    remove_unused(graph)
    return replace(freed, model=model, notes=(), shares_scales=True)


def _without_functions(source: ModelProto) -> ModelProto:
    if source.functions:
        from onnx import inliner

        return inliner.inline_local_functions(source)
    return copy_of(source)


@dataclass(frozen=True)
class _Rewrite:
    original: ModelProto
    inference: Inference
    opset: int
    axes: Mapping[str, int]
    baked: int

    def run(self) -> Freed:
        baked = self.baked
        try:
            return self._with(Rows(baked))
        except NeedsGroups as need:
            cause = f"{need.node or 'an output'} needs all {baked} rows of the original"
        if 0 not in self.axes.values():
            raise RemodelerError(f"{cause}, so that axis is no batch: {ONLY_THE_BATCH}")
        if self.opset < 9:
            raise RemodelerError(f"{cause}, which takes opset 9 to arrange")
        freed = self._with(Groups(baked), f"{cause}, so rows run {baked} at a time")
        return replace(freed, is_grouped=True, shares_scales=_quantizes_dynamically(self.original))

    def _with(self, ends: Rows | Groups, *notes: str) -> Freed:
        graph = self.original.graph
        shapes = {name: _shape(value) for name, value in self.inference.inputs.items()}
        is_static = all(isinstance(dim, int) for shape in shapes.values() for dim in shape)
        shared = Shared(Names(graph, ()), self.opset, ends.count, ends.baked, is_static)
        shared.from_inputs.update(shapes.keys() - self.axes.keys())
        build = Builder(shared)
        scope = BatchScope(build, Body(graph, ordered_nodes(graph.node)), self.inference.graph)
        walk(
            scope,
            {
                name: ends.enter(build, name, shape, self.axes[name])
                if name in self.axes
                else Operand(name, shape)
                for name, shape in shapes.items()
            },
        )
        results: dict[str, tuple[str, OutputRows]] = {}
        refused = {}
        for name in (info.name for info in graph.output):
            try:
                if name in scope.values and scope.values[name].place == ITEMS and not notes:
                    results[name] = scope.values[name].name, OutputRows(None)
                elif name in shapes and name not in self.axes:
                    raise NoRule(
                        "it is an input that all rows share. Leave it out of `outputs_keep`"
                    )
                elif scope.loops.is_ragged(name) or scope.shape(name) is None:
                    refused[name] = self._why_ragged(scope, name)
                else:
                    results[name] = ends.leave(build, scope.operand(name))
            except NoRule as reason:
                refused[name] = f"output {quoted(name)} cannot have a dynamic batch: {reason}"
        layout = Layout(self.baked, self.axes, {name: rows for name, (_, rows) in results.items()})
        model = self._assemble(scope, {name: new for name, (new, _) in results.items()}, layout)
        live = [node.name for each in all_graphs(model.graph) for node in each.node]
        notes += tuple(note for name in live for note in shared.notes.get(name, ()))
        return Freed(model, layout, refused, tuple(dict.fromkeys(notes)))

    def _why_ragged(self, scope: BatchScope, name: str) -> str:
        value, origins = scope.shapes.get(name), self.inference.symbols.origins
        if not isinstance(value, Tensor):
            return f"output {quoted(name)} is no tensor, so it cannot have a batch"
        loose = [each for dim in value.shape or () for each in symbols_of(dim) - scope.regular]
        origin = value.lost_at or next((origins[each] for each in loose if each in origins), None)
        if value.shape is None:
            problem = f"the shape of output {quoted(name)} is unknown"
            problem += f" from {origin.node} on, as {origin.reason}" if origin else ""
            remedy = "Give it in `source.shapes`, or "
        else:
            problem = f"the size of output {quoted(name)} depends on the data"
            problem += f" from {origin.node} on" if origin else ""
            remedy = ""
        outside = scope.loops.region(name)[1] if name in scope.loops.waiting else []
        cuts = [each for each in outside if scope.varies(each) and each not in self.axes]
        if cuts:
            remedy += f"end the model at {full_listing(cuts)} with `source.add_outputs`, and "
        remedy += f"leave {quoted(name)} out of `outputs_keep`"
        return f"{problem}, so its rows cannot be stacked. {remedy[0].upper()}{remedy[1:]}"

    def _assemble(self, scope: BatchScope, results: dict[str, str], layout: Layout) -> ModelProto:
        build, model = scope.build, copy_of(self.original)
        graph = model.graph
        inputs = {info.name for info in graph.input}
        made = {name for node in build.nodes for name in node.output}
        new_names: dict[str, str] = {}
        for name, new in results.items():
            if new != name or new in new_names:
                if name in inputs:
                    raise RemodelerError(
                        f"output {quoted(name)} is an input too, so it cannot change"
                    )
                if new not in made or new in results or new in new_names:
                    new = build.append("Identity", [new])
                new_names.setdefault(name, build.fresh(name))
                new_names[new] = name
        for field in ("node", "value_info", "quantization_annotation"):
            graph.ClearField(field)
        graph.node.extend(build.nodes)
        old = {tensor.name for tensor in graph.initializer}
        added = [tensor for name, tensor in build.shared.stored.items() if name not in old]
        graph.initializer.extend(added)
        if model.ir_version < PLAIN_INITIALIZERS:
            graph.input.extend(
                helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in added
            )
        remove(graph.output, lambda info: info.name not in results)
        outputs = [info.name for info in graph.output]
        rename(graph, new_names)
        for info, name in zip(graph.output, outputs, strict=True):
            info.name, value = name, scope.shapes[name]
            if isinstance(value, Tensor):
                shape = self._output_shape(_shape(value), layout.outputs[name])
                write_type(info.type, Tensor(value.dtype, shape), self.inference.symbols.spell)
        for info in graph.input:
            if info.name in self.axes:
                info.type.tensor_type.shape.dim[self.axes[info.name]].dim_param = BATCH
        remove_unused(graph)
        return model

    def _output_shape(self, shape: Shape, rows: OutputRows) -> PartialShape:
        dims = list(shape)
        if rows.axis is not None:
            dims[rows.axis] = dims[rows.axis] // self.baked if rows.gained else symbol(BATCH)
        if rows.gained:
            dims = [symbol(BATCH), *dims]
        return tuple(None if self.inference.symbols.is_fresh(dim) else dim for dim in dims)


def _shape(value: object) -> Shape:
    assert isinstance(value, Tensor) and value.shape is not None
    return value.shape
