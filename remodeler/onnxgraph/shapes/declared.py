"""Compares the shapes that a model declares with the inferred ones."""

from __future__ import annotations

from remodeler.dims import Dim
from remodeler.onnxgraph.file.protos import TypeProto
from remodeler.onnxgraph.shapes.infer import Inference
from remodeler.onnxgraph.shapes.typeprotos import Declared, declared_dims, describe_type
from remodeler.onnxgraph.shapes.values import Tensor, Value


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
