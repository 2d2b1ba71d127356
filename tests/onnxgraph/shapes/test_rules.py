"""Each case gives the expected type of `y`, which is then held to onnxruntime at many sizes."""

from contextlib import suppress
from itertools import product

import pytest

from corpus.oracle import (
    RUN_ERRORS,
    breaks_an_assumption,
    mistakes,
    parse,
    random_feeds,
    runner,
)
from remodeler.onnxgraph.shapes.infer import infer_shapes

CONSTANTS = """<
    int64[1] c0 = {0}, int64[1] c1 = {1}, int64[1] c2 = {2}, int64[1] c3 = {3}, int64[1] c4 = {4},
    int64[1] m1 = {-1}, int64[1] m3 = {-3}, int64[1] end = {9223372036854775807},
    int64[1] front = {-9223372036854775807}, int64 s0 = {0}, int64 s1 = {1}, int64 s3 = {3},
    float zero = {0}, float two = {2}, bool yes = {1}, float[4] four = {1, 2, 3, 4},
    float[1, 1, 3] w = {1, 1, 1}, float[1] f07 = {0.7}, float[1] f13 = {0.33333334},
    float[1] f21 = {2.1}, uint8 u0 = {0}
>"""
LENGTH = "n = Shape(x) "
POSITIVE = "sum = ReduceSum<keepdims=0>(x) c = Greater(sum, zero) "


def branches(yes, no):
    then, other = f"t() => (float[] a) {{ {yes} }}", f"e() => (float[] b) {{ {no} }}"
    return f"If(c) <then_branch = {then}, else_branch = {other}> "


def loop(trips, body, outputs="float[] next", goes_on="more = Identity(go)"):
    signature = f"(int64 i, bool go, float[] carried) => (bool more, {outputs})"
    return f"Loop({trips}, yes, x) <body = b{signature} {{ {goes_on} {body} }}> "


# fmt: off
CASES = {
    "a slice that may pass the end": ("float[T] x", "y = Slice(x, c0, c4)", "[min(T, 4)]"),
    "the last three": ("float[T] x", "y = Slice(x, m3, end)", "[min(T, 3)]"),
    "all but the first, twice": (
        "float[T] x", "a = Slice(x, c1, end) y = Slice(a, c1, end)", "[max(T - 2, 0)]"),
    "every other one": ("float[T] x", "y = Slice(x, c0, end, c0, c2)", "[(T + 1)//2]"),
    "reversed": ("float[T] x", "y = Slice(x, m1, front, c0, m1)", "[T]"),
    "a table cut to the input": (
        "float[T] x", LENGTH + "t = Slice(four, c0, n) y = Add(x, t)", "[T]"),
    "bounds given at run time": ("float[T] x, int64[1] k", "y = Slice(x, c0, k)", "[slice_1]"),
    "two symbols broadcast": (
        "float[A] x, float[B] z", "y = Add(x, z)", "[max(A, B)*min(A, B, 1)]"),
    "a broadcast repeated": (
        "float[A] x, float[B] z", "a = Add(x, z) y = Mul(a, z)", "[max(A, B)*min(A, B, 1)]"),
    "a symbol against a constant": ("float[A] x", "y = Add(x, four)", "[4]"),
    "squeeze without axes, in doubt": ("float[1, T] x", "y = Squeeze(x)", "[...]"),
    "squeeze without axes, settled": (
        "float[1, T] x", "a = Concat<axis=1>(x, x) y = Squeeze(a)", "[2*T]"),
    "axes given at run time": ("float[A, 3] x, int64[1] k", "y = Unsqueeze(x, k)",
        "[unsqueeze_1, unsqueeze_2, unsqueeze_3]"),
    "ceil mode drops a window in the padding": ("float[1, 1, T] x",
        "y = MaxPool<kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1>(x)",
        "[1, 1, T//2 + 1]"),
    "pooling an input shorter than the window": ("float[1, 1, T] x",
        "y = MaxPool<kernel_shape=[2], strides=[2]>(x)", "[1, 1, max(T//2, 1)]"),
    "strides stack": ("float[1, 1, T] x",
        "a = Conv<strides=[2], pads=[1, 1]>(x, w) y = Conv<strides=[2], pads=[1, 1]>(a, w)",
        "[1, 1, (T + 3)//4]"),
    "a transposed convolution": (
        "float[1, 1, T] x", "y = ConvTranspose<strides=[2]>(x, w)", "[1, 1, 2*T + 1]"),
    "a scale that rounds back": ("float[T] x", "y = Resize(x, , f07)", "[(7*T)//10]"),
    "a third": ("float[T] x", "y = Resize(x, , f13)", "[T//3]"),
    "a scale that does not round back": ("float[T] x", "y = Resize(x, , f21)", "[resize_1]"),
    "through a float and back": ("float[T] x", LENGTH
        + "f = Cast<to=1>(n) h = Div(f, two) u = Ceil(h) k = Cast<to=7>(u) y = ConstantOfShape(k)",
        "[(T + 1)//2]"),
    "the side of a square": ("float[T, 9] x", "n = Shape<start=1>(x) f = Cast<to=1>(n) "
        "h = Constant<value_float=0.5>() r = Pow(f, h) k = Cast<to=7>(r) "
        "s = Concat<axis=0>(m1, k, k) y = Reshape(x, s)", "[T, 3, 3]"),
    "division truncates": ("float[T] x", LENGTH
        + "a = Sub(n, c3) b = Div(a, c2) k = Add(b, c1) y = ConstantOfShape(k)",
        "[max((T + 1)//2 - 2, min(T//2 - 1, 0)) + 1]"),
    "where on sizes": ("float[T] x", LENGTH
        + "c = Less(n, c4) k = Where(c, n, c4) y = ConstantOfShape(k)", "[min(T, 4)]"),
    "a multiple is used": ("float[T] x",
        "s = Concat<axis=0>(m1, c4) a = Reshape(x, s) y = Reshape(a, m1)", "[T]"),
    "a size that comes to 0 copies": ("float[T, 4] x",
        "n = Shape<end=1>(x) h = Div(n, c2) s = Concat<axis=0>(h, m1) r = Reshape(x, s) "
        "y = ReduceSum<keepdims=0>(r, c1)", "[T + T//2 - T*min(T//2, 1)]"),
    "an uneven split": ("float[T] x", "a, y = Split<num_outputs=2>(x)", "[T - (T + 1)//2]"),
    "a split given at run time": ("float[T] x, int64[1] k", LENGTH
        + "r = Sub(n, k) s = Concat<axis=0>(k, r) a, b = Split(x, s) y = Concat<axis=0>(a, b)",
        "[T]"),
    "concat makes symbols equal": ("float[A, 2] x, float[B, 3] z",
        "a = Concat<axis=1>(x, z) y = Concat<axis=0>(z, z)", "[2*A, 3]"),
    "a cache that may be empty": (
        "float[P, 4] x, float[T, 4] z", "y = Concat<axis=0>(x, z)", "[P + T, 4]"),
    "one symbol for one mask": ("float[T] x",
        "a = NonZero(x) b = NonZero(x) i = Concat<axis=1>(a, b) y = Cast<to=1>(i)",
        "[1, 2*nonzero_1]"),
    "a mask and its negation share out the elements": ("float[T, 3] x",
        "m = Greater(x, zero) n = Not(m) again = Not(n) a = NonZero(n) b = NonZero(again) "
        "i = Concat<axis=1>(a, b) y = Cast<to=1>(i)", "[2, 3*T]"),
    "a range spelt as the places of ones": ("float[T] x", LENGTH
        + "o = ConstantOfShape<value = int64[1] {1}>(n) i = NonZero(o) y = Cast<to=1>(i)",
        "[1, T]"),
    "the places of zeros": ("float[T] x", LENGTH
        + "o = ConstantOfShape(n) i = NonZero(o) y = Cast<to=1>(i)", "[1, nonzero_1]"),
    "one symbol for one run-time size": ("int64 k",
        "r = Range(s0, k, s1) f = Cast<to=1>(r) s = Unsqueeze(k, c0) z = ConstantOfShape(s) "
        "y = Concat<axis=0>(f, z)", "[2*range_1]"),
    "einsum": ("float[B, T, 4] x", 'y = Einsum<equation="...ik,...jk->...ij">(x, x)', "[B, T, T]"),
    "branches that agree": ("float[T] x",
        POSITIVE + "y = " + branches("a = Neg(x)", "b = Abs(x)"), "[T]"),
    "branches that differ": ("float[T] x",
        POSITIVE + "y = " + branches("a = Neg(x)", "b = Tile(x, c2)"), "[if_1]"),
    "branches of two ranks": ("float[T] x",
        POSITIVE + "y = " + branches("a = Neg(x)", "b = Unsqueeze(x, c0)"), "[...]"),
    "a branch chosen by size": ("float[T] x", LENGTH + "c = Greater(n, c4) y = "
        + branches("a = Slice(x, c0, c4)", "b = Neg(x)"), "[min(T, 4)]"),
    "what a branch forces stays within it": ("float[T] x",
        POSITIVE + "z = " + branches("a = MatMul(x, four)", "b = Neg(sum)") + "y = Neg(x)", "[T]"),
    "a loop that keeps its shape": (
        "float[T] x", "y = " + loop("s3", "next = Neg(carried)"), "[T]"),
    "a loop that grows evenly": (
        "float[T] x", "y = " + loop("s3", "next = Concat<axis=0>(carried, four)"), "[T + 12]"),
    "a loop that doubles": (
        "float[T] x", "y = " + loop("s3", "next = Tile(carried, c2)"), "[loop_3]"),
    "a loop that may not run": ("float[T] x, int64 k",
        "y = " + loop("k", "next = Identity(four)"), "[loop_4]"),
    "a loop that may stop early": ("float[T] x", "z, y = " + loop("s3",
        "next = Neg(carried) each = Neg(x)", "float[] next, float[] each",
        "sum = ReduceSum<keepdims=0>(carried) more = Greater(sum, zero)"), "[loop_2, T]"),
    "a scan": ("float[T, A] x", "last, y = Scan(four, x) <num_scan_inputs = 1, "
        "scan_output_axes = [1], body = b(float[] s, float[] row) => (float[] t, float[] out) "
        "{ t = Neg(s) out = Tile(row, c2) }>", "[2*A, T]"),
    "a sequence gathered in a loop": ("float[T] x", "e = SequenceEmpty() "
        "all = Loop(s3, yes, e) <body = b(int64 i, bool go, seq(float[]) had) "
        "=> (bool more, seq(float[]) has) { more = Identity(go) has = SequenceInsert(had, x) }> "
        "y = ConcatFromSequence<axis=0, new_axis=1>(all)", "[3, T]"),
    "a sequence of two sizes": ("float[T] x",
        "s = SequenceConstruct(x, four) y = ConcatFromSequence<axis=0>(s)", "[T + 4]"),
    "a map over a sequence": ("float[T, A] x", "s = SplitToSequence<keepdims=0>(x) "
        "m = SequenceMap(s) <body = b(float[] row) => (float[] out) { out = Tile(row, c2) }> "
        "y = ConcatFromSequence<axis=0, new_axis=1>(m)", "[T, 2*A]"),
    "an op without a rule": ("float[B, 4] x", "y = Multinomial<sample_size=5>(x)", "int32[B, 5]"),
    "a short-time transform": ("float[B, T, 1] x", "y = STFT(x, s3, four)",
        "[B, (T + 2)//3 - 1, 3, 2]"),
    "quantized arithmetic": ("uint8[A, 1] x, uint8[B] z",
        "y = com.microsoft.QLinearAdd(x, two, u0, z, two, u0, two, u0)", "uint8[A, B]"),
    "a quantized concat": ("uint8[A] x, uint8[B] z",
        "y = com.microsoft.QLinearConcat<axis=0>(two, u0, x, two, u0, z, two, u0)", "uint8[A + B]"),
    "a quantized gemm": ("uint8[A, 4] x, uint8[B, 4] z",
        "y = com.microsoft.QGemm<transB=1>(x, two, u0, z, two, u0)", "[A, B]"),
    "a quantized convolution": ("uint8[B, T, 2] x, uint8[5, 2, 3] z",
        "y = com.microsoft.QLinearConv<channels_last=1>(x, two, u0, z, two, u0, two, u0)",
        "uint8[B, T - 2, 5]"),
    "quantized pooling": ("uint8[B, T, 2] x",
        "y = com.microsoft.QLinearGlobalAveragePool<channels_last=1>(x, two, u0, two, u0)",
        "uint8[B, 1, 2]"),
    "four-bit weights": ("float[B, 16] x, uint8[4, 1, 8] z",
        "y = com.microsoft.MatMulNBits<K=16, N=4, bits=4, block_size=16>(x, z, four)", "[B, 4]"),
    "a fused product": ("float[A, B, 4] x",
        "y = com.microsoft.FusedMatMul<transB=1, transBatchA=1, transBatchB=1>(x, x)", "[B, A, A]"),
    "a skip connection": ("float[B, T, 4] x",
        'a, "", "", y = com.microsoft.SkipLayerNormalization(x, x, four)', "[B, T, 4]"),
    "embeddings": ("int32[B, T] x, float[16, 4] z",
        'y, m = com.microsoft.EmbedLayerNormalization(x, "", z, z, "", four, four)', "[B, T, 4]"),
    "fused attention": ("float[B, T, 4] x, float[4, 12] z, float[12] b, float[2, B, 2, P, 2] p",
        'a, y = com.microsoft.Attention<num_heads=2>(x, z, b, "", p)', "[2, B, 2, P + T, 2]"),
    "multi-head attention": ("float[B, T, 8] x, float[B, 2, P, 4] p",
        'a, y, v = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x, "", "", "", p, p)',
        "[B, 2, P + T, 4]"),
    "grouped attention": ("float[1, T, 16] x, float[1, T, 8] z, float[1, 1, P, 8] p",
        "n = Shape<start=1, end=2>(x) m = Shape<start=2, end=3>(p) t = Add(n, m) "
        "total = Cast<to=6>(t) l = Sub(t, c1) last = Cast<to=6>(l) a, y, v = com.microsoft."
        "GroupQueryAttention<num_heads=2, kv_num_heads=1>(x, z, z, p, p, last, total)",
        "[1, 1, P + T, 8]"),
}
# fmt: on


def check(model, expected):
    inference = infer_shapes(model)
    assert inference.describe(inference.graph.values["y"]).removeprefix("float") == expected
    assert not inference.warnings
    names = [name for name in inference.symbols.age if name not in inference.symbols.origins]
    run, runs = runner(model), 0
    choices = range(41) if len(names) == 1 else (1, 2, 5)
    for seed, sizes in enumerate([*product(choices, repeat=len(names))] * 2):
        with suppress(*RUN_ERRORS):
            truth = run(random_feeds(inference, dict(zip(names, sizes, strict=True)), seed))
            if not breaks_an_assumption(inference, truth):
                assert mistakes(inference, truth) == []
                runs += 1
    assert runs >= 2


@pytest.mark.parametrize(("inputs", "nodes", "expected"), CASES.values(), ids=CASES)
def test_rule(inputs, nodes, expected):
    check(parse(f"({inputs}) => (float[] y) {CONSTANTS} {{ {nodes} }}"), expected)


@pytest.mark.parametrize(
    ("opset", "nodes", "expected"),
    [
        (9, "y = Slice<starts=[1], ends=[3], axes=[1]>(x)", "[1, max(min(T - 1, 2), 0)]"),
        (10, "y = Pad<pads=[0, 1, 0, 2]>(x)", "[1, T + 3]"),
        (11, "a = Squeeze<axes=[0]>(x) y = Unsqueeze<axes=[1]>(a)", "[T, 1]"),
        (11, "a, y = Split<axis=1>(x)", "[1, T//2]"),
        (12, "y = ReduceSum<axes=[0], keepdims=0>(x)", "[T]"),
        (8, "y = Upsample<scales=[1.0, 2.0]>(x)", "[1, 2*T]"),
        (10, "s = Constant<value=float[2] {1, 1.5}>() y = Resize(x, s)", "[1, T + T//2]"),
    ],
)
def test_older_opsets(opset, nodes, expected):
    check(parse(f"(float[1, T] x) => (float[] y) {{ {nodes} }}", opset), expected)


def test_a_function_is_inferred_for_each_call_with_its_attributes():
    model = parse("""(float[A, B] x) => (float[] y) {
            a = local.Twice<along=1>(x)
            y = local.Twice(a)
        }
        <domain: "local", opset_import: ["": 21]>
        Twice <along: int = 0> (p) => (q) { q = Concat<axis: int = @along>(p, p) }""")
    check(model, "[2*A, 2*B]")
