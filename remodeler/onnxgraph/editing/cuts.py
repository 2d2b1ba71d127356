"""Cuts a graph, so that it starts or ends at inner tensors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from onnx import helper

from remodeler.dims import Dim, name_of, symbol, symbols_of
from remodeler.model.errors import RemodelerError
from remodeler.model.naming import axis_symbol
from remodeler.model.spelling import full_listing, listing, nearest_advice, quoted
from remodeler.onnxgraph.file.protos import GraphProto, ModelProto, ValueInfoProto
from remodeler.onnxgraph.file.walk import all_graphs, initializer_names
from remodeler.onnxgraph.graph.builder import OLDEST_OPSET, NodeBuilder
from remodeler.onnxgraph.graph.names import Names
from remodeler.onnxgraph.graph.nodes import OnnxNode, ordered_nodes
from remodeler.onnxgraph.graph.ops import opset_of
from remodeler.onnxgraph.graph.unused import made_from, needed_for, remove, remove_unused
from remodeler.onnxgraph.shapes.infer import Inference
from remodeler.onnxgraph.shapes.typeprotos import write_type
from remodeler.onnxgraph.shapes.values import Shape, Tensor


def require_tensors(graph: GraphProto, key: str, names: Iterable[str]) -> None:
    """Each must be an input of the main graph, or be made in it."""
    made = [name for node in graph.node for name in node.output if name]
    known = {*made, *(info.name for info in graph.input)} - set(initializer_names(graph))
    for name in names:
        if name in known:
            continue
        node = next((node for node in graph.node if node.name == name), None)
        inner = (out for each in all_graphs(graph) for node in each.node for out in node.output)
        if key == "add_outputs" and "*" in name:
            raise RemodelerError(f"the pattern {quoted(name)} in `{key}` matches no inner tensor")
        if node:
            advice = f"it names a node, whose output is {listing(node.output)}"
        elif name in inner:
            advice = "it lies inside a branch or a loop, where the model cannot be cut"
        elif name in initializer_names(graph):
            advice = "it is a weight"
        else:
            advice = nearest_advice(name, known)
        raise RemodelerError(
            f"`{key}` names {quoted(name)}, which is no tensor of the graph: {advice}"
        )


def add_outputs(graph: GraphProto, names: Iterable[str], inference: Inference) -> None:
    for name in names:
        if all(info.name != name for info in graph.output):
            value = _typed(graph, "add_outputs", name, inference)
            graph.output.append(_info(name, value.dtype, value.shape, inference))


def start_at(model: ModelProto, names: Sequence[str], inference: Inference) -> None:
    """An input among the names stays, and whatever is needed may be computed from it."""
    graph = model.graph
    weights = set(initializer_names(graph))
    inputs = [info.name for info in graph.input if info.name not in weights]
    starts = [name for name in dict.fromkeys(names) if name not in inputs]
    shapes = {name: _typed(graph, "start_at", name, inference) for name in starts}
    before = ordered_nodes(graph.node)
    upstream = needed_for(before, starts) - set(starts)
    fresh = Names(graph, ())
    for node in graph.node:
        node.output[:] = [fresh.fresh(f"{n}/unused") if n in shapes else n for n in node.output]
    _read_sizes_elsewhere(model, upstream, shapes, inference, fresh)
    steps = ordered_nodes(graph.node)
    needed = needed_for(steps, [info.name for info in graph.output])
    if idle := [name for name in starts if name not in needed]:
        raise RemodelerError(
            f"no output needs {full_listing(idle)}, once the model starts at `start_at`"
        )
    sources = upstream.intersection(inputs).difference(names)
    if sources and sources <= needed:
        _refuse_bypass(steps, starts, upstream, sources)
    remove(graph.input, lambda info: info.name in inputs and info.name not in needed)
    remove(graph.value_info, lambda info: info.name in shapes)
    for position, info in enumerate(_input_infos(graph, shapes, inference)):
        graph.input.insert(position, info)
    remove_unused(graph)


def new_inputs(
    graph: GraphProto, key: str, likes: Mapping[str, str], inference: Inference
) -> list[ValueInfoProto]:
    """By name, each has the type and shape of a tensor of the graph."""
    values = {name: _typed(graph, key, like, inference) for name, like in likes.items()}
    return _input_infos(graph, values, inference)


def _input_infos(
    graph: GraphProto, values: dict[str, Tensor], inference: Inference
) -> list[ValueInfoProto]:
    weights = set(initializer_names(graph))
    staying = [inference.inputs[info.name] for info in graph.input if info.name not in weights]
    renamed = _own_symbols(
        values, [getattr(value, "shape", None) or () for value in staying], inference
    )
    infos = [ValueInfoProto(name=name) for name in values]
    for info, value in zip(infos, values.values(), strict=True):
        shape = tuple(renamed.get(dim, dim) for dim in value.shape or ())
        write_type(info.type, Tensor(value.dtype, shape), inference.symbols.spell)
    return infos


def _refuse_bypass(
    steps: Sequence[OnnxNode], starts: Sequence[str], upstream: set[str], sources: set[str]
) -> None:
    """For a cut that removes no input, because a skip connection goes round it."""
    after, front = (made_from(steps, names, ("Shape", "Size")) for names in (starts, sources))
    read = [n for step in steps if not after.isdisjoint(step.outputs) for n in step.reads]
    crossing = [name for name in dict.fromkeys(read) if name in front and name not in after]
    inner = upstream & front - sources
    if missing := [name for name in crossing if not inner.isdisjoint(needed_for(steps, [name]))]:
        raise RemodelerError(
            f"the model still needs {full_listing(missing)}, from before `start_at`: add that to "
            f"the list, or add {full_listing(sorted(sources))} to go on computing it"
        )


def _read_sizes_elsewhere(
    model: ModelProto,
    upstream: set[str],
    starts: dict[str, Tensor],
    inference: Inference,
    names: Names,
) -> None:
    """So that the part before the cut need not stay only for the shape of one of its tensors."""
    graph, nodes = model.graph, NodeBuilder(names, opset_of(model) or OLDEST_OPSET)
    axes = {dim: (name, i) for name, t in starts.items() for i, dim in enumerate(t.shape or ())}

    def measure(dim: Dim) -> str:
        name, axis = axes[dim]
        return nodes.add("Gather", nodes.add("Shape", name), nodes.constant([axis]))

    for node in [n for n in graph.node if n.op_type == "Shape" and n.input[0] in upstream]:
        dims = getattr(inference.graph.values[node.output[0]], "elements", None) or ()
        if dims and all(isinstance(dim, int) or dim in axes for dim in dims):
            sizes = [nodes.computed(dim, measure) for dim in dims]
            node.CopyFrom(helper.make_node("Concat", sizes, list(node.output), node.name, axis=0))
    nodes.add_to(graph)


def _own_symbols(
    starts: dict[str, Tensor], staying: Sequence[Shape], inference: Inference
) -> dict[Dim, Dim]:
    """A new symbol for each size that no axis of the new inputs gives."""
    shapes = [*staying, *(value.shape or () for value in starts.values())]
    symbols = inference.symbols
    named = {name_of(dim) for shape in shapes for dim in shape}
    named -= {name for name in symbols.origins if symbols.spellings[name] == name}
    taken, renamed = {*symbols.by_spelling}, dict[Dim, Dim]()
    for name, value in starts.items():
        for axis, dim in enumerate(value.shape or ()):
            if not symbols_of(dim) <= named and dim not in renamed:
                taken.add(own := axis_symbol(name, f"DIM{axis}", taken))
                renamed[dim] = symbol(own)
    return renamed


def _typed(graph: GraphProto, key: str, name: str, inference: Inference) -> Tensor:
    value = inference.graph.values[name]
    if not isinstance(value, Tensor):
        raise RemodelerError(f"`{key}` names {quoted(name)}, which is no tensor")
    if value.shape is None:
        why = f" from {value.lost_at.node} on, as {value.lost_at.reason}" if value.lost_at else ""
        raise RemodelerError(
            f"the rank of {quoted(name)} is unknown{why}: give its shape in `source.shapes`"
        )
    dtype = (
        value.dtype
        or _declared_type(graph, name)
        or _type_that_readers_take(graph, name, inference)
    )
    if not dtype:
        raise RemodelerError(f"`{key}` names {quoted(name)}, whose type the file does not give")
    return Tensor(dtype, value.shape)


def _declared_type(graph: GraphProto, name: str) -> int:
    infos = (info for info in (*graph.value_info, *graph.output) if info.name == name)
    return next((info.type.tensor_type.elem_type for info in infos), 0)


def _type_that_readers_take(graph: GraphProto, name: str, inference: Inference) -> int:
    """From the schemas of the ops that read it, where they tie it to a tensor of a known type."""
    from onnx import defs

    for node in graph.node:
        if name not in node.input or node.domain or not defs.has(node.op_type):
            continue
        schema = defs.get_schema(node.op_type)
        kinds = [
            (tensor, formal[min(position, len(formal) - 1)].type_str)
            for tensors, formal in ((node.input, schema.inputs), (node.output, schema.outputs))
            for position, tensor in enumerate(tensors)
        ]
        for other in (tensor for tensor, kind in kinds if tensor and (name, kind) in kinds):
            dtype = getattr(inference.graph.values[other], "dtype", 0) or _declared_type(
                graph, other
            )
            if not dtype and other in node.output:
                dtype = _type_that_readers_take(graph, other, inference)
            if dtype:
                return dtype
    return 0


def _info(name: str, dtype: int, shape: Shape | None, inference: Inference) -> ValueInfoProto:
    info, symbols = ValueInfoProto(name=name), inference.symbols
    dims = tuple(None if symbols.is_fresh(dim) else dim for dim in shape or ())
    write_type(info.type, Tensor(dtype, dims), symbols.spell)
    return info
