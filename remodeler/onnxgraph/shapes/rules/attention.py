"""Attention, in ONNX's form and in onnxruntime's."""

from __future__ import annotations

from remodeler.dims import Dim
from remodeler.onnxgraph.shapes.errors import Undecidable
from remodeler.onnxgraph.shapes.node import ShapeNode
from remodeler.onnxgraph.shapes.registry import MICROSOFT, shape_rule
from remodeler.onnxgraph.shapes.values import Shape, Tensor


def _by_head(node: ShapeNode, index: int, heads: str) -> Shape:
    """An input as (batch, heads, length, head size), whether or not its heads are packed."""
    if len(node.shape(index)) == 4:
        return node.shape(index)
    batch, length, width = node.shape(index, 3)
    count = node.attribute(heads)
    return batch, count, length, node.facts.require_multiple(width, count, "the hidden size")


def _past_length(node: ShapeNode, index: int) -> Dim:
    return node.shape(index, 4)[2] if node.has(index) else 0


@shape_rule("Attention", since=23)
def _attention(node: ShapeNode) -> list[Tensor]:
    batch, heads, length, _ = _by_head(node, 0, "q_num_heads")
    _, kv_heads, added, key_size = _by_head(node, 1, "kv_num_heads")
    value_size = _by_head(node, 2, "kv_num_heads")[3]
    total = _past_length(node, 4) + added
    packed = len(node.shape(0)) == 3
    return [
        node.output(
            (batch, length, heads * value_size) if packed else (batch, heads, length, value_size)
        ),
        node.output((batch, kv_heads, total, key_size)),
        node.output((batch, kv_heads, total, value_size), node.dtype(2)),
        node.output((batch, heads, length, total)),
    ]


@shape_rule("Attention", "QAttention", domain=MICROSOFT)
def _projected_attention(node: ShapeNode) -> list[Tensor]:
    quantized = node.step.op_type == "QAttention"
    dtype, past = (node.dtype(2), 8) if quantized else (node.dtype(0), 4)
    batch, length, _ = node.shape(0, 3)
    sizes = node.attribute("qkv_hidden_sizes", None)
    width = sizes[2] if sizes else node.shape(1, 2)[1] // 3
    heads = node.attribute("num_heads")
    total = node.shape(past, 5)[3] if node.has(past) else 0
    if not node.attribute("past_present_share_buffer", 0):
        total += length
    present = (2, batch, heads, total, width // heads)
    return [Tensor(dtype, (batch, length, width)), Tensor(dtype, present)]


@shape_rule("MultiHeadAttention", domain=MICROSOFT)
def _multi_head_attention(node: ShapeNode) -> list[Tensor]:
    query, heads = node.shape(0), node.attribute("num_heads")
    batch, length = query[:2]
    if len(query) == 5:  # query, key and value in one tensor
        return [node.output((batch, length, heads * query[4]))]
    if not node.has(2):  # key and value in one tensor
        return [node.output(query)]
    _, _, added, key_size = _by_head(node, 1, "num_heads")
    value_size = _by_head(node, 2, "num_heads")[3]
    shares_buffer = node.has(8)
    total = _past_length(node, 6) + (0 if shares_buffer else added)
    return [
        node.output((batch, length, heads * value_size)),
        node.output((batch, heads, total, key_size)),
        node.output((batch, heads, total, value_size)),
        node.output((batch, heads, length, None if shares_buffer else total)),
    ]


@shape_rule("GroupQueryAttention", domain=MICROSOFT)
def _group_query_attention(node: ShapeNode) -> list[Tensor]:
    batch, length, width = node.shape(0, 3)
    heads, kv_heads = node.attribute("num_heads"), node.attribute("kv_num_heads")
    if node.attribute("sliding_window_cache", 0):
        raise Undecidable("the runtime sizes a sliding cache")
    head_size = width // (heads if node.has(1) else heads + 2 * kv_heads)
    # The cache grows to the total length, unless it is a buffer that is already longer.
    total = node.size(node.scalar(6))
    kept = node.facts.max(_past_length(node, 3), total)
    cache = (batch, kv_heads, kept, node.shape(3, 4)[3] if node.has(3) else head_size)
    dtype = node.dtype(3 if node.has(3) else 0)
    return [
        node.output((batch, length, heads * head_size)),
        Tensor(dtype, cache),
        Tensor(dtype, cache),
        node.output((batch, heads, length, total)),
    ]


@shape_rule("BiasSplitGelu", domain=MICROSOFT)
def _gated_activation(node: ShapeNode) -> Tensor:
    *leading, width = node.shape(0)
    return node.output((*leading, node.facts.require_multiple(width, 2, "the last axis")))
