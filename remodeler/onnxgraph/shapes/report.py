"""Writes what `fillshape` prints: a summary, a line for each node, and why a shape is unknown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches

from remodeler.dims import symbols_of
from remodeler.model.errors import RemodelerError
from remodeler.onnxgraph.file.dtypes import dtype_name
from remodeler.onnxgraph.file.protos import GraphProto, ModelProto, NodeProto, ValueInfoProto
from remodeler.onnxgraph.file.walk import subgraphs
from remodeler.onnxgraph.shapes.infer import Inference
from remodeler.onnxgraph.shapes.memory import Peak
from remodeler.onnxgraph.shapes.schedule import METADATA_PREFIX
from remodeler.onnxgraph.shapes.typeprotos import describe_type
from remodeler.onnxgraph.shapes.values import Foreign, Maybe, Tensor, Value


def summary(inference: Inference) -> str:
    kinds: Counter[str] = Counter()
    tensors = (
        v for g in inference.graph.walk() for v in g.values.values() if isinstance(v, Tensor)
    )
    for shape, count in Counter(tensor.shape for tensor in tensors).items():
        if shape is None:
            kinds["of unknown rank"] += count
        elif any(map(inference.symbols.is_fresh, shape)):
            kinds["with sizes known only at run time"] += count
        else:
            kinds["static" if all(isinstance(d, int) for d in shape) else "symbolic"] += count
    parts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    return f"{kinds.total()} tensors: {parts or 'none'}"


def findings(inference: Inference) -> Iterator[str]:
    """The fresh symbols, and what the graph demands of its sizes."""
    for name, origin in inference.fresh_symbols().items():
        yield f"{inference.symbols.spellings[name]} arises at {origin.node}: {origin.reason}"
    for constraint in inference.constraints:
        yield constraint.describe(inference.symbols.spell)


def details(inference: Inference) -> Iterator[str]:
    for graph in inference.graph.walk():
        yield from (f"{name}: {inference.describe(value)}" for name, value in graph.values.items())


def peak_line(sizes: dict[str, int], peak: Peak) -> str:
    where = " at " + ", ".join(f"{name}={size}" for name, size in sizes.items()) if sizes else ""
    amount = f"{peak.size} bytes"
    if peak.size >= 2**20:
        amount += f" ({peak.size / 2**20:.1f} MiB)"
    if not peak.exact:
        return f"peak of live activations{where}: at least {amount}, as some sizes are not fixed"
    return f"peak of live activations{where}: {amount}, at {peak.node}"


def explain(inference: Inference, name: str) -> str:
    graphs = list(inference.graph.walk(only_running=False))
    found = [graph.values[name] for graph in graphs if name in graph.values]
    if not found:
        close = get_close_matches(name, [known for graph in graphs for known in graph.values], 1)
        hint = f": did you mean `{close[0]}`?" if close else ""
        raise RemodelerError(f"the model has no value `{name}`{hint}")
    lines = []
    for value in found:  # two branches may each have a value of this name
        lines.append(f"{name}: {inference.describe(value)}")
        lines += [f"  {line}" for line in _causes(inference, value) or ["no dim is unknown"]]
    return "\n".join(lines)


def _causes(inference: Inference, value: Value) -> list[str]:
    if isinstance(value, Maybe):
        return _causes(inference, value.content)
    if isinstance(value, Foreign):
        return []
    if value.shape is None:
        origin = value.lost_at if isinstance(value, Tensor) else None
        if origin is None:
            return ["its rank is unknown"]
        return [f"its rank is unknown since {origin.node}: {origin.reason}"]
    symbols, causes = inference.symbols, []
    for axis, dim in enumerate(value.shape):
        if dim is None:
            causes.append(f"axis {axis}: its tensors may differ in size")
        for name in sorted(symbols_of(dim) & symbols.origins.keys()):
            origin = symbols.origins[name]
            spelling = symbols.spellings[name]
            causes.append(f"axis {axis}: {spelling} arises at {origin.node}: {origin.reason}")
    return causes


def show_model(model: ModelProto) -> str:
    return "\n".join(_graph_lines(model.graph, "graph"))


def _graph_lines(graph: GraphProto, title: str) -> Iterator[str]:
    declared = {info.name: info for info in (*graph.value_info, *graph.output)}

    def typed(name: str) -> str:
        return _typed(declared[name]) if name in declared else f"{name}: ?"

    yield f"{title} {graph.name}"
    yield from (f"  input {_typed(info)}" for info in graph.input)
    for tensor in graph.initializer:
        yield f"  initializer {tensor.name}: {dtype_name(tensor.data_type)}{list(tensor.dims)}"
    for node in graph.node:
        outputs = ", ".join(typed(name) for name in node.output if name)
        op = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
        yield f"  {outputs} = {op}({', '.join(node.input)}){_annotations(node)}"
        for name, subgraph in subgraphs(node):
            yield from (f"    {line}" for line in _graph_lines(subgraph, name))
    yield from (f"  output {_typed(info)}" for info in graph.output)


def _typed(info: ValueInfoProto) -> str:
    return f"{info.name}: {describe_type(info.type)}"


def _annotations(node: NodeProto) -> str:
    entries = [
        f"{entry.key.removeprefix(METADATA_PREFIX)}={entry.value}"
        for entry in node.metadata_props
        if str(entry.key).startswith(METADATA_PREFIX)
    ]
    return f"  # {' '.join(entries)}" if entries else ""
