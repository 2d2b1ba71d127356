"""Makes an example for a model that has none: sizes that its graph allows, and likely values."""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain, product, starmap
from math import prod

import numpy as np

from remodeler.appliers.examples import Array, Examples
from remodeler.contracts.contract import Contract
from remodeler.dims import Sizes, evaluate, symbols_of
from remodeler.model.dtypes import is_container
from remodeler.model.naming import likely_batches, suggests
from remodeler.model.signature import SubnetSignature, TensorSignature
from remodeler.onnxgraph.file.protos import GraphProto
from remodeler.onnxgraph.shapes.infer import Inference
from remodeler.providers.onnx.containers import boxed, example_of
from remodeler.search.start import ROUND_SIZES


def _table_sizes(graph: GraphProto) -> dict[str, int]:
    """For each value that picks rows of a weight, or is made one-hot, how many choices it has."""
    stored = {tensor.name: tensor.dims for tensor in graph.initializer if tensor.dims}
    origins: dict[str, str] = {}
    sizes: dict[str, int] = {}
    for node in graph.node:
        names = [origins.get(name, name) for name in node.input]
        if node.op_type in ("Reshape", "Squeeze", "Unsqueeze", "Flatten"):
            origins[node.output[0]] = names[0]
        elif node.op_type == "Gather" and not any(a.i for a in node.attribute):
            if dims := stored.get(node.input[0]):
                sizes[names[1]] = min(dims[0], sizes.get(names[1], dims[0]))
        elif node.op_type == "Equal" and (dims := stored.get(node.input[1])) and dims[-1] > 2:
            sizes[names[0]] = min(dims[-1], sizes.get(names[0], dims[-1]))
    return sizes


def _vocabulary(graph: GraphProto) -> list[str | int]:
    """The keys that the graph looks up in maps."""
    lists = (a for node in graph.node if node.op_type == "DictVectorizer" for a in node.attribute)
    return [
        key for a in lists for key in (*a.ints, *(s.decode(errors="replace") for s in a.strings))
    ]


def guess_sizes(
    signature: SubnetSignature, inference: Inference, objects: Callable[[Sizes], object]
) -> Sizes:
    """Round numbers, since a model that halves its input five times takes no others."""
    contract = Contract(signature)
    batches = likely_batches(tensor.shape for tensor in signature.inputs)

    def sizes_for(batch: int, length: int) -> Sizes:
        sizes = {}
        for name, allowed in contract.ranges.items():
            low, high = inference.ranges.get(name, (0, float("inf")))
            wish = max(batch if name in batches else length, int(low))
            wish += -wish % inference.multiples.get(name, 1)
            sizes[name] = allowed.nearest(
                int(min(wish, high)) if allowed.default is None else allowed.default
            )
        for name, dim in inference.equalities.items():
            if name in sizes and symbols_of(dim) <= sizes.keys():
                sizes[name] = evaluate(dim, sizes)
        return sizes

    # An unpadded convolution before a reshape may leave no round size.
    options = starmap(
        sizes_for, chain(product((2, 1), ROUND_SIZES), product((2,), range(65, 1024)))
    )
    return next((sizes for sizes in options if not objects(sizes)), sizes_for(2, ROUND_SIZES[0]))


def guess_examples(signature: SubnetSignature, sizes: Sizes, graph: GraphProto) -> Examples:
    random, tables = np.random.default_rng(0), _table_sizes(graph)
    types = {info.name: info.type for info in graph.input}
    arrays = [
        boxed(example_of(types[tensor.name], _vocabulary(graph), random))
        if is_container(tensor.dtype)
        else _values(tensor, sizes, tables.get(tensor.name), random)
        for tensor in signature.inputs
    ]
    for array, measured in zip(arrays, Examples(signature, arrays).measured, strict=True):
        if measured:
            array[...] = sizes[measured]
    examples = Examples(signature, arrays)
    unexplained = (t for t, m in zip(signature.inputs, examples.measured, strict=True) if not m)
    examples.made_up = [t.name for t in unexplained if _is_setting(t) and t.name not in tables]
    return examples


def _is_setting(tensor: TensorSignature) -> bool:
    sizes = [dim for dim in tensor.shape if isinstance(dim, int)]
    is_small = len(sizes) == len(tensor.shape) and prod(sizes) <= 4
    return is_small and not is_container(tensor.dtype)


def _values(
    tensor: TensorSignature, sizes: Sizes, rows: int | None, random: np.random.Generator
) -> Array:
    shape = [evaluate(dim or 0, sizes) for dim in tensor.shape]
    dtype, name = np.dtype(tensor.dtype), tensor.name
    is_setting = _is_setting(tensor)
    if dtype.kind == "O":
        return np.full(shape, "text", dtype)
    if (
        dtype.kind == "b"
        or suggests(name, "mask")
        or (dtype.kind in "iu" and suggests(name, "length"))
    ):
        return np.ones(shape, dtype)
    if dtype.kind not in "iu":  # a scale or a speed must not be negative
        return np.array(np.ones(shape) if is_setting else random.standard_normal(shape) / 2, dtype)
    if suggests(name, "positions") and shape:
        return np.broadcast_to(np.arange(shape[-1]), shape).astype(dtype)
    if is_setting and rows is None:
        return np.ones(shape, dtype)
    top = rows or (256 if dtype == np.uint8 else 2)
    return np.array(random.integers(0, min(top, np.iinfo(dtype).max + 1), shape), dtype)
