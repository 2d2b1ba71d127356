"""onnxruntime's attention ops, whose masks lower a score by a finite amount."""

from __future__ import annotations

from math import inf

from remodeler.dims import Dim
from remodeler.ir import ops
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.rules.attention import joined_heads, split_heads
from remodeler.ir.lowering.rules.matrices import matmul
from remodeler.ir.lowering.source import SourceNode
from remodeler.onnxgraph.shapes.registry import MICROSOFT


def _visible(node: SourceNode, mask: Tensor, batch: Dim, keys: Dim) -> Tensor:
    """Which keys count, shaped to broadcast over `[batch, heads, queries, keys]`."""
    build = node.build
    if mask.rank in (2, 3):
        is_kept = build.unsqueeze(build.binary("less", 0, mask), 1)
        return is_kept if mask.rank == 3 else build.unsqueeze(is_kept, 1)
    if mask.shape != (batch,):
        raise Unsupported("its mask has neither a length for each row nor a flag for each key")
    return build.binary("less", build.iota(keys), build.along(build.cast(mask, "int64"), 0, 4))


def _attend(node: SourceNode, query: Tensor, key: Tensor, value: Tensor, mask: int) -> Tensor:
    build, dtype = node.build, query.dtype
    query, key, value = map(build.widened, (query, key, value))
    (batch, _, queries, size), keys = query.shape, key.shape[2]
    scale = node.attribute("scale", 0.0) or build.binary(
        "pow", build.scalar(size, query.dtype), -0.5
    )
    scores = build.emit(ops.MatMul(transpose_b=True), build.mul(query, scale), key)
    if node.has(5):
        scores = build.add(scores, build.widened(node[5]))
    penalty = node.attribute("mask_filter_value", -10_000.0)
    if node.has(mask):
        visible = _visible(node, node[mask], batch, keys)
        scores = build.add(scores, build.select(visible, build.scalar(0, scores.dtype), penalty))
    if node.attribute("unidirectional", 0):
        places = build.add(build.iota(queries, 0, 2), build.scalar(keys - queries))
        scores = build.select(build.binary("less_equal", build.iota(keys), places), scores, -inf)
    y = build.emit(ops.MatMul(), build.emit(ops.Softmax(3), scores), value)
    return build.cast(joined_heads(build, y), dtype)


def _thirds(node: SourceNode, x: Tensor, widths: list[Dim]) -> list[Tensor]:
    starts = (0, widths[0], widths[0] + widths[1])
    return [node.build.slice(x, x.rank - 1, *part) for part in zip(starts, widths, strict=True)]


@lowers("Attention", domain=MICROSOFT, limits="rotary embeddings, a shared cache, start positions")
def _projected_attention(node: SourceNode) -> list[Tensor]:
    build, heads = node.build, node.attribute("num_heads")
    node.choice("do_rotary", 0)
    node.choice("past_present_share_buffer", 0)
    x = matmul(build, node[0], node[1])
    x = build.add(x, node[2]) if node.has(2) else x
    parts = _thirds(node, x, node.attribute("qkv_hidden_sizes", [x.shape[2] // 3] * 3))
    query, *present = (split_heads(build, part, heads) for part in parts)
    if node.has(4):
        present = [build.concat([build.pick(node[4], 0, i), present[i]], 2) for i in (0, 1)]
    y = _attend(node, query, present[0], present[1], mask=3)
    if not node.gives(1):
        return [y]
    return [y, build.concat([build.unsqueeze(part, 0) for part in present], 0)]


@lowers("MultiHeadAttention", domain=MICROSOFT, limits="packed inputs, a shared cache")
def _multi_head_attention(node: SourceNode) -> list[Tensor]:
    build, heads, parts = node.build, node.attribute("num_heads"), [node[i] for i in range(3)]
    if any(part.rank != 3 for part in parts):
        raise Unsupported("its queries, keys and values must each have rank 3")
    if node.has(3):
        parts = list(map(build.add, parts, _thirds(node, node[3], [x.shape[2] for x in parts])))
    query, *present = (split_heads(build, part, heads) for part in parts)
    if node.attribute("unidirectional", 0) and query.shape[2] != present[0].shape[2]:
        raise Unsupported("it is causal, and its queries and keys may differ in length")
    if node.has(6):
        present = [build.concat([node[6 + i], present[i]], 2) for i in (0, 1)]
    return [_attend(node, query, present[0], present[1], mask=4), *present]
