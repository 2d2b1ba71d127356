"""Finds the batch axis of each input, and the number of rows that the model was made for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from remodeler.model.errors import RemodelerError
from remodeler.model.naming import as_symbol
from remodeler.model.spelling import listing, quoted
from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.file.walk import all_graphs
from remodeler.onnxgraph.shapes.infer import declared_inputs, infer_shapes
from remodeler.onnxgraph.shapes.typeprotos import Declared, declared_dims
from remodeler.onnxgraph.shapes.values import Tensor

BATCH = "BATCH"

_BY_NAME = "list each input's axis, as in `dynamic_batch: {x: 0, state: 1}`"


class Batch(NamedTuple):
    axes: dict[str, int]  # of each input that has one
    size: int
    was_dynamic: bool  # as declared
    is_free: bool  # as far as inference sees


def pin_batch(model: ModelProto, given: Mapping[str, int] | None) -> Batch:
    """The model now declares the size of its batch."""
    inputs = declared_inputs(model)[0]
    declared = {i.name: declared_dims(i.type) for i in model.graph.input if i.name in inputs}
    for name, dims in declared.items():
        if dims is None:
            help = ": give it in `source.shapes`" if isinstance(inputs[name], Tensor) else ""
            raise RemodelerError(f"input {quoted(name)} is no tensor of a known rank{help}")
    shapes = {name: dims or [] for name, dims in declared.items()}
    axes = _axes(shapes, given)
    sizes = {name: shapes[name][axis] for name, axis in axes.items()}
    _require_own_symbols(shapes, axes)
    fixed = _fixed_sizes(model, axes, sizes)
    free = {name: size for name, size in sizes.items() if name not in fixed}
    baked = next(iter(fixed.values()), 1)
    # Beside a dynamic batch, a first axis of 2 or more is most often a state's layers.
    if set(fixed.values()) - {baked} or baked == 0 or (baked > 1 and free and given is None):
        found = ", ".join(f"{fixed.get(name, 'any')} in {quoted(name)}" for name in sizes)
        raise RemodelerError(f"the batch has no one size ({found}): {_BY_NAME}")
    spellings = {size for size in sizes.values() if isinstance(size, str)} | {BATCH}
    for graph in all_graphs(model.graph):
        for info in (*graph.input, *graph.value_info, *graph.output):
            own = axes.get(info.name) if graph is model.graph else None
            for axis, dim in enumerate(info.type.tensor_type.shape.dim):
                if axis == own or dim.dim_param in spellings:
                    dim.dim_value = baked
    was_dynamic = not any(isinstance(size, int) for size in sizes.values())
    return Batch(axes, baked, was_dynamic, is_free=not fixed)


def _axes(shapes: Mapping[str, list[Declared]], given: Mapping[str, int] | None) -> dict[str, int]:
    axes = {name: 0 for name, dims in shapes.items() if dims} if given is None else dict(given)
    if not axes:
        raise RemodelerError("the model has no input with an axis for a batch")
    for name, axis in axes.items():
        if name not in shapes:
            raise RemodelerError(
                f"`dynamic_batch` names {quoted(name)}, but the inputs are {listing(shapes)}"
            )
        if not -len(shapes[name]) <= axis < len(shapes[name]):
            raise RemodelerError(
                f"input {quoted(name)} has rank {len(shapes[name])}, so it has no axis {axis}"
            )
    return {name: axis % len(shapes[name]) for name, axis in axes.items()}


def _require_own_symbols(shapes: Mapping[str, list[Declared]], axes: Mapping[str, int]) -> None:
    taken = {shapes[name][axis] for name, axis in axes.items()}
    for name, dims in shapes.items():
        for axis, dim in enumerate(dims):
            is_other = isinstance(dim, str) and axes.get(name) != axis
            if is_other and (dim in taken or as_symbol(str(dim)) == BATCH):
                raise RemodelerError(
                    f"axis {axis} of input {quoted(name)} is {quoted(dim)}, but is not among the "
                    f"axes of the batch: {_BY_NAME}"
                )


def _fixed_sizes(
    model: ModelProto, axes: Mapping[str, int], sizes: Mapping[str, Declared]
) -> dict[str, int]:
    """An axis may be declared dynamic, and yet be held at one size by a constant in the graph."""
    fixed = {name: size for name, size in sizes.items() if isinstance(size, int)}
    if len(fixed) < len(sizes):
        inference = infer_shapes(model)
        for name, axis in axes.items():
            value = inference.inputs[name]
            assert isinstance(value, Tensor) and value.shape
            if isinstance(size := inference.simplify(value.shape[axis]), int):
                fixed.setdefault(name, size)
    return fixed
