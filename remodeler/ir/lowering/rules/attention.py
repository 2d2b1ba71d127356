"""Attention and rotary embeddings, as the matrix products that they stand for."""

from __future__ import annotations

from math import inf

from remodeler.dims import Dim
from remodeler.ir import ops
from remodeler.ir.builder import Builder, literal
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.source import SourceNode
from remodeler.onnxgraph.file.dtypes import DOUBLE


def split_heads(build: Builder, x: Tensor, heads: int) -> Tensor:
    """As `[batch, heads, time, size]`."""
    split = build.reshape(x, (*x.shape[:2], heads, x.shape[2] // heads))
    return build.transpose(split, (0, 2, 1, 3))


def joined_heads(build: Builder, y: Tensor) -> Tensor:
    batch, heads, time, size = y.shape
    return build.reshape(build.transpose(y, (0, 2, 1, 3)), (batch, time, heads * size))


def _by_head(node: SourceNode, index: int, attribute: str) -> Tensor:
    x = node[index]
    return x if x.rank == 4 else split_heads(node.build, x, node.attribute(attribute))


def _like_input(node: SourceNode, y: Tensor) -> Tensor:
    return y if node[0].rank == 4 else joined_heads(node.build, y)


def _for_each_query_head(build: Builder, x: Tensor, heads: Dim) -> Tensor:
    batch, own, *rest = x.shape
    if own in (1, heads):
        return x
    copies = build.expand(build.unsqueeze(x, 2), (batch, own, heads // own, *rest))
    return build.reshape(copies, (batch, heads, *rest))


@lowers("Attention", since=23)
def _attention(node: SourceNode) -> list[Tensor]:
    build, dtype = node.build, node[0].dtype
    query = _by_head(node, 0, "q_num_heads")
    present = [_by_head(node, index, "kv_num_heads") for index in (1, 2)]
    if node.has(4):
        present = [build.concat([node[4 + i], x], 2) for i, x in enumerate(present)]
    key, value = (_for_each_query_head(build, build.widened(x), query.shape[1]) for x in present)
    query = build.widened(query)
    if "scale" in node.attributes:
        scale = literal(node.attribute("scale"), query.dtype)
    else:
        scale = build.binary("pow", build.scalar(query.shape[3], query.dtype), -0.5)
    raw = capped = build.emit(ops.MatMul(transpose_b=True), build.mul(query, scale), key)
    if (cap := node.attribute("softcap", 0.0)) > 0:
        capped = build.mul(build.emit(ops.Activation("tanh"), build.div(raw, cap)), cap)
    bias = _bias(node, query.dtype, query.shape[2], key.shape[2])
    biased = capped if bias is None else build.add(capped, bias)
    # A narrower `softmax_precision` allows a loss, and does not ask for one.
    is_double = node.attribute("softmax_precision", 0) == DOUBLE
    weights = build.emit(ops.Softmax(3), build.cast(biased, "float64") if is_double else biased)
    if bias is not None:
        is_blind = build.binary("equal", build.reduce("max", bias, [bias.rank - 1]), -inf)
        weights = build.select(is_blind, 0, weights)
    y = build.emit(ops.MatMul(), build.cast(weights, value.dtype), value)
    shown = (raw, capped, biased, weights)[node.attribute("qk_matmul_output_mode", 0)]
    return [_like_input(node, build.cast(y, dtype)), *present, build.cast(shown, dtype)]


def _bias(node: SourceNode, dtype: str, queries: Dim, keys: Dim) -> Tensor | None:
    build, bias = node.build, None
    zero = build.scalar(0, dtype)
    if node.has(3):
        mask = node[3]
        bias = build.select(mask, zero, -inf) if mask.dtype == "bool" else build.cast(mask, dtype)
        none = [0] * bias.rank
        bias = build.pad(bias, none, [*none[1:], build.simplify(keys - bias.shape[-1])], -inf)
    for allowed in _limits(node, queries, keys):
        bias = build.select(allowed, zero if bias is None else bias, -inf)
    return bias


def _limits(node: SourceNode, queries: Dim, keys: Dim) -> list[Tensor]:
    """Masks of the keys that each query may see by their positions."""
    build, masks = node.build, []
    places, offset = build.iota(keys), build.scalar(node[4].shape[2] if node.has(4) else 0)
    if node.has(6):
        filled = build.along(node[6], 0, 4)
        masks.append(build.binary("less", places, filled))
        offset = offset if node.has(4) else build.sub(filled, build.scalar(queries))
    ahead = build.sub(places, build.add(build.iota(queries, 0, 2), offset))
    left, right = (node.attribute(f"{side}_window_size", -1) for side in ("left", "right"))
    if left >= 0:
        masks.append(build.binary("less_equal", -left, ahead))
    if node.attribute("is_causal", 0):
        right = 0
    if right >= 0:
        masks.append(build.binary("less_equal", ahead, right))
    return masks


@lowers("RotaryEmbedding", since=23)
def _rotary_embedding(node: SourceNode) -> Tensor:
    build, x = node.build, _by_head(node, 0, "num_heads")
    size = x.shape[3]
    half = (node.attribute("rotary_embedding_dim", 0) or size) // 2
    tables = [node[1], node[2]]
    if node.has(3):
        tables = [build.emit(ops.Gather(0), table, node[3]) for table in tables]
    cos, sin = (build.unsqueeze(build.slice(table, 2, 0, half), 1) for table in tables)
    interleaved = node.attribute("interleaved", 0)
    starts, step = ((0, 1), 2) if interleaved else ((0, half), 1)
    a, b = (build.slice(x, 3, start, half, step) for start in starts)
    real = build.sub(build.mul(a, cos), build.mul(b, sin))
    imaginary = build.add(build.mul(a, sin), build.mul(b, cos))
    axis = 4 if interleaved else 3
    pairs = build.concat([build.unsqueeze(part, axis) for part in (real, imaginary)], axis)
    parts = [build.reshape(pairs, (*x.shape[:3], 2 * half))]
    if size != 2 * half:
        parts.append(build.slice(x, 3, 2 * half, size - 2 * half))
    return _like_input(node, build.concat(parts, 3))
