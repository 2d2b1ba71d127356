"""Explains at which node the shape of a value stopped being known."""

from __future__ import annotations

from difflib import get_close_matches

from remodeler.dims import symbols_of
from remodeler.model.errors import RemodelerError
from remodeler.onnxgraph.shapes.infer import Inference
from remodeler.onnxgraph.shapes.values import Foreign, Maybe, Tensor, Value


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
