import shutil

import numpy as np
import onnx
import pytest

import remodeler as rm
from remodeler.schema.signature_file import signatures_text
from tests.providers.onnx.graphs import declared, remodeled, run, saved
from tests.support import cli, plan, signature

ECHO = """(float[B, T, 3] x, int64[B] n, int32 m, int64[B, T] mask, float[3] scales,
           float[B, P, 2] past, bool[B, S] seen)
    => (float[B, T, 3] y, int64[B] n2, int32 m2, int64[B, T] mask2, float[B, P, 2] past2) {
    y = Mul(x, scales) n2 = Neg(n) m2 = Neg(m) mask2 = Neg(mask) past2 = Neg(past)
}"""


@pytest.mark.parametrize("opset", [11, 13, 18])
@pytest.mark.parametrize(
    ("rules", "added", "added_from_15"),
    [
        ("x: {rename: y2}", [], None),
        ("x: {dtype: float16, collapse_dims: [B]}", ["Cast", "Unsqueeze"], None),
        ("scales: {constant: [1, 2, 3]}", [], None),
        ("mask: {constant: 1}", ["Shape", "Gather", "ConstantOfShape"], None),
        ("x: {constant: [1, 2, 3]}", None, None),
        ("m: {bind_scalar_to_dim_size: x.T}", ["Shape", "Gather", "Cast"], None),
        ("n: {bind_scalar_to_dim_size: x.T, collapse_dims: [B]}", ["Shape", "Gather"], ["Shape"]),
        (
            "n: {bind_scalar_to_dim_size: x.T, eval_symbols: {B: 2}}, x: {eval_symbols: {T: 5}}",
            [],
            None,
        ),
        ("n: {bind_scalar_to_dim_size: past.P}", None, None),
        ("past: {constant: 0.5, eval_symbols: {P: 4}}", None, None),
    ],
)
def test_each_key_adds_the_fewest_nodes_in_the_models_own_opset(
    tmp_path, opset, rules, added, added_from_15
):
    result, model = remodeled(
        saved(tmp_path, ECHO, opset), f"model: {{inputs: {{{rules}}}}}", fold=False
    )
    assert model.opset_import[0].version == opset and len(result.verification.sizes) > 3
    if added is not None:
        due = added_from_15 if opset >= 15 and added_from_15 else added
        assert [
            node.op_type for node in model.graph.node if node.op_type not in ("Mul", "Neg")
        ] == due


def test_a_size_is_computed_from_a_sum(tmp_path):
    text = """(float[T] x, float[L] mask, float[P] past) => (float[P] y, float[L] z) {
        y = Neg(past) z = Neg(mask) }"""
    path = saved(tmp_path, text)
    model = onnx.load(path)
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "2*P + T"
    contract = signatures_text([signature("x: [T], mask: [2*P + T], past: [P]")])
    onnx.helper.set_model_props(model, {"remodeler.contract": contract})
    onnx.save(model, path)
    result, _ = remodeled(path, "model: {inputs: {past: {constant: 2}}}")
    assert run(result.path, np.ones(3, "f"), np.ones(11, "f"))[0].tolist() == [-2] * 4


BRANCHES = """(float[batch, T] x, bool c) => (float[batch, T] y, float[batch, T] other) {
    t = Relu(x)
    y = If(c) <
        then_branch = a () => (float[batch, T] p) <float[batch, T] q> { q = Neg(t) p = Add(q, x) },
        else_branch = b () => (float[batch, T] r) { r = Mul(t, shared) }>
    u = Mul(x, big) other = Add(u, shared)
}"""


def test_pins_reach_subgraphs_and_dropped_outputs_take_their_weights(tmp_path):
    path = saved(tmp_path, BRANCHES, shared=np.float32(2), big=np.float32(3), spare=np.float32(4))
    rules = """model:
      inputs: {x: {eval_symbols: {T: 7}, rename: q}}
      renamed_symbols: {N: [BATCH]}
      outputs: {y: {rename: t}}
      outputs_keep: [y]"""
    _, model = remodeled(path, rules, fold=False)
    assert [node.op_type for node in model.graph.node] == ["Relu", "If"]
    assert [tensor.name for tensor in model.graph.initializer] == ["shared", "spare"]
    branch = model.graph.node[1].attribute[0].g
    inner = [*model.graph.value_info, *branch.value_info, *branch.output]
    assert [declared(info) for info in inner] == [["N", 7]] * 3


def test_names_may_be_swapped_and_an_input_may_be_an_output(tmp_path):
    path = saved(
        tmp_path,
        "(float[N] a, float[N] b) => (float[N] a, float[N] y, float[2] w) { y = Sub(a, b) }",
        w=np.ones(2, "f"),
    )
    result, _ = remodeled(
        path, "model: {inputs: {a: {rename: b}, b: {rename: y}}, outputs: {w: {rename: k}}}"
    )
    assert [t.name for t in result.signature.outputs] == ["a", "y_out", "k"]
    assert [y.tolist() for y in run(result.path, np.float32([5]), np.float32([3]))] == [
        [5],
        [2],
        [1, 1],
    ]


def external(folder):
    weights = {
        name: np.random.default_rng(0).random((64, 64), "f") + i for i, name in enumerate("uv")
    }
    path = saved(
        folder,
        "(float[N, 64] x) => (float[N, 64] a, float[N, 64] b) {a = MatMul(x, u) b = MatMul(x, v)}",
        name="model",
        **weights,
    )
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="model.onnx.data")
    return path, weights["v"]


def test_external_weights_go_along_and_the_source_is_untouched(tmp_path):
    path, v = external(tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    remodeled(path, "model: {outputs_keep: [b]}")
    assert {file: file.read_bytes() for file in before} == before
    moved = shutil.move(tmp_path / "out", tmp_path / "elsewhere")
    for file in before:
        file.unlink()
    assert (moved / "model.onnx.data").stat().st_size == v.nbytes
    np.testing.assert_allclose(run(moved / "model.onnx", np.eye(64, dtype="f"))[0], v)


def test_the_source_is_never_the_target(tmp_path):
    path, _ = external(tmp_path)
    with pytest.raises(rm.RemodelerError, match="part of the source model"):
        rm.export(tmp_path, to="onnx", output=tmp_path)
    with pytest.raises(rm.RemodelerError, match="part of the source model"):
        rm.OnnxProvider().apply(path, plan(""))["model"].save(path)


def test_weights_that_are_cut_short_are_named(tmp_path):
    path, _ = external(tmp_path)
    (tmp_path / "model.onnx.data").write_bytes(b"\0" * 20_000)
    with pytest.raises(rm.RemodelerError, match="cut short: it ends before the data of `v`"):
        remodeled(path, verify=False)


def test_a_pin_at_which_the_graph_cannot_run_fails_even_unverified(tmp_path):
    path = saved(
        tmp_path, "(float[N] x) => (float[2, 3] y) { y = Reshape(x, s) }", s=np.int64([2, -1])
    )
    with pytest.raises(rm.VerificationError, match=r"cannot run: .*Reshape"):
        remodeled(path, "model: {inputs: {x: {eval_symbols: {N: 7}}}}", verify=False)


def test_a_given_input_is_used_where_a_made_up_one_is_invalid(tmp_path):
    text = """(float[N] x, int64 rate) => (float[N] y) {
        i = Sub(rate, k) g = Gather(table, i) y = Mul(x, g) }"""
    path = saved(tmp_path, text, k=np.int64(16000), table=np.float32([2]))
    export = "export", path, "--to", "onnx", "-o", tmp_path / "out"
    unaided = cli(*export)
    assert (unaided.exit_code, "the source itself does not run" in unaided.stderr) == (1, True)
    np.save(tmp_path / "rate.npy", 16000)
    assert "verified at N = 1, " in cli(*export, "--input", f"rate={tmp_path}/rate.npy").stdout
    assert "did you mean `rate`" in cli(*export, "--input", f"rat={tmp_path}/rate.npy").stderr
    assert "has rank 0" in cli(*export, "--input", f"x={tmp_path}/rate.npy").stderr


def test_a_random_source_is_compared_as_far_as_it_can_be(tmp_path):
    path = saved(
        tmp_path, "(float[N] x) => (float[N] y, float[N] z) { y = RandomNormalLike(x) z = Neg(x) }"
    )
    model = onnx.load(path)
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("seed", 1.0))
    onnx.save(model, path)
    remodeled(path)  # seeded alike, both draw the same numbers
    result, _ = remodeled(
        saved(tmp_path, "(float[N] x) => (float[N] y) { y = RandomNormalLike(x) }"),
        "model: {inputs: {x: {dtype: float64}}}",
    )
    assert "its random numbers fixed, matched in `y`" in result.verification.notes[0]
