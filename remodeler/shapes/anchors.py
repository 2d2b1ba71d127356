"""The shapes that a model already declares: they fill gaps, and never overrule inference."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from remodeler.dims import Dim, name_of
from remodeler.onnxfile.protos import TypeProto
from remodeler.shapes.errors import Conflict
from remodeler.shapes.typeprotos import Declared, declared_dims, describe_type
from remodeler.shapes.values import Tensor, Value

if TYPE_CHECKING:
    from remodeler.shapes.infer import Inference
    from remodeler.shapes.node import Node


def adopt(node: Node, value: Value, declared: TypeProto) -> Value:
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


def _anchor(node: Node, dim: Dim, anchor: Declared) -> None:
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


def _is_name(spelling: str) -> bool:
    """A formula in another tool's notation cannot be checked, so it is not kept."""
    return set(spelling).isdisjoint("()+*/")


class Reconciler:
    """Holds declared types against the final shapes."""

    def __init__(self, inference: Inference) -> None:
        self._inference = inference
        self._meanings: dict[str, Dim] = {}  # of declared names that inference does not use
        self.conflicts: list[str] = []

    def kept_names(self, name: str, value: Value, declared: TypeProto) -> dict[int, str]:
        """The declared spellings that can stay, by axis. A conflict is noted, and keeps none."""
        if not isinstance(value, Tensor):
            return {}
        dims, dtype = declared_dims(declared), declared.tensor_type.elem_type
        agrees = not (dtype and value.dtype) or dtype == value.dtype
        if dims is None or value.shape is None:
            pairs = []
        else:
            pairs = list(zip(dims, value.shape, strict=False))
            agrees &= len(dims) == len(value.shape) and all(self._agree(*pair) for pair in pairs)
        if agrees:
            return {
                axis: anchor
                for axis, (anchor, dim) in enumerate(pairs)
                if isinstance(anchor, str) and not isinstance(dim, int) and _is_name(anchor)
            }
        self.conflicts.append(
            f"`{name}` is declared as {describe_type(declared)}, "
            f"but is {self._inference.describe(value)}"
        )
        return {}

    def _agree(self, anchor: Declared, dim: Dim) -> bool:
        if not isinstance(anchor, str):
            return anchor is None or anchor == dim
        meaning = self._inference.symbols.read(anchor)
        if meaning is None:
            meaning = self._meanings.setdefault(anchor, dim)
        return dim in (meaning, self._inference.simplify(meaning))
