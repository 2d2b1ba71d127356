"""A random ONNX op of each family of emitters, with random ranks, dtypes and dynamic axes."""

from __future__ import annotations

from functools import partial

import numpy as np
import onnx
from onnx import helper, numpy_helper

FLOATS = ("float32", "float32", "float64", "float16")
INTEGERS = ("int64", "int32", "int8", "uint8")
NUMBERS = (*FLOATS[:3], "int64", "int32")
ANY = (*FLOATS, *INTEGERS, "bool")
_GROWTH = 2  # a second run has each symbol larger by this much, or by one more


def _code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Case:
    """A model under construction. A dim is a size, or the name of a symbol."""

    def __init__(self, random):
        self.random, self.is_dynamic = random, random.random() < 0.7
        self.nodes, self.inputs, self.weights, self.sizes = [], {}, [], {}
        self.generator = np.random.default_rng(random.getrandbits(32))

    def pick(self, *choices):
        return self.random.choice(choices)

    def dim(self, least=1):
        size = self.random.randint(least, least + 4)
        if not self.is_dynamic or self.pick(True, False):
            return size
        self.sizes[name := f"N{len(self.sizes)}"] = size
        return name

    def shape(self, least_rank=0, most_rank=4):
        return [self.dim() for _ in range(self.random.randint(least_rank, most_rank))]

    def size(self, dim):
        return self.sizes.get(dim, dim)

    def axis(self, shape):
        return self.random.randrange(-len(shape), len(shape))

    def within(self, shape):
        """A shape that broadcasts to this one, often of a lower rank."""
        return [self.pick(dim, dim, 1) for dim in shape[self.random.randint(0, len(shape)) :]]

    def values(self, shape, dtype, low=-4, high=4):
        """Multiples of a quarter, so that there are ties, and halves to round."""
        if dtype == "bool":
            return np.asarray(self.generator.random(shape) < 0.5)
        low, steps = max(low, 0) if dtype[0] == "u" else low, 4 if dtype[0] == "f" else 1
        whole = self.generator.integers(int(low * steps), int(high * steps) + 1, shape)
        return np.asarray(whole / steps, dtype)

    def input(self, shape, dtype, *limits):
        self.inputs[name := f"x{len(self.inputs)}"] = shape, dtype, limits
        return name

    def operand(self, shape, dtype, *limits):
        """An input, or a constant where its shape allows."""
        if all(isinstance(dim, int) for dim in shape) and self.pick(True, False):
            return self.values(shape, dtype, *limits)
        return self.input(shape, dtype, *limits)

    def op(self, op_type, *inputs, outputs=1, **attributes):
        names = [f"y{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op_type, map(self._name, inputs), names, **attributes))
        return names[0] if outputs == 1 else names

    def _name(self, item):
        if isinstance(item, str):
            return item
        self.weights.append(numpy_helper.from_array(np.asarray(item), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def model(self):
        inputs = [
            helper.make_tensor_value_info(name, _code(dtype), shape)
            for name, (shape, dtype, _) in self.inputs.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.nodes[-1].output]
        graph = helper.make_graph(self.nodes, "case", inputs, outputs, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)

    def feeds(self):
        larger = {name: size + _GROWTH + self.pick(0, 1) for name, size in self.sizes.items()}
        for sizes in (self.sizes, larger) if self.sizes else ({},):
            yield {
                name: self.values([sizes.get(dim, dim) for dim in shape], dtype, *limits)
                for name, (shape, dtype, limits) in self.inputs.items()
            }


def unary(c):
    op, dtypes, *limits = c.pick(
        *((op, NUMBERS) for op in ("Abs", "Neg", "Sign")),
        *((op, FLOATS) for op in ("Floor", "Ceil", "Round", "Exp", "Erf", "Sin", "Cos", "Atan")),
        *((op, FLOATS, 0.25, 4) for op in ("Sqrt", "Log", "Reciprocal")),
        *((op, FLOATS, -0.75, 0.75) for op in ("Asin", "Acos", "Atanh", "Tan", "Sinh", "Cosh")),
        ("Not", ["bool"]),
        ("BitwiseNot", INTEGERS),
    )
    c.op(op, c.input(c.shape(), c.pick(*dtypes), *limits))


def binary(c):
    op, dtypes, *limits = c.pick(
        *((op, NUMBERS) for op in ("Add", "Sub", "Mul", "Min", "Max", "Equal", "Less")),
        *((op, NUMBERS) for op in ("Greater", "LessOrEqual", "GreaterOrEqual")),
        *((op, NUMBERS, *span) for op in ("Div", "Mod") for span in ((1, 4), (-4, -1))),
        *(("Pow", NUMBERS, power, power) for power in (2, 3)),
        *((op, ["bool"]) for op in ("And", "Or", "Xor", "Equal")),
        *((op, INTEGERS) for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")),
    )
    dtype, shape = c.pick(*dtypes), c.shape()
    first, second = c.random.sample([shape, c.within(shape)], 2)
    options = {"fmod": c.pick(1, int(dtype[0] == "f"))} if op == "Mod" else {}
    c.op(op, c.input(first, dtype), c.operand(second, dtype, *limits), **options)


def uniform_operand(c):
    """tract rewrites an operation on a constant of one value, whose shape must still count."""
    op = c.pick("Add", "Sub", "Mul", "Div", "Pow", "Pow", "Min", "Max", "Less", "And", "Or")
    dtype = "bool" if op in ("And", "Or") else c.pick("float32", "float32", "float64", "int64")
    shape = [c.pick(1, 2, 3) for _ in range(c.pick(1, 2, 3))]
    x = c.input([c.dim(), *(c.pick(1, size) for size in shape)], dtype, 1, 4)
    values = (1, 2, -1) if op == "Div" else (0, 1, 2, 3, *[0.5, -1] * (dtype[0] == "f"))
    same = np.full(shape, c.pick(*values), dtype)
    c.op(op, *c.pick([x, same], [x, same], [same, x]))


def casts(c):
    """A cast operand of a lower rank must keep it, or it would be lined up from the left."""
    shape, dtype = c.shape(), c.pick(*NUMBERS)
    cast = c.op("Cast", c.input(c.within(shape), c.pick(*ANY)), to=_code(dtype))
    kind = c.pick("alone", "add", "where", "divide")
    if kind == "alone":
        c.op("Cast", c.input(shape, c.pick(*ANY), 0, 4), to=_code(c.pick(*ANY)))
    elif kind == "add":
        c.op("Add", c.input(shape, dtype), cast)
    elif kind == "where":
        test = c.op("Cast", c.input(c.within(shape), c.pick(*ANY)), to=_code("bool"))
        c.op("Where", test, *c.random.sample([cast, c.input(shape, dtype)], 2))
    else:  # a true division of integers, which must be exact where it is rounded
        a, b = (c.input(s, "int64", 1, 50) for s in (shape, c.within(shape)))
        c.op("Floor", c.op("Div", *(c.op("Cast", x, to=_code("float32")) for x in (a, b))))


def activations(c):
    op, options = c.pick(
        *((op, {}) for op in ("Relu", "Sigmoid", "Tanh", "HardSwish", "Softplus", "Gelu", "Mish")),
        *((op, {"alpha": 0.25}) for op in ("LeakyRelu", "Elu", "HardSigmoid", "Selu")),
        ("Gelu", {"approximate": "tanh"}),
        ("Clip", {}),
    )
    dtype = c.pick(*FLOATS)
    bounds = np.array([-1, 2], dtype) if op == "Clip" else []
    c.op(op, c.input(c.shape(), dtype), *bounds, **options)


def reductions(c):
    shape, kind = c.shape(1), c.pick("reduce", "reduce", "index", "scan", "top", "softmax")
    x, axis = (
        c.input(shape, c.pick(*FLOATS if kind == "softmax" else NUMBERS), -2, 2),
        c.axis(shape),
    )
    if kind == "reduce":
        axes = {a % len(shape): a for a in (axis, c.axis(shape))}.values()
        op = c.pick("Sum", "Mean", "Max", "Min", "L1", "SumSquare")
        c.op(f"Reduce{op}", x, list(axes), keepdims=c.pick(0, 1))
    elif kind == "index":
        options = {"keepdims": c.pick(0, 1), "select_last_index": c.pick(0, 1)}
        c.op(c.pick("ArgMax", "ArgMin"), x, axis=axis, **options)
    elif kind == "scan":
        c.op("CumSum", x, axis, exclusive=c.pick(0, 1), reverse=c.pick(0, 1))
    elif kind == "top":
        count = c.random.randint(1, c.size(shape[axis]))
        c.op("TopK", x, [count], axis=axis, largest=c.pick(0, 1), outputs=2)
    else:
        c.op(c.pick("Softmax", "LogSoftmax"), x, axis=axis)


def algebra(c):
    batch, (m, k, n), dtype = c.shape(0, 2), (c.dim() for _ in range(3)), c.pick(*NUMBERS)
    kind = c.pick("matmul", "matmul", "gemm", "norm")
    if kind == "matmul":
        a, b = c.pick([*batch, m, k], [k]), c.pick([*c.within(batch), k, n], [k, n], [k])
        c.op("MatMul", c.input(a, dtype), c.operand(b, dtype))
    elif kind == "gemm":
        turned = {"transA": c.pick(0, 1), "transB": c.pick(0, 1)}
        a, b = [m, k][:: 1 - 2 * turned["transA"]], [k, n][:: 1 - 2 * turned["transB"]]
        rest = (c.operand(shape, "float32") for shape in (b, c.within([m, n])))
        c.op("Gemm", c.input(a, "float32"), *rest, alpha=c.pick(1.0, 0.5), **turned)
    else:
        shape, dtype = [*batch, m, k], c.pick(*FLOATS)
        x, axis = c.input(shape, dtype), c.axis(shape)
        affine = (c.operand(shape[axis:], dtype) for _ in range(c.pick(1, 2)))
        c.op("LayerNormalization", x, *affine, axis=axis, epsilon=0.01)


def movement(c):
    shape, dtype = c.shape(1), c.pick(*ANY)
    x, axis, rank = c.input(shape, dtype), c.axis(shape), len(shape)
    ends = [c.pick(*range(-7, 8), 2**63 - 1, -(2**63)) for _ in range(2)]
    longer = [c.dim() if i == axis % rank else dim for i, dim in enumerate(shape)]
    c.pick(
        *[lambda: c.op("Slice", x, ends[:1], ends[1:], [axis], [c.pick(1, 1, 2, 3, -1, -2)])] * 3,
        lambda: c.op("Transpose", x, perm=c.random.sample(range(rank), rank)),
        lambda: c.op("Flatten", x, axis=axis),
        lambda: c.op("Reshape", x, [0] * c.random.randrange(rank) + [-1, 1]),
        lambda: c.op("Unsqueeze", x, [axis]),
        lambda: c.op("Concat", x, c.operand(longer, dtype), x, axis=axis),
        lambda: c.op("Expand", c.input(c.within(shape), dtype), c.op("Shape", x)),
        lambda: c.op("Tile", x, [c.pick(1, 2, 3) for _ in shape]),
    )()


def rearrangement(c):
    """Several moves in a row, which tract's optimiser swaps and merges."""
    shape = [c.dim(2), c.dim(2), c.pick(4, 6)]
    x = c.input(shape, c.pick("float32", "float32", "int64"))
    for _ in range(c.pick(2, 3, 4)):
        axis, step = c.axis(shape), c.pick(1, 2, 2, 3, -1)
        start, end = (c.pick(0, 1), 2**31) if step > 0 else (-1, -(2**31))
        x = c.pick(
            *[partial(c.op, "Slice", x, [start], [end], [axis], [step])] * 3,
            partial(c.op, "Transpose", x, perm=c.random.sample(range(3), 3)),
            partial(c.op, "Reshape", x, c.pick([0, -1, 1], [-1, 1, 0], [0, -1, 2], [1, 0, -1])),
            partial(c.op, "Concat", x, x, axis=axis),
            partial(c.op, "Pad", x, [1, c.pick(0, 2)], "", [axis]),
            partial(c.op, "Mul", x, x),
        )()


def padding(c):
    shape, dtype = [c.dim(3) for _ in range(c.pick(1, 2, 3))], c.pick(*NUMBERS)
    mode = c.pick("constant", "constant", "reflect", "edge", "wrap")
    pads = [c.pick(0, 1, 2, *[-1] * (mode == "constant")) for _ in range(2)]
    c.op("Pad", c.input(shape, dtype), pads, c.operand([], dtype), [c.axis(shape)], mode=mode)


def indexing(c):
    shape, dtype = c.shape(1, 3), c.pick(*ANY)
    x, axis, first = c.input(shape, dtype), c.axis(shape), c.size(shape[0])
    size, index_type = c.size(shape[axis]), c.pick("int64", "int32")
    one = [1 if i == axis % len(shape) else dim for i, dim in enumerate(shape)]

    def indices(shape):
        return c.operand(shape, index_type, -size, size - 1)

    def rows(count):
        return c.operand([count, 1], "int64", -first, first - 1)

    c.pick(
        *[lambda: c.op("Gather", x, indices(c.shape(0, 2)), axis=axis)] * 2,
        lambda: c.op("GatherElements", x, indices(shape), axis=axis),
        lambda: c.op("GatherND", x, rows(c.dim())),
        lambda: c.op("ScatterElements", x, indices(one), c.operand(one, dtype), axis=axis),
        lambda: c.op("ScatterND", x, rows(1), c.operand([1, *shape[1:]], dtype)),
        lambda: c.op("NonZero", x),
        lambda: c.op("Size", c.op("NonZero", x)),
    )()


def _window(c, rank):
    kernel = [c.pick(1, 2, 3) for _ in range(rank)]
    options = {"kernel_shape": kernel, "strides": [c.pick(1, 1, 2, 3) for _ in kernel]}
    # Where a stride passes over elements, onnxruntime takes a negative share of padding.
    if c.pick(True, False) and all(map(int.__le__, options["strides"], kernel)):
        return options | {"auto_pad": c.pick("VALID", "SAME_UPPER", "SAME_LOWER")}
    pads = [c.random.randrange(size) for size in kernel * 2]
    return options | {"pads": pads, "dilations": [c.pick(1, 1, 2) for _ in kernel]}


def convolution(c):
    rank, groups, depth, filters = c.pick(1, 1, 2, 2, 3), c.pick(1, 2), c.pick(1, 2), c.pick(1, 3)
    op, options = c.pick("Conv", "Conv", "ConvTranspose"), _window(c, rank)
    x = c.input([c.dim(), groups * depth, *(c.dim(5) for _ in range(rank))], "float32")
    leading = [groups * filters, depth] if op == "Conv" else [groups * depth, filters]
    weights = c.operand([*leading, *options["kernel_shape"]], "float32")
    bias = c.pick([], [c.values([groups * filters], "float32")])
    c.op(op, x, weights, *bias, group=groups, **options)


def pooling(c):
    rank, op = c.pick(1, 1, 2), c.pick("MaxPool", "AveragePool")
    x, options = c.input([c.dim(), c.dim(), *(c.dim(5) for _ in range(rank))], "float32"), {}
    if op == "AveragePool":
        options = {"count_include_pad": c.pick(0, 1)}
    window = _window(c, rank) | {"dilations": [1] * rank}
    c.op(op, x, ceil_mode=c.pick(0, 1) if "pads" in window else 0, **window, **options)


def resampling(c):
    x, mode = (
        c.input([c.dim(), 2, c.dim(2), c.dim(2)], "float32"),
        c.pick("nearest", "linear", "cubic"),
    )
    scales = np.array([1, 1, c.pick(1, 2, 3, 0.5, 1.5), c.pick(2, 4, 0.75)], "f")
    coordinates = c.pick("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
    options = {"mode": mode, "coordinate_transformation_mode": coordinates}
    if mode == "nearest":
        options["nearest_mode"] = c.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    c.op("Resize", x, "", scales, **options)


def recurrence(c):
    op, gates, states = c.pick(("LSTM", 4, 2), ("GRU", 3, 1), ("RNN", 1, 1))
    direction, hidden, batch = c.pick("forward", "reverse", "bidirectional"), c.pick(1, 3), c.dim()
    ways, time = 1 + (direction == "bidirectional"), c.dim()
    x = c.input([time, batch, 2], "float32", -1, 1)
    shapes = [gates * hidden, 2], [gates * hidden, hidden], [2 * gates * hidden]
    weights = [c.values([ways, *shape], "float32", -1, 1) for shape in shapes]
    lengths = c.input([batch], "int32", 1, c.size(time)) if c.pick(True, False) else ""
    initial = [c.operand([ways, batch, hidden], "float32") for _ in range(c.pick(0, states))]
    options = {"linear_before_reset": c.pick(0, 1)} if op == "GRU" else {}
    options |= {"hidden_size": hidden, "direction": direction}
    c.op(op, x, *weights, lengths, *initial, outputs=1 + states, **options)


def fourier(c):
    length, onesided = c.pick(4, 5, 8), c.pick(0, 1)
    x = c.input([c.dim(), c.dim(length), 1], "float32")
    window = c.operand([length], "float32") if c.pick(True, False) else ""
    c.op("STFT", x, c.pick(1, 2, 3), window, length, onesided=onesided)


def sizes(c):
    """Arithmetic on a size, which may go below zero, and so rounds differently in tract."""
    shape = c.shape(1)
    size = c.op("Gather", c.op("Shape", c.input(shape, "float32")), c.axis(shape))
    for _ in range(c.pick(1, 2, 3)):
        size = c.op(
            c.pick("Add", "Sub", "Sub", "Mul", "Div", "Mod", "Min", "Max"), size, c.pick(2, 3, 5)
        )
    c.pick(
        lambda: c.op("Range", 0, size, 1),
        lambda: c.op("Range", size, -2, -1),
        lambda: c.op("Cast", size, to=_code("float32")),
    )()


FAMILIES = (
    *(unary, binary, casts, activations, reductions, algebra, movement, padding, indexing),
    *(convolution, pooling, resampling, recurrence, fourier, sizes, rearrangement, uniform_operand),
)
