"""Uses the shapes that a model declares to fill gaps. They never overrule inference."""

from __future__ import annotations

from contextlib import suppress

from remodeler.dims import Dim, name_of
from remodeler.onnxgraph.file.protos import TypeProto
from remodeler.onnxgraph.shapes.errors import Conflict
from remodeler.onnxgraph.shapes.node import ShapeNode
from remodeler.onnxgraph.shapes.typeprotos import Declared, declared_dims
from remodeler.onnxgraph.shapes.values import Tensor, Value


def adopt(node: ShapeNode, value: Value, declared: TypeProto) -> Value:
    """The node's output, with what its declared type says of the parts that are unknown."""
    if not isinstance(value, Tensor):
        return value
    dims = declared_dims(declared)
    if not value.dtype or (value.shape is None and dims is not None):
        shape = (None,) * len(dims) if value.shape is None and dims is not None else value.shape
        adopted = Tensor(value.dtype or declared.tensor_type.elem_type, shape)
        adopted.lost_at = value.lost_at if shape is None else None
        value = node.scope.settle(node, adopted, value.lost_at.reason if value.lost_at else "")
        assert isinstance(value, Tensor)
    if dims is not None and value.shape is not None and len(dims) == len(value.shape):
        for dim, anchor in zip(value.shape, dims, strict=True):
            _anchor(node, dim, anchor)
    return value


def _anchor(node: ShapeNode, dim: Dim, anchor: Declared) -> None:
    symbols = node.facts.symbols
    name = name_of(node.facts.simplify(dim))
    if anchor is None or name not in symbols.origins or symbols.origins[name].node != node.label():
        return
    size = anchor if isinstance(anchor, int) else symbols.read(anchor)
    if size is None:
        symbols.spell_as(name, str(anchor))
        return
    trial = node.facts.branch()
    with suppress(Conflict):  # reported once the shapes are final
        trial.require_equal(dim, size)
        node.facts.adopt(trial)
