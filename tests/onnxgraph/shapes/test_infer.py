from math import inf

import onnx
import pytest

from corpus.oracle import parse, session
from remodeler.dims import symbol
from remodeler.model.errors import RemodelerError
from remodeler.onnxgraph.shapes import registry
from remodeler.onnxgraph.shapes.errors import ShapeConflictError
from remodeler.onnxgraph.shapes.fill import fill_shapes
from remodeler.onnxgraph.shapes.infer import infer_shapes
from remodeler.onnxgraph.shapes.registry import shape_rule
from remodeler.onnxgraph.shapes.typeprotos import describe_type


def declared(graph):
    infos = (*graph.input, *graph.value_info, *graph.output)
    return {info.name: describe_type(info.type) for info in infos}


def test_inference_leaves_the_model_alone_and_takes_pins_and_aliases():
    model = parse("(float[A, T] x, float[B, T] z) => (float[] y) { y = Add(x, z) }")
    before = model.SerializeToString()
    pinned = infer_shapes(model, {"x": [symbol("N"), 8], "z": [symbol("N"), 8]})
    assert pinned.graph.values["y"].shape == (symbol("N"), 8)
    ranged = infer_shapes(model, ranges={"A": (2, inf), "B": (2, 9)})
    assert ranged.equalities == {"B": symbol("A")}
    assert ranged.ranges["A"] == (2, 9)
    assert model.SerializeToString() == before


def test_constraints_name_their_nodes():
    model = parse("""(float[N, 1, T] x) => (float[] y)
        <float[1, 1, 7] w = {1, 1, 1, 1, 1, 1, 1}, int64[3] s = {0, -1, 4}, int64[1] a = {0}> {
        [conv] c = Conv(x, w)
        [fold] r = Reshape(x, s)
        [unbatch] y = Squeeze(r, a)
    }""")
    inference = infer_shapes(model)
    assert [c.describe() for c in inference.constraints if not c.assumed] == [
        "T is at least 7, forced by Conv node `conv`",
        "T is a multiple of 4, forced by Reshape node `fold`",
        "N equals 1, forced by Squeeze node `unbatch`",
    ]
    assert (inference.multiples, inference.equalities) == ({"T": 4}, {"N": 1})
    assert inference.describe(inference.inputs["x"]) == "float[N, 1, T]"


def test_the_skip_connections_of_a_u_net_force_a_multiple():
    model = parse("""(float[1, 1, H] x) => (float[] y)
        <float[1, 1, 1] w = {1}, float[3] s = {1, 1, 2}> {
        half = Conv<strides=[2]>(x, w)
        quarter = Conv<strides=[2]>(half, w)
        up = Resize(quarter, , s)
        joined = Concat<axis=1>(up, half)
        full = Resize(joined, , s)
        y = Concat<axis=1>(full, x)
    }""")
    assert infer_shapes(model).multiples == {"H": 4}
    shapes = fill_shapes(model).shapes
    assert (shapes["quarter"], shapes["up"], shapes["y"]) == (
        (1, 1, "H//4"),
        (1, 1, "H//2"),
        (1, 3, "H"),
    )


def test_symbols_keep_their_spelling_and_nameless_dims_stay_apart():
    model = parse("(float[a, b, c, d, e, f, g] x) => (float[] y) { y = Concat<axis=0>(x, x) }")
    dims = model.graph.input[0].type.tensor_type.shape.dim
    for dim, name in zip(dims, ["batch size", "batch-size", "?", "?", "x_dim_2"], strict=False):
        dim.dim_param = name
    dims[5].dim_value = -1
    dims[6].Clear()
    fill_shapes(model)
    rest = "batch-size, x_dim_2_, x_dim_3, x_dim_2, x_dim_5, x_dim_6]"
    assert declared(model.graph) == {
        "x": f"float[batch size, {rest}",
        "y": f"float[2*(batch size), {rest}",
    }


def test_subgraphs_are_filled_with_what_holds_within_them():
    model = parse("""(float[T, 3] x, bool c) => (float[] y) <int64[1] a = {0}> {
        y = If(c) <
            then_branch = t() => (float[] p) { n = Neg(x) p = Squeeze(n, a) },
            else_branch = e() => (float[9] q) { m = Neg(x) q = ReduceSum<keepdims=0>(m, a) }>
    }""")
    fill_shapes(model)
    yes, no = (attribute.g for attribute in model.graph.node[0].attribute)
    assert declared(yes) == {"n": "float[1, 3]", "p": "float[3]"}
    assert declared(no) == {"m": "float[T, 3]", "q": "float[3]"}
    assert declared(model.graph)["y"] == "float[3]"
    onnx.checker.check_model(model, full_check=True)


def test_later_nodes_decide_between_branches_of_two_ranks():
    model = parse("""(float[B, 4, T] x, float[4, 2] w) => (float[] y)
        <int64[1] last = {2}, int64[1] one = {1}> {
        n = Shape<start=2>(x)
        c = Equal(n, one)
        s = If(c) <then_branch = t() => (float[] p) { p = Squeeze(x, last) },
                   else_branch = e() => (float[] q) { q = Identity(x) }>
        y = Gemm(s, w)
    }""")
    assert fill_shapes(model).shapes["s"] == ("B", 4)
    assert infer_shapes(model).equalities == {"T": 1}


def test_keep_fills_gaps_keeps_names_and_reports_conflicts():
    text = """(float[B, T] x) => (float[B, twice] y)
        <float[B, frames] custom, float[1, T] stale, int64[2, hits] found> {
        custom = local.Mystery(x)
        after = Concat<axis=1>(custom, x)
        stale = Neg(x)
        found = NonZero(x)
        y = Concat<axis=1>(x, x)
    }"""
    model = parse(text)
    filled = fill_shapes(model, keep=True)
    assert filled.warnings == ["`stale` is declared as float[1, T], but is float[B, T]"]
    assert declared(model.graph) == {
        "x": "float[B, T]",
        "custom": "float[B, frames]",
        "after": "float[B, T + frames]",
        "stale": "float[B, T]",
        "found": "int64[2, hits]",
        "y": "float[B, twice]",
    }
    model = parse(text)
    assert fill_shapes(model).warnings == []
    assert declared(model.graph)["custom"] == "float[...]"
    assert declared(model.graph)["y"] == "float[B, 2*T]"


def test_keep_does_not_repeat_a_formula_that_it_cannot_check():
    model = parse("(float[T] x) => (float[n] y) { y = Neg(x) }")
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "floor(T/2)"
    fill_shapes(model, keep=True)
    assert declared(model.graph)["y"] == "float[T]"


@pytest.mark.parametrize("keep", [False, True])
def test_filling_twice_changes_nothing(keep):
    model = parse("""(float[B, T] x) => (float[] y) {
        i = NonZero(x) f = Cast<to=1>(i) y = Concat<axis=1>(f, f) }""")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch size"
    options = dict.fromkeys(["inplace_info", "release_info", "peak_memory", "shape_tag"], True)
    fill_shapes(model, **options)
    once = model.SerializeToString()
    assert fill_shapes(model, keep=keep, **options).warnings == []
    assert model.SerializeToString() == once


def test_users_add_and_override_rules_by_opset(monkeypatch):
    registry.find_rule("", "Add", 21)
    rules = {key: list(own) for key, own in registry._RULES._rules.items()}
    monkeypatch.setattr(registry._RULES, "_rules", rules)

    @shape_rule("Frames", domain="local")
    def frames(node):
        batch, length = node.shape(0)
        return [node.output([batch, length // node.attribute("hop"), None]), node.output([], 7)]

    shape_rule("Frames", domain="local", since=2)(lambda node: node.output([]))
    shape_rule("Neg")(lambda node: node.output(node.ints(0)))
    model = parse("""(float[B, T] x) => (float[] y) <int64[2] k = {3, 4}> {
        y, n = local.Frames<hop=160>(x) m = Neg(k) }""")
    shapes = fill_shapes(model).shapes
    assert (shapes["y"], shapes["n"], shapes["m"]) == (("B", "T//160", "frames_1"), (), (3, 4))


def test_an_opset_from_the_future_is_not_guessed_at():
    model = parse("(float[T] x) => (float[] y) { y = Neg(x) }", opset=999)
    assert registry.find_rule("", "Neg", 999) is None
    assert fill_shapes(model).shapes["y"] == ("T",)  # by ONNX's own newest definition


def test_unsorted_nodes_are_inferred_but_get_no_lifetimes():
    model = parse("(float[T] x) => (float[] y) { y = Neg(a) a = Abs(x) }")
    assert fill_shapes(model).shapes["y"] == ("T",)
    session(model)
    with pytest.raises(RemodelerError, match="makes `a` is out of place"):
        fill_shapes(model, release_info=True)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("[n] y = Add(x, z)", "Add node `n`: the sizes 3 and 4 do not broadcast"),
        ("[n] y = MatMul(x, z)", "the inner sizes must be equal, but are 3 and 4"),
        ("[n] y = Concat<axis=2>(x, x)", "axis 2 is out of range for rank 2"),
        ("[n] y = Gemm(x, z)", "input 1 must have rank 2, but has rank 1"),
        ("[n] y = Cast(x)", "the attribute `to` is missing"),
        ("[n] y = Multinomial(z)", "Multinomial node `n`: "),
        (
            "a = Concat<axis=0>(x, x) p = Constant<value_ints=[0, 0, 1, 0]>() b = Pad(a, p) "
            "[n] y = Concat<axis=1>(a, b)",
            "must be equal, but are 2*T and 2*T + 1",
        ),
    ],
)
def test_conflicts_name_the_node_and_change_nothing(nodes, message):
    model = parse(f"(float[T, 3] x, float[4] z) => (float[] y) {{ {nodes} }}")
    before = model.SerializeToString()
    with pytest.raises(ShapeConflictError, match="node `n`") as raised:
        fill_shapes(model)
    assert message in str(raised.value)
    assert model.SerializeToString() == before


def test_a_malformed_node_is_left_unknown_with_a_warning():
    model = parse('(float[T] x) => (float[] y) { [n] y = Einsum<equation="i->j">(x) }')
    filled = fill_shapes(model)
    assert filled.shapes["y"] is None
    assert filled.warnings[0].startswith("Einsum node `n` is left unknown")


def test_expressions_do_not_grow_without_bound():
    steps = "".join(f"a{i} = Add(v{i}, one) v{i + 1} = Mul(a{i}, v{i}) " for i in range(40))
    model = parse(f"""(float[T] x) => (float[] y) <int64[1] one = {{1}}> {{
        v0 = Shape(x) {steps} y = ConstantOfShape(v40) }}""")
    assert fill_shapes(model).shapes["y"] == ("constantofshape_1",)


def test_what_both_branches_force_holds_after_them():
    model = parse("""(float[A, 1, T] x, float[B, 1, T] z, bool c) => (float[] y)
        <float[1, 1, 3] short = {1, 1, 1}, float[1, 1, 5] long = {1, 1, 1, 1, 1}> {
        y = If(c) <
            then_branch = t() => (float[] p) { j = Concat<axis=1>(x, z) p = Conv(z, short) },
            else_branch = e() => (float[] q) { k = Concat<axis=1>(x, z) q = Conv(z, long) }>
    }""")
    inference = infer_shapes(model)
    assert (inference.equalities, inference.ranges["T"]) == ({"B": symbol("A")}, (3, inf))


@pytest.mark.parametrize(("trips", "expected"), [("k", None), ("none", ("T",))])
def test_a_loop_that_may_not_run_rules_out_no_branch(trips, expected):
    source = "s" if expected is None else "x"
    model = parse(f"""(float[T] x, bool c, int64 k) => (float[] y)
        <int64[1] a = {{0}}, int64 none = {{0}}> {{
        s = If(c) <then_branch = t() => (float[] p) {{ p = Unsqueeze(x, a) }},
                   else_branch = e() => (float[] q) {{ q = Neg(x) }}>
        y = Loop({trips}, c, {source}) <body = b(int64 i, bool go, float[] v)
            => (bool more, float[] w) {{ more = Identity(go) w = Concat<axis=1>(v, v) }}>
    }}""")
    shapes = fill_shapes(model).shapes
    assert (shapes["s"], shapes["y"]) == (None, expected)
