"""Random graphs of the IR, made of the motifs that the passes look for, and of near misses."""

from __future__ import annotations

from math import pi, sqrt

import numpy as np
from hypothesis import strategies as st

from remodeler.dims import symbol
from remodeler.ir import ops
from remodeler.ir.builder import Builder, constant, literal
from remodeler.ir.graph import Graph, Model, Tensor
from remodeler.ir.lowering.boundary import with_outputs
from remodeler.model.signature import SubnetSignature, TensorSignature

CHANNELS = 4
SHAPE = (symbol("N"), CHANNELS, symbol("H"), 4)


class Grower:
    """Every motif keeps `SHAPE`, so that any two values can meet."""

    def __init__(self, random, dtype, values, serials=None):
        self.random, self.dtype, self.values = random, dtype, list(values)
        self.build = Builder(serials=serials)

    def pick(self, *choices):
        return self.random.choice(choices)

    def weights(self, *shape):
        generator = np.random.default_rng(self.random.getrandbits(32))
        signs = generator.choice([-1, 1], shape)
        return constant((signs * generator.uniform(0.3, 0.8, shape)).astype(self.dtype))

    def about(self, number):
        """Mostly the number that a pattern wants."""
        return self.pick(*[number] * 9, number * 1.01)

    def seen(self, x):
        """Sometimes a value within a motif has a reader outside it too."""
        if x.shape == SHAPE and self.pick(True, *[False] * 5):
            self.values.append(x)
        return x

    def either_way(self, function, a, b):
        return self.seen(self.build.binary(function, *self.random.sample([a, b], 2)))

    def activate(self, function, x, *parameters):
        return self.seen(self.build.emit(ops.Activation(function, *parameters), x))

    def grow(self, count, motifs):
        for _ in range(count):
            x = self.pick(*self.values, *self.values[-1:] * 4)
            y = self.pick(*motifs)(self, x)
            y.shape = SHAPE
            self.values.append(y)
        return self.values[-1]


def _affine(g, x):
    for _ in range(g.pick(1, 1, 2)):
        shape = g.pick((), (1, 1, 1, 1), (1, CHANNELS, 1, 1), (1, CHANNELS, 1, 1), (1, 1, 1, 4))
        function, other = g.pick("add", "sub", "mul", "div"), g.weights(*shape)
        x = (
            g.seen(g.build.binary("div", x, other))
            if function == "div"
            else g.either_way(function, x, other)
        )
    return x


def _activation(g, x):
    return g.activate(*g.pick(("relu", x), ("tanh", x), ("clip", x, -0.5, 1.0), ("silu", x)))


def _surrounded(layer):
    def motif(g, x):
        x = g.seen(layer(g, _affine(g, x) if g.pick(True, False) else x))
        for after in (_affine, _activation, _affine):
            x = after(g, x) if g.pick(True, False) else x
        return x

    return motif


def _window(g):
    window, gap = (g.pick(1, 1, 2, 3), g.pick(1, 1, 3)), g.pick(1, 1, 2)
    totals = [(size - 1) * gap for size in window]
    before = tuple(g.pick(total // 2, 0) for total in totals)
    after = tuple(total - n for total, n in zip(totals, before, strict=True))
    return window, {"strides": (1, 1), "dilations": (gap, gap), "before": before, "after": after}


def _conv(g, x):
    (window, geometry), groups = _window(g), g.pick(1, 2, CHANNELS)
    op = g.pick(ops.Conv, ops.Conv, ops.ConvTranspose)(**geometry, groups=groups)
    bias = g.pick([], [g.weights(CHANNELS)])
    return g.build.emit(op, x, g.weights(CHANNELS, CHANNELS // groups, *window), *bias)


def _pool(g, x):
    geometry = {
        "strides": (1, 1),
        "dilations": (1, 1),
        "before": (1, 0),
        "after": (1, g.pick(0, 1)),
    }
    window = (3, 1 + geometry["after"][1])
    return g.build.emit(ops.Pool(**geometry, function=g.pick("max", "mean"), window=window), x)


def _matmul(g, x):
    matrix = g.weights(4, 4)
    matrix = g.build.transpose(matrix, (1, 0)) if g.pick(True, False, False) else matrix
    bias = g.pick([], [g.weights(4)])
    return g.build.emit(ops.MatMul(g.pick(False, False, True)), x, matrix, *bias)


def _attention(g, x):
    query, key, value = (_matmul(g, x) for _ in range(3))
    scores = g.build.emit(ops.MatMul(), query, g.build.transpose(key, (0, 1, 3, 2)))
    return g.build.emit(ops.MatMul(), g.build.emit(ops.Softmax(3), scores), value)


def _gelu(g, x):
    if g.pick(True, False):
        gate = g.build.unary("erf", g.build.div(x, g.about(sqrt(2))))
    else:
        cubic = g.build.mul(g.build.binary("pow", x, 3), g.about(0.044715))
        gate = g.activate("tanh", g.build.mul(g.either_way("add", x, cubic), sqrt(2 / pi)))
    half, rest = literal(g.about(0.5), g.dtype), g.build.add(gate, 1)
    first, second, third = g.random.sample([g.pick(x, x, x, g.values[0]), half, rest], 3)
    return g.either_way("mul", g.either_way("mul", first, second), third)


def _swish(g, x):
    if g.pick(True, False):
        gate = g.pick(("sigmoid", x), ("hard_sigmoid", x, g.about(1 / 6), 0.5))
        return g.either_way("mul", g.pick(x, x, x, g.values[0]), g.activate(*gate))
    gate = g.activate("clip", g.build.add(x, g.about(3)), 0.0, 6.0)
    return g.build.div(g.either_way("mul", x, gate), g.about(6))


def _layer_norm(g, x):
    build, axes = g.build, g.pick([3], [3], [3], [2, 3], [1])
    centred = g.seen(build.sub(x, build.reduce("mean", g.pick(x, x, x, g.values[0]), axes)))
    square = build.binary("pow", centred, 2) if g.pick(True, False) else build.mul(centred, centred)
    variance = build.reduce("mean", square, g.pick(axes, axes, axes, [3]))
    deviation = build.unary("sqrt", build.add(variance, 0.1))
    y = (
        build.div(centred, deviation)
        if g.pick(1, 0)
        else build.mul(centred, build.div(1, deviation))
    )
    for function in g.pick([], ["mul"], ["mul", "add"], ["add", "mul"]):
        y = g.either_way(function, y, g.weights(*g.pick((4,), (4,), (CHANNELS, 1, 1))))
    return y


def _softmax(g, x):
    build, axes = g.build, g.pick([1], [2], [3], [2, 3])
    shifted = g.seen(build.sub(x, build.reduce("max", x, g.pick(axes, axes, axes, [3]))))
    terms = g.seen(build.unary("exp", shifted))
    total = build.reduce("sum", terms, axes)
    return (
        build.div(terms, total) if g.pick(1, 0) else build.sub(shifted, build.unary("log", total))
    )


def _there_and_back(g, x):
    build = g.build
    if g.pick(True, False):
        return build.reshape(build.reshape(x, (SHAPE[0], CHANNELS, 4 * SHAPE[2])), SHAPE)
    order = g.random.sample(range(4), 4)
    turned = build.transpose(x, order)
    turned = _activation(g, turned) if g.pick(True, False) else turned
    return build.transpose(turned, np.argsort(order).tolist())


def _along_an_axis(g, x):
    build, axis = g.build, g.pick(0, 1, 2, 3)
    size, ones = SHAPE[axis], [int(i == axis) for i in range(4)]
    doubled = tuple(2 * n if i == axis else n for i, n in enumerate(SHAPE))
    resize = ops.Resize(doubled, (0.0,) * 4, g.pick("nearest", "linear"), "half_pixel")
    return g.pick(
        lambda: build.slice(build.concat([x, g.pick(*g.values)], axis), axis, 1, size),
        lambda: build.slice(build.pad(x, ones, [0] * 4, 0.5), axis, 0, size),
        lambda: build.slice(build.emit(resize, x), axis, 1, size, 2),
        lambda: build.add(x, build.reduce(g.pick("mean", "max"), x, [axis])),
        lambda: build.emit(g.pick(ops.CumSum, ops.Softmax)(axis), build.flip(x, axis)),
    )()


def _constants(g, x):
    build, a, b = g.build, g.weights(4), g.weights(2, 4)
    made = g.pick(
        lambda: build.binary(g.pick("add", "div", "max", "mod", "fmod"), a, build.pick(b, 0, 1)),
        lambda: build.unary(g.pick("erf", "exp", "round", "sign", "atan"), build.flip(a, 0)),
        lambda: build.cast(build.div(build.sub(build.iota(4), 2), -2), g.dtype),
        lambda: build.reduce("sum", build.concat([b, build.expand(a, (3, 4))], 0), [0]),
        lambda: build.select(build.binary("less", a, 0), build.emit(ops.CumSum(0), a), 1),
        lambda: build.emit(
            ops.Gather(0), build.pad(a, [1], [0], 2), literal([0, -1, 2, 2], "int64")
        ),
        lambda: literal(1, g.dtype),
    )()
    return build.mul(x, made)


def _repeat(g, x):
    other, functions = g.pick(*g.values), [g.pick("add", "add", "max") for _ in range(2)]
    return g.build.sub(*(g.build.mul(g.build.binary(f, x, other), g.pick(2, 3)) for f in functions))


def _by_data(g, x):
    """Only a symbol ties these nodes to the result."""
    count = g.build.emit(ops.NonZero(), g.activate("relu", g.values[0])).shape[1]
    return g.build.add(x, g.build.div(g.build.scalar(count, g.dtype), 50))


def _inner(g, values):
    inner = Grower(g.random, g.dtype, values, g.build.serials)
    return inner.build.nodes, inner.grow(g.pick(0, 1, 2), _PLAIN)


def _if(g, x):
    branches = [Graph([], nodes, [y]) for nodes, y in (_inner(g, g.values) for _ in range(2))]
    test = g.build.binary("less", g.build.scalar(SHAPE[2]), 3)
    return g.build.node(ops.If(*branches), test, types=[ops.Type(g.dtype, SHAPE)]).outputs[0]


def _loop(g, x):
    carried, always = Tensor("carried", g.dtype, SHAPE), literal(True, "bool")
    nodes, y = _inner(g, [*g.values, carried])
    op = ops.Loop(Graph([Tensor("i", "int64", ()), carried], nodes, [always, y]))
    types = [ops.Type(g.dtype, SHAPE)]
    return g.build.node(op, literal(g.pick(0, 2), "int64"), always, x, types=types).outputs[0]


_PLAIN = [
    *(_surrounded(_conv), _surrounded(_conv), _surrounded(_conv), _surrounded(_matmul), _pool),
    *(_attention, _gelu, _swish, _layer_norm, _softmax, _there_and_back, _constants, _repeat),
    *(_along_an_axis, _along_an_axis, _by_data),
    lambda g, x: g.either_way(g.pick("add", "min"), x, g.pick(*g.values)),
]


@st.composite
def models(draw, dtype="float64"):
    """In float64, a pass that is slightly wrong stands out from rounding."""
    x = Tensor("x", dtype, SHAPE)
    grower = Grower(draw(st.randoms(use_true_random=True)), dtype, [x])
    last = grower.grow(draw(st.integers(2, 7)), [*_PLAIN, _if, _loop])
    outputs = [last, *(grower.pick(*grower.values) for _ in range(draw(st.integers(0, 2))))]
    inputs = (TensorSignature(name="x", dtype=dtype, shape=SHAPE),)
    contract = SubnetSignature(name="random", inputs=inputs, outputs=())
    contract = with_outputs(contract, [f"y{i}" for i in range(len(outputs))], outputs)
    return Model(contract, Graph([x], grower.build.nodes, outputs))
