from math import prod

import pytest
from hypothesis import given

from corpus.oracle import parse, random_feeds, runner
from remodeler.onnxgraph.shapes.fill import fill_shapes
from remodeler.onnxgraph.shapes.lifetimes import last_uses
from tests.onnxgraph.shapes.random_graphs import graphs


def note(owner, key):
    return next((e.value for e in owner.metadata_props if e.key == f"onnx_light.{key}"), "")


def notes(model, key):
    return [note(node, key) for node in model.graph.node]


def replay(graph, outer, truth):
    """Free and overwrite buffers as the hints say. Returns the names that are left."""
    live = {info.name for info in (*graph.input, *graph.initializer)}
    for node in graph.node:
        assert set(node.input) <= {"", *live, *outer}, f"{node.output} reads a lost value"
        for hint in filter(None, note(node, "inplace_reuse").split(";")):
            output, index, kind = hint.split(":")
            source, target = node.input[int(index)], node.output[int(output)]
            assert list(node.input).count(source) == 1
            assert source not in {info.name for info in (*graph.input, *graph.initializer)}
            live.remove(source)
            if source in truth:
                had, needed = truth[source].nbytes, truth[target].nbytes
                assert had == needed if kind == "equal" else had >= needed
        for attribute in node.attribute:
            if attribute.HasField("g"):
                replay(attribute.g, live | outer, {})
        live |= set(node.output)
        ended = {*note(node, "release_after").split(";"), *note(node, "not_used_after").split(";")}
        assert ended.isdisjoint(outer)
        live -= ended
    assert {info.name for info in graph.output} <= live | outer
    return live


@given(graphs())
def test_following_the_hints_loses_no_live_value_and_leaks_none(graph):
    model, witness = graph
    filled = fill_shapes(model, inplace_info=True, release_info=True)
    truth = runner(model)(random_feeds(filled.inference, witness))
    left = replay(model.graph, set(), truth) - {info.name for info in model.graph.output}
    assert left.isdisjoint(name for node in model.graph.node for name in node.input)


def test_last_uses():
    steps = [(["x"], ["a", "unread"]), (["a", "x"], ["b"]), (["a", "b"], ["y"])]
    assert last_uses(steps, kept={"y"}) == [["unread"], ["x"], ["a", "b"]]


def test_release_and_inplace_hints():
    model = parse("""(float[T] x, bool c) => (float[] y) <float[1] w = {1}> {
        a = Add(x, w)
        wide = Cast<to=11>(a)
        narrow = Cast<to=1>(wide)
        square = Mul(narrow, narrow)
        b = Add(square, a)
        y = If(c) <then_branch = t() => (float[] p) { p = Neg(b) },
                   else_branch = e() => (float[] q) { q = Neg(x) }>
    }""")
    fill_shapes(model, inplace_info=True, release_info=True)
    assert notes(model, "inplace_reuse") == ["", "", "0:0:greater", "", "0:0:equal", ""]
    assert notes(model, "release_after") == ["", "", "wide", "narrow", "a;square", "b"]
    assert notes(model, "not_used_after") == ["w", "", "", "", "", "x;c"]


def test_a_value_of_unknown_size_is_never_reused():
    model = parse("""(float[T] x, string[T] s) => (float[] y) {
        a = local.Mystery(x) b = Shape(x) c = Reshape(a, b) y = Neg(c)
        t = Identity(s) u = Identity(t) }""")
    fill_shapes(model, inplace_info=True)
    assert set(notes(model, "inplace_reuse")) == {""}


def test_tags():
    model = parse("""(float[B, T] x) => (float[] y)
        <int64 first = {0}, int64[1] axes = {0}, int64[1] both = {-1}, float[1] w = {1}> {
        shape = Shape(x)
        batch = Gather(shape, first)
        listed = Unsqueeze(batch, axes)
        target = Concat<axis=0>(listed, both)
        flat = Reshape(x, target)
        sum = ReduceSum(flat, both)
        y = Mul(sum, w)
    }""")
    fill_shapes(model, shape_tag=True)
    graph = model.graph
    tags = {v.name: note(v, "value_tag") for v in (*graph.input, *graph.initializer, *graph.output)}
    assert tags == {"axes": "axes", "both": "ambiguous"} | dict.fromkeys(
        ["x", "first", "w", "y"], "weight"
    )
    assert notes(model, "node_tag") == ["shape"] * 4 + ["weight"] * 3
    assert [note(info, "value_tag") for info in graph.value_info] == ["shape"] * 4 + ["weight"] * 2


@pytest.mark.parametrize("query", ["2, 4, T, 8", "2, T, 32"])
def test_attention_notes_its_scratch_memory_once_its_sizes_are_fixed(query):
    heads = "<q_num_heads=4, kv_num_heads=4>" if query.count(",") == 2 else ""
    text = f"""(float[{query}] q, float[2, 4, 3, 8] past) => (float[] y) {{
        y, k, v = Attention{heads}(q, q, q, , past, past) }}"""
    dynamic, fixed = parse(text, opset=23), parse(text, opset=23)
    assert fill_shapes(dynamic, peak_memory=True).peak_bytes == [None]
    fill_shapes(fixed, peak_memory=True, tokens={"T": (5, 9)})
    assert notes(dynamic, "peak_memory") == [""]
    assert notes(fixed, "peak_memory") == [str(prod([4, 2, 4, 5, 3 + 5]))]


def test_the_peak_counts_what_is_live_at_each_end_of_the_range():
    model = parse("""(float[T] x) => (float[] y) <int64[1] three = {3}> {
        a = Tile(x, three)
        b = Neg(a)
        y = ReduceSum(b)
    }""")
    filled = fill_shapes(model, peak_memory=True, tokens={"T": (2, 100)})
    assert filled.peak_bytes == [4 * 6 * 2, 4 * 6 * 100]
