"""Remembers what an ONNX file calls its dims, and puts those names back into its export."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from remodeler.dims import Dim, DimSyntaxError, name_of, parse_dim, substitute, symbol, symbols_of
from remodeler.model.plan import SubnetPlan, TensorPlan
from remodeler.model.signature import Shape
from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.graph.dim_names import WORD, respell_dims
from remodeler.onnxgraph.shapes.infer import Inference
from remodeler.onnxgraph.shapes.typeprotos import declared_dims
from remodeler.onnxgraph.shapes.values import Tensor
from remodeler.providers.onnx.boundary import input_signature


@dataclass(frozen=True)
class Spellings:
    """The names of the inputs' dims, and by output and axis, the names that no input has."""

    inputs: Mapping[Dim, str]
    outputs: Mapping[str, Mapping[int, tuple[Dim | None, str]]]

    @classmethod
    def of(cls, model: ModelProto, inference: Inference) -> Spellings:
        declared = {info.name: declared_dims(info.type) or () for info in model.graph.input}
        meanings = {
            text: dim
            for tensor in input_signature("model", model).inputs
            for text, dim in zip(declared[tensor.name], tensor.shape, strict=False)
            if isinstance(text, str) and dim is not None
        }
        outputs: dict[str, dict[int, tuple[Dim | None, str]]] = {}
        first: dict[str, object] = {}
        for info in model.graph.output:
            texts, value = declared_dims(info.type) or (), inference.graph.values.get(info.name)
            shape = value.shape if isinstance(value, Tensor) else None
            dims: Shape = (None,) * len(texts) if shape is None else tuple(shape)
            if len(dims) != len(texts):
                continue
            for axis, (text, dim) in enumerate(zip(texts, dims, strict=True)):
                if not isinstance(text, str) or text in meanings or _misleads(text, dim, meanings):
                    continue
                # One name says that two dims are equal, so it stays only where they are.
                identity = (info.name, axis) if dim is None else dim
                if first.setdefault(text, identity) == identity:
                    known = None if dim is None or inference.symbols.is_fresh(dim) else dim
                    outputs.setdefault(info.name, {})[axis] = known, text
        return cls({dim: text for text, dim in reversed(meanings.items())}, outputs)

    def put_back(self, model: ModelProto, plan: SubnetPlan) -> None:
        """Into a model with the plan's boundary. What the plan renames or pins stays as it is."""
        kept = {name for name, dim in plan.sizes.items() if dim == symbol(name)}
        inputs = {str(dim): text for dim, text in self.inputs.items() if symbols_of(dim) <= kept}
        symbols = set(plan.final.input_symbols)
        respell_dims(model, {old: new for old, new in inputs.items() if new not in symbols})
        for (_, own), info in zip(plan.kept, model.graph.output, strict=True):
            declared = info.type.tensor_type.shape.dim
            for axis, (dim, text) in self.outputs.get(own.inner.name, {}).items():
                if symbols_of(dim) <= kept and text not in symbols and name_of(dim) is None:
                    place = _outer_axis(own, axis)
                    if place is not None and not declared[place].HasField("dim_value"):
                        declared[place].dim_param = text


def _misleads(text: str, dim: Dim | None, meanings: Mapping[str, Dim]) -> bool:
    """Whether it is a formula of the inputs' dims, and not the one that was inferred."""
    if meanings.keys().isdisjoint(WORD.findall(text)):
        return False
    with suppress(DimSyntaxError):
        said = parse_dim(text)
        return not symbols_of(said) <= meanings.keys() or substitute(said, meanings) != dim
    return True


def _outer_axis(own: TensorPlan, axis: int) -> int | None:
    """Where an output's axis is after the registry's steps, if its dim tells that."""
    assert own.outer is not None
    if not own.steps:
        return axis
    if any(own.outer.transforms.get(key) for key in ("select", "postprocess")):
        return None
    dim = own.inner.shape[axis]
    is_alone = own.inner.shape.count(dim) == own.outer.shape.count(dim) == 1
    return own.outer.shape.index(dim) if is_alone else None
