"""Gives an ONNX model a plan's boundary. It reads no weights, so they need not be loaded."""

from __future__ import annotations

from collections.abc import Iterable

from remodeler.appliers.onnx.fills import Fills
from remodeler.appliers.onnx.steps import Operands, write_steps
from remodeler.contracts.contract import Contract
from remodeler.model.dtypes import is_container
from remodeler.model.errors import RemodelerError
from remodeler.model.plan import SubnetPlan
from remodeler.model.signature import SubnetSignature, TensorSignature
from remodeler.onnxgraph.file.initializers import PLAIN_INITIALIZERS, freeze_initializers
from remodeler.onnxgraph.file.protos import GraphProto, ModelProto, ValueInfoProto
from remodeler.onnxgraph.file.walk import all_graphs, initializer_names, subgraphs
from remodeler.onnxgraph.graph.builder import OLDEST_OPSET, SINCE, NodeBuilder, element_type
from remodeler.onnxgraph.graph.names import Names, rename
from remodeler.onnxgraph.graph.ops import opset_of
from remodeler.onnxgraph.graph.unused import keep_outputs
from remodeler.onnxgraph.shapes.infer import infer_shapes
from remodeler.onnxgraph.shapes.typeprotos import write_type
from remodeler.onnxgraph.shapes.values import Tensor
from remodeler.onnxgraph.shapes.write import write_shapes
from remodeler.schema.signature_file import CONTRACT_KEY, signatures_text


def remodel_graph(source: ModelProto, plan: SubnetPlan, *, inner_shapes: bool = True) -> ModelProto:
    """A changed copy. Raises `ShapeConflictError` where the graph cannot run under the plan."""
    model = ModelProto()
    model.CopyFrom(source)
    graph, final = model.graph, plan.final
    keep_outputs(graph, {own.inner.name for _, own in plan.kept})
    _erase_shapes(graph)
    names = Names(graph, (tensor.name for tensor in (*final.inputs, *final.outputs)))
    inner = _inner_names(plan, names)
    rename(graph, {old: new for old, new in inner.items() if old != new})

    opset = opset_of(model)
    head, tail = NodeBuilder(names, opset or 13), NodeBuilder(names, opset or 13)
    fills = Fills(head, plan, [inner[own.inner.name] for own in plan.inputs])
    for (_, own), outer in zip(plan.passed, final.inputs, strict=True):
        write_steps(head, fills.size, own.steps, outer.name, inner[own.inner.name])
    for own in plan.inputs:
        if own.fill:
            fills.make(own.fill, own.inner, inner[own.inner.name])
    others = Operands(
        *([inner[o.inner.name] for o in side] for side in (plan.inputs, plan.outputs))
    )
    for (_, own), outer in zip(plan.kept, final.outputs, strict=True):
        write_steps(tail, fills.size, own.steps, inner[own.inner.name], outer.name, others)
    if head.nodes or tail.nodes:
        _require_opset(model, opset, plan, [node.op_type for node in (*head.nodes, *tail.nodes)])
    if constants := head.constants + tail.constants:
        if model.ir_version < PLAIN_INITIALIZERS:  # its weights must stay constants to a runtime
            freeze_initializers(model)
        graph.initializer.extend(constants)
    for position, node in enumerate(head.nodes):
        graph.node.insert(position, node)
    graph.node.extend(tail.nodes)

    _replace_boundary(graph, plan, inner)
    shapes = {t.name: [dim or 0 for dim in t.shape] for t in final.inputs if t.shape}
    ranges = {name: (r.least, r.greatest) for name, r in Contract(final).ranges.items()}
    inference = infer_shapes(model, shapes, ranges)
    if inner_shapes:
        write_shapes(model, inference)
        _declare(graph.input, final.inputs)
        _declare(graph.output, final.outputs)
    store_metadata(model, final)
    return model


def _inner_names(plan: SubnetPlan, names: Names) -> dict[str, str]:
    """What the values that touch the boundary, or stand in its way, are called from now on."""
    ends = [(own, own.outer.name) for _, own in (*plan.passed, *plan.kept) if own.outer]
    inner: dict[str, str] = {}
    for own, name in ends:
        if not own.steps:
            inner.setdefault(own.inner.name, name)
    for _, name in ends:
        if name in names.existing and name not in inner:
            inner[name] = names.fresh(f"{name}/inner")
    return {own.inner.name: own.inner.name for own in (*plan.inputs, *plan.outputs)} | inner


def _require_opset(model: ModelProto, opset: int | None, plan: SubnetPlan, ops: list[str]) -> None:
    changed = (
        own for own in (*plan.inputs, *(own for _, own in plan.kept)) if own.steps or own.fill
    )
    dtypes = {t.dtype for own in changed for t in (own.inner, own.outer) if t}
    least = max(SINCE.get(op, OLDEST_OPSET) for op in ops)
    what, least = ("bfloat16", 13) if "bfloat16" in dtypes else ("this boundary", least)
    if opset is None:
        model.opset_import.add(domain="", version=13)
    elif opset < least:
        raise RemodelerError(
            f"the model has opset {opset}, and {what} needs {least} or later: "
            "export it with a later `--opset`"
        )


def _erase_shapes(main: GraphProto) -> None:
    """onnxruntime needs those of a loop's counter and condition, which no plan changes."""
    for graph in all_graphs(main):
        graph.ClearField("value_info")
    inner = ((n, g) for graph in all_graphs(main) for n in graph.node for _, g in subgraphs(n))
    for node, graph in inner:
        for info in (*graph.input[2 * (node.op_type == "Loop") :], *graph.output):
            kind = info.type
            while (case := kind.WhichOneof("value")) in ("sequence_type", "optional_type"):
                kind = getattr(kind, case).elem_type
            if kind.HasField("tensor_type"):
                kind.tensor_type.ClearField("shape")


def _replace_boundary(graph: GraphProto, plan: SubnetPlan, inner: dict[str, str]) -> None:
    """The old entries are carried over, for their doc strings and metadata."""
    stored = set(initializer_names(graph)) - {inner[own.inner.name] for own in plan.inputs}
    defaults = [info for info in graph.input if info.name in stored]
    staying = [own for _, own in plan.passed]
    for side, owners, tensors, rest in (
        (graph.input, staying, plan.final.inputs, defaults),
        (graph.output, [own for _, own in plan.kept], plan.final.outputs, []),
    ):
        old = {info.name: info for info in side}
        infos = [old[inner[own.inner.name]] for own in owners]
        copies = [ValueInfoProto.FromString(info.SerializeToString()) for info in (*infos, *rest)]
        _declare(copies, tensors)
        del side[:]
        side.extend(copies)


def _declare(infos: Iterable[ValueInfoProto], tensors: Iterable[TensorSignature]) -> None:
    for info, tensor in zip(infos, tensors, strict=False):
        info.name = tensor.name
        if not is_container(tensor.dtype):
            write_type(info.type, Tensor(element_type(tensor.dtype), tensor.shape), str)


def store_metadata(model: ModelProto, final: SubnetSignature) -> None:
    earlier = {entry.key: entry for entry in model.metadata_props}
    for key, text in {**final.artifact_metadata, CONTRACT_KEY: signatures_text([final])}.items():
        (earlier.get(key) or model.metadata_props.add(key=key)).value = text
