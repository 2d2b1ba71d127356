"""onnxruntime's own ops, lowered, beside its own kernels."""

import numpy as np
import onnx
import pytest

from remodeler.ir.lowering.errors import UnsupportedOps
from tests.ir.running import assert_same, converted, noise, parsed, reference, session_of

BYTES = np.random.default_rng(0).integers(0, 256, 480, "uint8")
WEIGHTS = {
    "v": noise(8),
    "u": noise(8, 1)[:, 0],
    "w": noise(8, 24),
    "b": noise(24),
    "filters": noise(8, 8, 3),
    "table": noise(20, 8),
    "nibbles": BYTES[:120].reshape(5, 3, 8),
    "pairs": BYTES[:60].reshape(5, 3, 4),
    "whole": BYTES[:240].reshape(5, 3, 16),
    "zeros": BYTES[-10:].reshape(5, 2),
    "scales": noise(5, 3),
    "offsets": noise(3, 5).T.copy(),
    "five": noise(5),
}
INPUTS = {
    "x": ("float[B, T, 8]", lambda b, t: noise(b, t, 8)),
    "other": ("float[B, T, 8]", lambda b, t: noise(8, t, b).T.copy()),
    "rows": ("float[T, 8]", lambda b, t: noise(t, 8)),
    "deep": ("float[B, T, 40]", lambda b, t: noise(b, t, 40)),
    "signal": ("float[B, 8, T]", lambda b, t: noise(b, 8, t)),
    "ids": ("int32[B, T]", lambda b, t: np.arange(b * t, dtype="i").reshape(b, t) % 20),
    "mask": ("int32[B, T]", lambda b, t: (noise(b, t) > 0).astype("i")),
    "square": ("int32[B, T, T]", lambda b, t: np.tril(np.ones((b, t, t), "i"))),
    "lengths": ("int32[B]", lambda b, t: np.arange(b, dtype="i") % t + 1),
    "bias": ("float[1, 2, T, T]", lambda b, t: noise(1, 2, t, t)),
    "past": ("float[2, B, 2, 3, 4]", lambda b, t: noise(2, b, 2, 3, 4)),
    "cache": ("float[B, 2, 3, 4]", lambda b, t: noise(b, 2, 3, 4)),
}
IN_BLOCKS = "MatMulNBits<K = 40, N = 5, block_size = 16, bits = {}>"
NODES = [
    "y = Gelu(x)",
    "y = BiasGelu(x, v)",
    "y = FastGelu(x, v)",
    "y = QuickGelu(x)",
    'y = FusedConv<activation = "Relu", pads = [1, 1], kernel_shape = [3]>(signal, filters, v)',
    'y = FusedConv<activation = "Clip", activation_params = [-1.0, 2.0], pads = [2, 0]>'
    "(signal, filters, , signal)",
    'y = FusedGemm<activation = "LeakyRelu", activation_alpha = 0.3, beta = 2.0>(rows, w, b)',
    'y = FusedGemm<activation = "Tanh", transB = 1>(rows, table)',
    "y = FusedMatMul<alpha = 0.5, transB = 1>(x, other)",
    "y = FusedMatMul<transA = 1, transBatchA = 1, transBatchB = 1>(x, other)",
    f"y = {IN_BLOCKS.format(4)}(deep, nibbles, scales)",
    f"y = {IN_BLOCKS.format(4)}(deep, nibbles, scales, zeros, , five)",
    f"y = {IN_BLOCKS.format(4)}(deep, nibbles, scales, offsets)",
    f"y = {IN_BLOCKS.format(2)}(deep, pairs, scales)",
    f"y = {IN_BLOCKS.format(8)}(deep, whole, scales)",
    "y = SkipLayerNormalization(x, other, v)",
    "y, , , z = SkipLayerNormalization<epsilon = 0.5>(x, other, v, u, v)",
    "y, , , z = SkipSimplifiedLayerNormalization<epsilon = 0.5>(x, other, v, u)",
    "y, z = EmbedLayerNormalization(ids, mask, table, table, table, v, u, mask)",
    "y, unread, z = EmbedLayerNormalization(ids, , table, table, , v, u, , mask)",
    "y = Attention<num_heads = 2>(x, w, b, lengths)",
    "y = Attention<num_heads = 2, scale = 0.1, mask_filter_value = -2.0>(x, w, b, mask, , bias)",
    "y = Attention<num_heads = 2, qkv_hidden_sizes = [6, 6, 12]>(x, w, b, square)",
    "y = Attention<num_heads = 2, unidirectional = 1>(x, w, b, mask)",
    "y, z = Attention<num_heads = 2, unidirectional = 1>(x, w, b, , past)",
    "y = MultiHeadAttention<num_heads = 2>(x, other, x, b, mask, bias)",
    "y = MultiHeadAttention<num_heads = 4, unidirectional = 1>(x, other, other, , lengths)",
    "y, z, unread = MultiHeadAttention<num_heads = 2, unidirectional = 1>"
    "(x, other, x, , , , cache, cache)",
]


def model_of(node):
    results, call = node.split(" = ", 1)
    operands = call[call.rindex("(") + 1 : -1].replace(" ", "").split(",")
    inputs = ", ".join(f"{INPUTS[name][0]} {name}" for name in INPUTS if name in operands)
    outputs = ", ".join(name for name in "yz" if name in results)
    model = parsed(f"g ({inputs}) => ({outputs}) {{ {results} = com.microsoft.{call} }}", **WEIGHTS)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


@pytest.mark.parametrize("node", NODES)
def test_it_gives_what_onnxruntime_gives(node):
    model = model_of(node)
    session, peer = session_of(converted(model)), reference(model)
    for sizes in ((1, 1), (3, 7), (2, 4)):
        feeds = {x.name: INPUTS[x.name][1](*sizes) for x in model.graph.input}
        assert_same(session.run(feeds).values(), peer.run(None, feeds))


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("y = Attention<num_heads = 2, do_rotary = 1>(x, w, b)", "`do_rotary` is 1"),
        ("y = BiasGelu<sharpness = 2>(x, v)", "there is no rule for its `sharpness`"),
        ("y = FastGelu(x, v, u)", "there is no rule for its input 2"),
        ("y, z = SkipLayerNormalization(x, other, v)", "its statistics are read"),
        ("y = BiasSoftmax(x, v)", "there is no rule for this op of `com.microsoft`"),
    ],
)
def test_what_a_rule_does_not_know_is_refused(node, cause):
    with pytest.raises(UnsupportedOps, match=cause):
        converted(model_of(node))
