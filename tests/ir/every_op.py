"""The source of `fixtures/v1/model.rir`, which holds each op of format version 1."""

import numpy as np

from tests.ir.running import noise, parsed

_GRAPH = """g (float[N, 2, H, 4] x, int64 k) => (
    float[] image, float[] states, float[] spectrum, float[] best, int64[] places, float[] grown
) {
    conv = Conv<pads = [1, 0, 0, 0]>(x, filters, bias)
    active = Relu(conv)
    up = ConvTranspose<strides = [2, 1]>(active, filters)
    pooled = MaxPool<kernel_shape = [2, 1], strides = [2, 1]>(up)
    resized = Resize<mode = "linear">(pooled, , scales)
    padded = Pad<mode = "edge">(resized, pads)
    grid = Transpose<perm = [0, 2, 3, 1]>(padded)
    bounded = Sin(grid)
    image = GridSample(x, bounded)

    rows = Reshape(x, by_rows)
    product = MatMul(rows, matrix)
    normal = LayerNormalization(product, row)
    shares = Softmax(normal)
    states = GRU<hidden_size = 2>(shares, gates, recurrence)
    signal = Reshape(x, by_samples)
    spectrum = STFT(signal, two, row)

    summed = CumSum(rows, two)
    values, order = TopK(summed, twice)
    taken = GatherElements<axis = 2>(rows, order)
    put = ScatterElements<axis = 2, reduction = "add">(rows, order, values)
    best = Concat<axis = 2>(put, taken)

    first = Gather(rows, zero)
    positive = Greater(first, nought)
    places = NonZero(positive)
    coordinates = Transpose(places)
    found = GatherND(first, coordinates)
    squares = Mul(found, found)
    scattered = ScatterND(first, coordinates, squares)
    chosen = Where(positive, scattered, nought)
    counted = Range(zero, k, one)
    ramp = Cast<to = 1>(counted)
    total = ReduceSum<keepdims = 0>(ramp)
    shape = Shape(first)
    spread = Expand(total, shape)
    sizes = Cast<to = 1>(shape)
    height = Slice(sizes, start, end)
    line = Gather(first, k)
    draws = RandomUniformLike(first)
    zeros = Floor(draws)
    base = Sum(chosen, spread, height, line, zeros)
    many = Greater(k, two)
    signed = If(many) <
        then_branch = a () => (float[?, 4] p) { p = Tanh(base) },
        else_branch = b () => (float[?, 4] q) { q = Neg(base) }
    >
    grown = Loop(k, , signed) <body = c (int64 i, bool on, float[?, 4] v) => (go, more) {
        go = Identity(on)
        more = Add(v, first)
    }>
}"""


def _waves(*shape):
    return np.sin(np.arange(np.prod(shape)) + len(shape)).reshape(shape).astype("f")


def source():
    return parsed(
        _GRAPH,
        filters=_waves(2, 2, 3, 1),
        bias=_waves(2),
        matrix=_waves(4, 4),
        row=_waves(4),
        gates=_waves(1, 6, 4),
        recurrence=_waves(1, 6, 2),
        scales=np.array([1, 1, 1, 2], "f"),
        nought=np.float32(0),
        pads=[0, 0, 1, 0, 0, 0, 0, 1],
        by_rows=[0, -1, 4],
        by_samples=[0, -1, 1],
        zero=0,
        one=1,
        two=2,
        twice=[2],
        start=[0],
        end=[1],
    )


FEEDS = [
    {"x": noise(1, 2, 3, 4), "k": np.array(1)},
    {"x": noise(2, 2, 5, 4), "k": np.array(4)},
]
