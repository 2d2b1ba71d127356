"""The lines that `fillshape` prints about an inference."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from remodeler.onnxgraph.shapes.infer import Inference
from remodeler.onnxgraph.shapes.memory import Peak
from remodeler.onnxgraph.shapes.values import Tensor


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
