"""Random graphs over the ops at which shape inference goes wrong."""

from __future__ import annotations

import numpy as np
import onnx
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from corpus.oracle import RUN_ERRORS, runner

FLOAT, INT64, BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL
SYMBOLS = ("A", "B", "C")
_BOUNDS = [*range(-5, 7), 2**63 - 1, -(2**63), 2**31 - 1]
_SCALES = [0.5, 2.0, 1.5, 0.7, 1 / 3, 0.1, 0.3, 0.6, 0.9, 1.1, 2.3]
_MAX_ELEMENTS = 5000


class Builder:
    """Adds one random op at a time, and keeps it if the graph still runs at `witness`."""

    def __init__(self, random, witness):
        self.random, self.witness = random, witness
        self.nodes, self.initializers, self.inputs, self.feeds = [], [], [], {}
        self.count = 0
        generator = np.random.default_rng(0)  # as `random_feeds` does, since data picks branches
        for name in ("x", "y"):
            dims = [self.pick(*SYMBOLS, *SYMBOLS, 1, 2, 4) for _ in range(self.pick(1, 2, 3, 3))]
            self.inputs.append(helper.make_tensor_value_info(name, FLOAT, dims))
            shape = [witness.get(dim, dim) for dim in dims]
            self.feeds[name] = generator.normal(size=shape).astype("f")
        self.ranks = {name: array.ndim for name, array in self.feeds.items()}

    def model(self):
        outputs = [helper.make_tensor_value_info(list(self.ranks)[-1], FLOAT, None)]
        graph = helper.make_graph(self.nodes, "random", self.inputs, outputs, self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)

    def grow(self, ops=None):
        before = len(self.nodes)
        name = self.pick(*self.ranks, *list(self.ranks)[-1:] * 2)
        made = self.pick(*ops or OPS)(self, name, self.ranks[name])
        try:
            result = runner(self.model())(self.feeds)[made]
        except RUN_ERRORS:
            result = None
        if result is None or not 0 < result.ndim <= 5 or not 0 < result.size <= _MAX_ELEMENTS:
            del self.nodes[before:]
        else:
            self.ranks[made] = result.ndim

    def pick(self, *choices):
        return self.random.choice(choices)

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def op(self, op_type, *inputs, outputs=1, **attributes):
        names = [self.name() for _ in range(outputs)]
        inputs = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        self.nodes.append(helper.make_node(op_type, inputs, names, **attributes))
        return self.pick(*names)

    def constant(self, data):
        array = np.asarray(data)
        array = array.astype("f") if array.dtype.kind == "f" else array
        self.initializers.append(numpy_helper.from_array(array, self.name()))
        return self.initializers[-1].name

    def axis(self, rank):
        return self.random.randrange(-rank, rank)

    def other(self):
        return self.pick(*self.ranks)

    def size(self, depth=2):
        """A one-element integer tensor, computed from the shapes so far."""
        kind = self.pick(
            "dim", "dim", "constant", *["sum", "divide", "float", "where"][: 4 * depth]
        )
        if kind == "constant":
            return self.constant([self.pick(1, 2, 3)])
        if kind == "dim":
            name = self.other()
            return self.op("Gather", self.op("Shape", name), [self.axis(self.ranks[name])])
        a, b = self.size(depth - 1), self.size(0)
        if kind == "sum":
            return self.op(self.pick("Add", "Sub", "Sub", "Mul", "Min", "Max"), a, b)
        if kind == "divide":
            op, attributes = self.pick(("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1}))
            divisor = self.pick([2], [3], [-2], self.op("Add", b, [1]))
            return self.op(op, a, divisor, **attributes)
        if kind == "where":
            return self.op("Where", self.test(a, b), self.pick(a, self.size(0)), b)
        scaled = self.op(
            self.pick("Mul", "Div"), self.op("Cast", a, to=FLOAT), [self.pick(*_SCALES)]
        )
        return self.op("Cast", self.op(self.pick("Floor", "Ceil", "Identity"), scaled), to=INT64)

    def concat(self, a, b, axis):
        """Concat as the specification has it: onnxruntime does not check empty inputs."""
        others = [self.op("Shape", self.op("ReduceSum", item, [axis])) for item in (a, b)]
        self.op("Gather", [0], self.op("Abs", self.op("Sub", *others)))
        return self.op("Concat", a, b, axis=axis)

    def test(self, a, b):
        return self.op(self.pick("Equal", "Less", "GreaterOrEqual"), a, b)

    def subgraph(self, build, inputs=()):
        outer, self.nodes = self.nodes, []
        outputs = [onnx.ValueInfoProto(name=name) for name in build()]
        graph = helper.make_graph(self.nodes, self.name(), inputs, outputs)
        self.nodes = outer
        return graph


def _slice(g, x, rank):
    start, end = (g.pick([g.pick(*_BOUNDS)], g.size()) for _ in range(2))
    return g.op("Slice", x, start, end, [g.axis(rank)], [g.pick(1, 1, 2, 3, -1, -2)])


def _reshape(g, x, rank):
    sizes = [g.pick([0], g.size(1), g.size(0)) for _ in range(g.pick(0, 1, 2))]
    sizes.insert(g.random.randint(0, len(sizes)), g.pick([-1], [-1], g.size(1)))
    return g.op("Reshape", x, g.op("Concat", *sizes, axis=0))


def _as_signal(g, x):
    return g.op("Unsqueeze", g.op("Flatten", x, axis=-1), [1])


def _window(g, x, rank):
    kernel = g.pick(1, 2, 3, 4)
    options = {"strides": [g.pick(1, 2, 3)], "dilations": [g.pick(1, 1, 2)]}
    if g.pick(True, True, False):
        options["pads"] = [g.random.randrange(kernel) for _ in range(2)]
    else:
        options["auto_pad"] = g.pick("VALID", "SAME_UPPER", "SAME_LOWER")
    op = g.pick("Conv", "ConvTranspose", "MaxPool", "AveragePool")
    if op.startswith("Conv"):
        return g.op(op, _as_signal(g, x), np.ones((1, 1, kernel)), **options)
    return g.op(op, _as_signal(g, x), kernel_shape=[kernel], ceil_mode=g.pick(0, 1), **options)


def _resize(g, x, rank):
    return g.op("Resize", x, "", [g.pick(1.0, *_SCALES) for _ in range(rank)])


def _split(g, x, rank):
    axis = g.axis(rank)
    if g.pick(True, False):
        return g.op("Split", x, axis=axis, outputs=(count := g.pick(2, 3)), num_outputs=count)
    first = g.size(1)
    rest = g.op("Sub", g.op("Gather", g.op("Shape", x), [axis]), first)
    return g.op("Split", x, g.op("Concat", first, rest, axis=0), axis=axis, outputs=2)


def _range(g, x, rank):
    dtype = g.pick(INT64, FLOAT)
    ends = [g.op("Squeeze", size) for size in (g.size(1), g.size(), g.pick([1], [2], [-1], [-3]))]
    return g.op("Cast", g.op("Range", *(g.op("Cast", end, to=dtype) for end in ends)), to=FLOAT)


def _if(g, x, rank):
    by_data = g.op("Greater", g.op("ReduceSum", x, keepdims=0), 0.0)
    condition = g.pick(by_data, g.test(g.size(1), g.size(0)))
    yes, no = (g.subgraph(lambda: [g.pick(*_PLAIN_OPS)(g, x, rank)]) for _ in range(2))
    return g.op("If", condition, then_branch=yes, else_branch=no)


def _loop(g, x, rank):
    count, go, carried = g.name(), g.name(), g.name()
    inputs = [
        helper.make_tensor_value_info(count, INT64, []),
        helper.make_tensor_value_info(go, BOOL, []),
        helper.make_tensor_value_info(carried, FLOAT, None),
    ]

    def body():
        grown = g.concat(carried, x, g.axis(rank)) if g.pick(True, False) else None
        result = grown or g.pick(_slice, _resize)(g, carried, rank)
        return [g.op("Identity", go), result, g.op("Neg", g.other())]

    trips = g.op("Squeeze", g.op("Min", g.size(1), [3]))
    return g.op("Loop", trips, True, x, body=g.subgraph(body, inputs), outputs=2)


def _sequence(g, x, rank):
    parts = g.op("SplitToSequence", x, g.pick(1, 2, 3), axis=g.axis(rank))
    if g.pick(True, False):
        return g.op("SequenceAt", parts, g.pick(0, -1))
    return g.op("ConcatFromSequence", parts, axis=g.axis(rank), new_axis=g.pick(0, 1))


_PLAIN_OPS = [
    *(_slice, _slice, _reshape, _reshape, _window, _window, _resize, _split, _range),
    lambda g, x, rank: g.op("Add", x, g.other()),
    lambda g, x, rank: g.op("Mul", x, g.op("ConstantOfShape", g.size())),
    lambda g, x, rank: g.op("MatMul", x, g.other()),
    lambda g, x, rank: g.concat(x, g.other(), g.axis(rank)),
    lambda g, x, rank: g.op("Transpose", x, perm=g.random.sample(range(rank), rank)),
    lambda g, x, rank: g.op("Squeeze", x, *g.pick([], [[g.axis(rank)]])),
    lambda g, x, rank: g.op("Unsqueeze", x, [g.axis(rank + 1)]),
    lambda g, x, rank: g.op("Expand", x, g.op("Concat", g.size(1), g.size(1), axis=0)),
    lambda g, x, rank: g.op("Tile", x, g.op("Concat", *(g.size(0) for _ in range(rank)), axis=0)),
    lambda g, x, rank: g.op("Pad", x, g.op("Concat", g.size(), [-1], axis=0), "", [g.axis(rank)]),
    lambda g, x, rank: g.op("ReduceSum", x, [g.axis(rank)], keepdims=g.pick(0, 1)),
    lambda g, x, rank: g.op("Gather", x, g.pick(0, [-2, 1]), axis=g.axis(rank)),
    lambda g, x, rank: g.op("Cast", g.op("NonZero", g.op("Relu", x)), to=FLOAT),
]
OPS = [*_PLAIN_OPS, _if, _if, _loop, _sequence]


@st.composite
def graphs(draw):
    """A model, and sizes of its symbols at which it runs."""
    witness = {name: draw(st.integers(1, 8)) for name in SYMBOLS}
    builder = Builder(draw(st.randoms(use_true_random=True)), witness)
    for _ in range(draw(st.integers(3, 10))):
        builder.grow()
    if not builder.nodes:
        builder.ranks[builder.op("Relu", "x")] = builder.ranks["x"]
    return builder.model(), witness
