"""The rewrite of small graphs, held to one run of the original for each row."""

import numpy as np
import onnx
import pytest

from remodeler.model.errors import RemodelerError
from remodeler.onnxgraph.editing.batching.model import free_batch
from tests.onnxgraph.editing.rows import assert_rows_match, freed, session
from tests.providers.onnx.graphs import declared


def parsed(text, opset=18, **weights):
    imports = f'"": {opset}, "local": 1, "com.microsoft": 1'
    model = onnx.parser.parse_model(f"<ir_version: 9, opset_import: [{imports}]> g {text}")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()
    )
    return model


def rows_for(model, count, length=6):
    random = np.random.default_rng(count)
    return [
        {
            info.name: np.asarray(
                random.standard_normal(
                    [d if isinstance(d, int) else length for d in declared(info)]
                ),
                np.float32,
            )
            for info in model.graph.input
        }
        for _ in range(count)
    ]


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def in_steps_of_groups(x, size):
    groups = np.resize(x, (-(-len(x) // size), size * x.shape[1]))
    spans = groups.max(1, initial=0) - groups.min(1, initial=0)
    return 255 * x / spans.repeat(size)[: len(x), None]


ZERO, ONE = np.float32(0), np.float32(1)

WITH_RULES = {
    "a reduction over all axes": (
        ["BATCH", "T"],
        parsed("(float[1,T] x) => (float[1,T] y) {m = ReduceMax<keepdims=0>(x) y = Sub(x, m)}"),
    ),
    "a scalar output": (
        ["BATCH"],
        parsed("(float[1,3] x) => (float y) {y = ReduceSum<keepdims=0>(x)}"),
    ),
    "a batch that is squeezed away": (
        ["BATCH", 3, "T"],
        parsed("(float[1,T,3] x) => (float[3,T] y) {s = Squeeze(x, a) y = Transpose(s)}", a=[0]),
    ),
    "a constant output": (
        ["BATCH", 2],
        parsed("(float[1,3] x) => (float[2] y) {y = Identity(w)}", w=noise(2)),
    ),
    "a shape as a value": (
        ["BATCH", "T"],
        parsed("(float[1,T] x) => (float[1,T] y) {n = Size(x) f = Cast<to=1>(n) y = Div(x, f)}"),
    ),
    "heads merged with a dynamic length": (
        ["BATCH", 2, "T", "T"],
        parsed(
            """(float[1,T,4] x) => (float[2,T,T] y) {
                t = Transpose<perm=[1,0,2]>(x)  r = Reshape(t, s)
                q = Transpose<perm=[1,0,2]>(r)  k = Transpose<perm=[1,2,0]>(r)  y = MatMul(q, k)
            }""",
            s=[-1, 2, 2],
        ),
    ),
    "a Gram matrix": (
        ["BATCH", "T", "T"],
        parsed(
            "(float[1,T,3] x) => (float[T,T] y) {f = Flatten<axis=2>(x) y = Gemm<transB=1>(f, f)}"
        ),
    ),
    "a flipped copy stacked on the batch": (
        ["BATCH", 2, "T"],
        parsed(
            """(float[1,2,T] x) => (float[1,2,T] y) {
                n = Neg(x)  b = Concat<axis=0>(x, n)  c = Conv(b, w)  r = Relu(c)
                p, q = Split<num_outputs=2>(r)  y = Sub(p, q)
            }""",
            w=noise(2, 2, 1),
        ),
    ),
    "an If on a size": (
        ["BATCH", "T"],
        parsed(
            """(float[1,T] x) => (float[1,T] y) {
                n = Size(x)  c = Greater(n, five)
                y = If(c) <
                    then_branch = a () => (float[1,T] p) {p = Softmax<axis=0>(x)},
                    else_branch = b () => (float[1,T] q) {s = Shape(x)  q = Expand(one, s)}
                >
            }""",
            five=5,
            one=ONE,
        ),
    ),
    "an If that asks whether the batch is 1": (
        ["BATCH", 3],
        parsed(
            """(float[1,3] x) => (float[3] y) {
                n = Shape<end=1>(x)  c = Equal(n, one)
                y = If(c) <
                    then_branch = a () => (float[3] p) <int64[1] axes = {0}> {p = Squeeze(x, axes)},
                    else_branch = b () => (float[1,3] p) {p = Identity(x)}
                >
            }""",
            one=[1],
        ),
    ),
    "a Loop whose state begins as a constant": (
        ["T", "BATCH", 2],
        parsed(
            """(float[1,T,2] x) => (float[T,1,2] y) {
                s = Shape(x)  n = Gather(s, one)
                last, y = Loop(n, , start) <
                    body = b (int64 i, bool c, float[1,2] h) => (bool d, float[1,2] g, float[1,2] o)
                    {
                        d = Identity(c)  f = Gather<axis=1>(x, i)
                        a = Add(h, f)  g = Tanh(a)  o = Neg(g)
                    }
                >
            }""",
            one=1,
            start=noise(1, 2),
        ),
    ),
    "a Scan": (
        ["BATCH", 2],
        parsed(
            """(float[1,T,2] x) => (float[2] y) {
                s = Squeeze(x, axes)
                y = Scan(start, s) <
                    num_scan_inputs = 1,
                    body = b (float[2] h, float[2] f) => (float[2] g) {a = Add(h, f)  g = Tanh(a)}
                >
            }""",
            axes=[0],
            start=noise(2),
        ),
    ),
    "a sequence": (
        ["BATCH", 2, 3],
        parsed(
            """(float[1,2,3] x) => (float[1,2,3] y) {
                s = SplitToSequence<axis=1, keepdims=0>(x)
                a = SequenceAt(s, zero)  b = SequenceAt(s, one)
                t = SequenceConstruct(b, a)  y = ConcatFromSequence<axis=1, new_axis=1>(t)
            }""",
            zero=0,
            one=1,
        ),
    ),
    "a function": (
        ["BATCH", 2, 3],
        parsed(
            """(float[1,6] x) => (float[1,2,3] y) {y = local.fold(x)}
            <domain: "local", opset_import: ["": 18]>
            fold (a) => (b) {s = Constant<value_ints=[1,2,3]>()  b = Reshape(a, s)}"""
        ),
    ),
    "a dynamically quantized product": (
        ["BATCH", "T", 3],
        parsed(
            """(float[1,T,4] x) => (float[1,T,3] y) {
                q, s, z = DynamicQuantizeLinear(x)  p = MatMulInteger(q, w, z, wz)
                f = Cast<to=1>(p)  y = Mul(f, s)
            }""",
            opset=11,
            w=(noise(4, 3) * 20).astype(np.int8),
            wz=np.int8(3),
        ),
    ),
    "a dynamically quantized convolution": (
        ["BATCH", 2, 4, 4],
        parsed(
            """(float[1,1,4,4] x) => (float[1,2,4,4] y) {
                q, s, z = DynamicQuantizeLinear(x)  p = ConvInteger<pads=[1,1,1,1]>(q, w, z)
                f = Cast<to=1>(p)  y = Mul(f, s)
            }""",
            w=np.abs(noise(2, 1, 3, 3) * 20).astype(np.uint8),
        ),
    ),
    "onnxruntime's fused attention": (
        ["BATCH", "T", 4],
        parsed(
            """(float[1,T,4] x) => (float[1,T,4] y) {
                s = ReduceMax<keepdims=0>(x, last)  g = Greater(s, zero)  m = Cast<to=6>(g)
                a = com.microsoft.Attention<num_heads=2>(x, w, b, m)
                y = com.microsoft.MultiHeadAttention<num_heads=2>(a, x, x, , m)
            }""",
            w=noise(4, 12),
            b=noise(12),
            last=[2],
            zero=ZERO,
        ),
    ),
    "onnxruntime's fused embedding": (
        ["BATCH", 3, 4],
        parsed(
            """(float[1,3] x) => (float[1,3,4] y) {
                g = Greater(x, zero)  i = Cast<to=6>(g)
                y, n = com.microsoft.EmbedLayerNormalization(i, , w, w, , b, b)
            }""",
            w=noise(3, 4),
            b=noise(4),
            zero=ZERO,
        ),
    ),
    "onnxruntime's quantized ops": (
        ["BATCH", 2],
        parsed(
            """(float[1,3] x) => (float[1,2] y) {
                q = QuantizeLinear(x, s, z)
                c = com.microsoft.QLinearConcat<axis=-1>(s, z, q, s, z, k, s, z)
                y = com.microsoft.QGemm(c, s, z, w, s, z)
            }""",
            s=np.float32(0.05),
            z=np.uint8(99),
            k=np.uint8([[7]]),
            w=np.arange(8, dtype=np.uint8).reshape(4, 2),
        ),
    ),
    "an old opset": (
        ["BATCH", 2, 3],
        parsed(
            """(float[1,3] x) => (float[1,2,3] y) {
                u = Unsqueeze<axes=[0]>(x)  c = Concat<axis=1>(w, u)  y = Softmax<axis=0>(c)
            }""",
            opset=7,
            w=noise(1, 1, 3),
        ),
    ),
}

WITH_A_LOOP = {
    "NonZero node `find`": parsed(
        """(float[1,T] x) => (float[1,T] y) {
            m = Greater(x, zero)  [find] n = NonZero(m)  i = Transpose(n)  g = GatherND(x, i)
            s = Shape(g)  c = Cast<to=1>(s)  u = Mul(g, c)  z = ScatterND(x, i, u)  y = Add(z, c)
        }""",
        zero=ZERO,
    ),
    "If node `choose`": parsed(
        """(float[1,3] x) => (float[1,3] y) {
            m = ReduceSum<keepdims=0>(x)  c = Greater(m, zero)
            [choose] y = If(c) <
                then_branch = a () => (float[1,3] p) {p = Neg(x)},
                else_branch = b () => (float[1,3] q) {q = Exp(x)}
            >
        }""",
        opset=9,
        zero=ZERO,
    ),
    "Conv node `modulated`": parsed(
        "(float[1,1,T] x, float[1,1,1] w) => (float[1,1,T] y) {[modulated] y = Conv(x, w)}"
    ),
}


@pytest.mark.parametrize("name", WITH_RULES)
def test_rows_stay_apart_with_no_loop(name):
    shape, model = WITH_RULES[name]
    result = freed(model)
    assert result.notes == ()
    assert declared(result.model.graph.output[0]) == shape
    for count, length in ((1, 6), (3, 6), (4, 4)):
        assert_rows_match(model, result, rows_for(model, count, length))


@pytest.mark.parametrize("node", WITH_A_LOOP)
def test_what_has_no_rule_runs_in_one_loop_and_is_named(node):
    result = freed(model := WITH_A_LOOP[node])
    (note,) = result.notes
    assert note.startswith(f"{node} runs in a loop over the rows")
    assert [each.op_type for each in result.model.graph.node].count("Loop") == 1
    for count in (1, 5):
        assert_rows_match(model, result, rows_for(model, count))


def test_an_input_that_is_not_listed_is_shared_and_a_state_keeps_its_axis():
    model = parsed(
        """(float[1,T,2] x, float[1,1,3] h, float[3] gain) => (float[1,1,3] y) {
            t = Transpose<perm=[1,0,2]>(x)  o, n = GRU<hidden_size=3>(t, w, r, , , h)
            y = Mul(n, gain)
        }""",
        w=noise(1, 9, 2),
        r=noise(1, 9, 3),
    )
    result = freed(model, {"x": 0, "h": -2})
    shapes = [declared(info) for info in (*result.model.graph.input, *result.model.graph.output)]
    assert shapes == [["BATCH", "T", 2], [1, "BATCH", 3], [3], [1, "BATCH", 3]]
    rows = rows_for(model, 3)
    assert_rows_match(model, result, [row | {"gain": rows[0]["gain"]} for row in rows])


def test_each_row_gets_noise_of_its_own():
    model = parsed(
        "(float[1,9] x) => (float[1,9] y) {n = RandomNormal<shape=[1,9]>() y = Add(x, n)}"
    )
    (y,) = session(freed(model).model).run(None, {"x": np.zeros((2, 9), np.float32)})
    assert (y[0] != y[1]).all()


def test_a_batch_that_is_only_declared_dynamic_is_freed_too():
    model = parsed("(float[n,6] x) => (float[n,2,3] y) {y = Reshape(x, s)}", s=[4, 2, 3])
    (y,) = session(freed(model).model).run(None, {"x": (x := noise(3, 6))})
    np.testing.assert_array_equal(y, x.reshape(3, 2, 3))


@pytest.mark.parametrize(
    ("text", "weights", "expected", "note"),
    [
        (
            "(float[4,2] x) => (float[4,3] y) {y = Concat<axis=1>(w, x)}",
            {"w": np.ones((4, 1), np.float32)},
            lambda x: np.concatenate([np.ones((len(x), 1)), x], 1),
            None,
        ),
        (
            "(float[4,2] x) => (float[4] y) {y = Identity(w)}",
            {"w": noise(4)},
            lambda x: np.tile(noise(4), (len(x), 1)),
            None,
        ),
        (
            "(float[4,2] x) => (float[8] y) {y = Reshape(x, s)}",
            {"s": [8]},
            lambda x: x,
            None,
        ),
        (
            "(float[4,2] x) => (float[4] y) {f = Reshape(x, s) y = Gather(f, i)}",
            {"s": [8], "i": [1, 3, 5, 7], "opset": 9},
            lambda x: x[:, 1],
            "rows run 4 at a time",
        ),
        (
            "(float[4,2] x) => (float[4,2] y) {q, s, z = DynamicQuantizeLinear(x) y = Div(x, s)}",
            {},
            lambda x: in_steps_of_groups(x, 4),
            "rows run 4 at a time",
        ),
    ],
)
def test_a_batch_of_four_is_freed(text, weights, expected, note):
    result = freed(parsed(text, **weights))
    assert [each.rpartition(", so ")[2] for each in result.notes] == [note] * bool(note)
    for count in (1, 4, 7):
        (y,) = session(result.model).run(None, {"x": (x := noise(count, 2))})
        np.testing.assert_allclose(y, expected(x), rtol=1e-5)


@pytest.mark.parametrize(
    ("text", "axes", "message"),
    [
        ("(float[4,2] x) => (float[4,2] y) {y = Softmax<axis=0>(x)}", None, "combines the 4 rows"),
        (
            "(float[1,2] x, float[2,1,2] h) => (float[2,1,2] y) {y = Add(x, h)}",
            None,
            r"no one size \(1 in `x`, 2 in `h`\): list each",
        ),
        (
            "(float[n,2] x, float[2,m,2] h) => (float[2,n,2] y) {y = Add(x, h)}",
            None,
            r"no one size \(any in `x`, 2 in `h`\): list each",
        ),
        ("(float[n,n] x) => (float[n,n] y) {y = Neg(x)}", None, "axis 1 of input `x` is `n`"),
        ("(float[1,2] x) => (float[1,2] y) {y = Neg(x)}", {"x": 2}, "has no axis 2"),
        ("(float[1,2] x) => (float[1,2] y) {y = Neg(x)}", {"z": 0}, "the inputs are `x`"),
        (
            "(float[1,1,8] x) => (float[1,1,7] y) {y = MaxPool<kernel_shape=[2]>(x)}",
            {"x": 2},
            "only a batch can be made dynamic",
        ),
    ],
)
def test_what_is_no_batch_is_refused(text, axes, message):
    with pytest.raises(RemodelerError, match=message):
        free_batch(parsed(text), axes)


def test_the_original_is_left_as_it_is():
    model = WITH_RULES["an If on a size"][1]
    before = model.SerializeToString()
    free_batch(model)
    assert model.SerializeToString() == before


@pytest.mark.parametrize("opset", [7, 18])
def test_a_computed_constant_is_not_taken_to_be_alike_in_all_rows(opset):
    text = "(float[4,2] x) => (float[4,2] y) {v = Neg(w) y = Add(x, v)}"
    new = session(freed(parsed(text, opset, w=noise(4, 2))).model)
    for count in (1, 4, 7):
        (y,) = new.run(None, {"x": np.zeros((count, 2), np.float32)})
        np.testing.assert_array_equal(y, -np.resize(noise(4, 2), (count, 2)))


@pytest.mark.parametrize("rows", [1, 4])
@pytest.mark.parametrize("dropped", ["w", "x"])
def test_each_row_gets_its_own_dropout(rows, dropped):
    text = f"""(float[{rows},64] x) => (float[{rows},64] y) {{
        d = Dropout({dropped}, p, on)  y = Mul(x, d)}}"""
    model = parsed(text, w=np.ones((rows, 64), np.float32), p=np.float32(0.5), on=True)
    (y,) = session(freed(model).model).run(None, {"x": np.ones((9, 64), np.float32)})
    assert set(y.flat) == {0, 2} and len(np.unique(y, axis=0)) == 9


def test_an_output_that_is_a_shared_input_is_refused_alone():
    model = parsed("(float[1,2] x, float[2] w) => (float[2] w, float[1,2] y) {y = Add(x, w)}")
    result = free_batch(model, {"x": 0})
    assert list(result.refused) == ["w"] and "`outputs_keep`" in result.refused["w"]
    (y,) = session(result.model).run(None, {"x": noise(3, 2), "w": noise(2)})
    np.testing.assert_array_equal(y, noise(3, 2) + noise(2))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    "body",
    [
        "s = Squeeze(x, axes)  r = Relu(s)  y = Unsqueeze(r, axes)",
        "s = Gather<axis=AXIS>(x, zero)  r = Softmax(s)  y = Unsqueeze(r, axes)",
        "s = ReduceMax<keepdims=0>(x, axes)  y = Unsqueeze(s, axes)",
        "n = Abs(x)  c = Concat<axis=AXIS>(x, n)  y = ReduceMean(c, axes)",
        "y = Softmax<axis=AXIS>(x)",
    ],
)
def test_the_batch_does_not_end_up_on_another_axis_of_one(body, axis):
    body = body.replace("AXIS", str(axis))
    text = f"(float[1,1,4] x) => (float[1,1,2] z) {{{body} z = MatMul(y, w)}}"
    model = parsed(text, axes=[axis], zero=0, w=noise(4, 2))
    result = freed(model, {"x": axis})
    assert declared(result.model.graph.output[0]).index("BATCH") == axis
    assert_rows_match(model, result, rows_for(model, 3))


@pytest.mark.parametrize("axis", [0, 1])
def test_an_output_of_an_inputs_shape_has_its_batch_there(axis):
    text = "(float[1,1,4] x) => (float[1,1,4] y) {r = Reshape(x, s) y = Unsqueeze(r, a)}"
    result = freed(parsed(text, s=[1, 4], a=[axis]), {"x": axis})
    assert declared(result.model.graph.output[0]).index("BATCH") == axis
