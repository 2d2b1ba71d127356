"""Sequences, maps, an output listed twice, and dims that only the file declares."""

import json
import os

import numpy as np
import onnx
import onnxruntime
import pytest

import remodeler as rm
from remodeler.verification.containers import container_fault
from tests.providers.onnx.graphs import declared, saved
from tests.support import cli, registry, shapes

ZIPMAP = """(float[n, 4] x) => (int64[n] label, seq(map(int64, float)) odds) {
    scores = MatMul(x, w)
    label = ArgMax<axis = 1, keepdims = 0>(scores)
    odds = ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1, 2]>(scores)
}"""
WEIGHTS = np.arange(12, dtype="f").reshape(4, 3) % 5


def signature(path):
    return rm.OnnxProvider().discover_signatures(path)[0]


def exported(path, rules="{}", **options):
    output = path.parent / "out"
    return rm.export(path, registry(f"model: {rules}"), to="onnx", output=output, **options)[0]


def test_a_sequence_of_maps_is_dropped_or_renamed(tmp_path):
    path = saved(tmp_path, ZIPMAP, w=WEIGHTS)
    assert str(signature(path).outputs[1]) == "sequence_map_int64_float32"
    assert cli("init", path, "-o", tmp_path / "shapes.yaml").exit_code == 0
    assert cli("check", tmp_path / "shapes.yaml", "--strict").exit_code == 0
    model = onnx.load(exported(path, "{outputs_keep: [label]}").path)
    assert [node.op_type for node in model.graph.node] == ["MatMul", "ArgMax"]
    result = exported(path, "{outputs: {odds: {rename: p}}, inputs: {x: {collapse_dims: [N]}}}")
    (odds,) = onnxruntime.InferenceSession(result.path).run(["p"], {"x": np.ones(4, "f")})
    assert odds == [dict(enumerate(WEIGHTS.sum(0)))]


@pytest.mark.parametrize(
    "graph",
    [
        "(seq(float[?, 3]) x) => (float[?, 3] y) { y = ConcatFromSequence<axis = 0>(x) }",
        "(seq(float[2]) x, float[2] z) => (seq(float[2]) y) { y = SequenceInsert(x, z) }",
        """(map(string, float) x) => (float[1, 2] y) {
            y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x) }""",
    ],
)
def test_a_container_as_an_input(tmp_path, graph):
    result = exported(saved(tmp_path, graph), "{inputs: {x: {rename: items}}}")
    assert onnx.load(result.path).graph.input[0].name == "items"
    assert result.verification.status == "verified"


def test_no_other_key_or_format_takes_a_container(tmp_path):
    path = saved(tmp_path, ZIPMAP, w=WEIGHTS)
    for keys, code in (("dtype: float16", "invalid-cast"), ("collapse_dims: []", "not-a-tensor")):
        (found,) = rm.check(f"model: {{outputs: {{odds: {{{keys}}}}}}}", [signature(path)])
        assert found.code == code
    for target in ("ir", "nnef", "triton", "tensorrt"):
        (found,) = rm.check("model: {symbols: {N: {max: 8}}}", [signature(path)], target=target)
        assert "`odds`" in found.message


def test_an_output_that_is_listed_twice(tmp_path):
    path = saved(
        tmp_path, "(float[n] x) => (float[n] y, float[n] z, float[n] y) { y = Neg(x) z = Abs(x) }"
    )
    assert [info.name for info in onnx.load(exported(path).path).graph.output] == ["y", "z"]


def test_declared_dims_are_kept_as_claims(tmp_path):
    path = saved(tmp_path, "(float[n, 50] x) => (float[n, ?, 4] y) { y = vendor.Boxes(x) }")
    (output,) = signature(path).outputs
    assert (shapes([output]), output.claimed) == ({"y": ["N", None, 4]}, (0, 2))
    result = exported(path, "{inputs: {x: {eval_symbols: {N: 1}}}}", verify=False)
    assert declared(onnx.load(result.path).graph.output[0]) == [1, None, 4]
    assert result.signature.outputs[0].claimed == (0, 2)
    assert "4 (claimed)" in cli("inspect", path).stdout


def test_a_lock_and_a_contract_from_before_claims_still_agree(tmp_path):
    path = saved(tmp_path, "(float[batch, 5] x) => (float[batch, 2] y) { y = vendor.Net(x) }")
    config = tmp_path / "shapes.yaml"
    config.write_text("model: {inputs: {x: {collapse_dims: [BATCH]}}}")
    exported(path, "{inputs: {x: {collapse_dims: [BATCH]}}}", verify=False)
    y = {"name": "y", "dtype": "float32", "shape": [None, None]}
    for name, stage, shape in (
        ("shapes.lock.json", "raw", ["BATCH", 5]),
        ("old.json", "final", [5]),
    ):
        x = {"name": "x", "dtype": "float32", "shape": shape}
        subnet = {"name": "model", "stage": stage, "inputs": [x], "outputs": [y]}
        (tmp_path / name).write_text(json.dumps({"version": 1, "subnets": [subnet]}))
    assert cli("lock", path, "-c", config, "--check").exit_code == 0
    result = cli("diff", tmp_path / "old.json", tmp_path / "out/contract.json", "--format", "json")
    assert json.loads(result.stdout)["changes"] == []


@pytest.mark.parametrize(
    ("output", "nodes", "shape", "warns"),
    [
        ("float[n, 3] y", "y = Neg(x)", ["N", 6], True),
        ("float[1, 6] y", "y = Neg(x)", ["N", 6], True),
        ("float[other, 6] y", "y = Neg(x)", ["N", 6], False),
        ("int64[2, 12] y", "y = NonZero(x)", [2, None], False),  # as one example gave it
        ("float[?, 2] y", "s = Cast<to = 7>(pair) y = Reshape(x, s)", [None, 2], False),
        ("float[?, 3] y", "s = Cast<to = 7>(pair) y = Reshape(x, s)", [None, None], True),
    ],
)
def test_a_declaration_that_is_wrong_is_no_claim(tmp_path, caplog, output, nodes, shape, warns):
    hidden = "pair = MatMul(row, eye)"  # which inference does not compute
    weights = {"row": np.float32([-1, 2]), "eye": np.eye(2, dtype="f")}
    path = saved(tmp_path, f"(float[n, 6] x) => ({output}) {{ {hidden} {nodes} }}", **weights)
    assert shapes(signature(path).outputs) == {"y": shape}
    assert ("is declared as" in caplog.text) == warns


def test_external_data_with_no_length(tmp_path):
    graph = "(float[n, 4] x) => (float[n, 3] y) { h = MatMul(x, w) y = Add(h, b) }"
    model = onnx.load(path := saved(tmp_path, graph, w=WEIGHTS, b=np.float32([1, 2, 3])))
    (tmp_path / "data").write_bytes(
        b"".join(t.raw_data for t in model.graph.initializer) + bytes(9)
    )
    for tensor, offset in zip(model.graph.initializer, (0, WEIGHTS.nbytes), strict=True):
        onnx.external_data_helper.set_external_data(tensor, "data", offset)
        tensor.ClearField("raw_data")
    path.write_bytes(model.SerializeToString())
    copied = onnx.load(exported(path).path).graph.initializer
    assert [onnx.numpy_helper.to_array(t).tolist() for t in copied] == [WEIGHTS.tolist(), [1, 2, 3]]


@pytest.mark.parametrize("opset", [9, 10, 11, 12])
def test_added_nodes_are_valid_in_an_old_opset(tmp_path, opset):
    length = "max(min(t, 9), (t - 70)//3 + 30) + t%s"
    path = saved(
        tmp_path, "(float[t] x, float[s] z, float[m] mask) => (float[m] y) { y = Neg(mask) }", opset
    )
    model = onnx.load(path)
    model.graph.input[2].type.tensor_type.shape.dim[0].dim_param = length
    onnx.save(model, path)
    result = exported(path, "{inputs: {mask: {constant: 1}}}")
    onnx.checker.check_model(result.path, full_check=True)
    for t, s in ((2, 3), (20, 7), (99, 5)):
        feed = {"x": np.ones(t, "f"), "z": np.ones(s, "f")}
        (y,) = onnxruntime.InferenceSession(result.path).run(None, feed)
        assert len(y) == max(min(t, 9), (t - 70) // 3 + 30) + t % s


def test_bfloat16_needs_its_opset(tmp_path):
    path = saved(tmp_path, "(float[t] x) => (float[t] y) { y = Neg(x) }", 12)
    with pytest.raises(rm.RemodelerError, match="opset 12, and bfloat16 needs 13"):
        exported(path, "{inputs: {x: {dtype: bfloat16}}}", verify=False)


FLAG = """(float[1, seq, 4] x, float[1, past, 4] cache, bool[1] cached) => (float[1, ?, 4] y) {
    y = If(cached) <
        then_branch = a() => (float[] joined) { joined = Concat<axis = 1>(cache, x) },
        else_branch = b() => (float[] alone) { alone = Identity(x) }>
}"""
RESHAPE = "(float[n, 6] x, int64[3] to) => (float[?, ?, ?] y) { y = Reshape(x, to) }"


@pytest.mark.parametrize(
    ("graph", "constant", "shape"),
    [
        (FLAG, "cached: {constant: true}", [1, "PAST + SEQ", 4]),
        (FLAG, "cached: {constant: false}", [1, "SEQ", 4]),
        (RESHAPE, "to: {constant: [-1, 2, 3]}", ["N", 2, 3]),
    ],
)
def test_a_constant_reaches_inference(tmp_path, graph, constant, shape):
    path, rules = saved(tmp_path, graph), f"{{inputs: {{{constant}}}}}"
    result = exported(path, rules)
    graph = onnx.load(result.path).graph
    assert shapes(result.signature.outputs)["y"] == shape
    assert declared(graph.output[0]) == [d.lower() if isinstance(d, str) else d for d in shape]
    assert "If" not in {node.op_type for node in graph.node}
    (tmp_path / "shapes.yaml").write_text(f"model: {rules}")
    shown = cli("inspect", path, "-c", tmp_path / "shapes.yaml", "--format", "json").stdout
    assert json.loads(shown)["subnets"][0]["outputs"][0]["shape"] == shape


@pytest.mark.parametrize(
    ("flags", "inputs"), [((), ["x", "w"]), (["--freeze-initializers"], ["x"])]
)
def test_initializers_among_the_inputs(tmp_path, flags, inputs):
    graph = "(float[n, 4] x, float[4, 3] w) => (float[n, 3] y) { y = MatMul(x, w) }"
    assert (
        cli(
            "export", saved(tmp_path, graph, w=WEIGHTS), "--to=onnx", "-o", tmp_path, *flags
        ).exit_code
        == 0
    )
    assert [info.name for info in onnx.load(tmp_path / "model.onnx").graph.input] == inputs


@pytest.mark.parametrize("rest", ["y = Identity(p)", "q = Neg(p) y = Concat<axis = 2>(p, q)"])
def test_a_pool_that_onnxs_own_inference_gets_wrong(tmp_path, rest):
    pool = "p = MaxPool<kernel_shape = [3], strides = [3], pads = [1, 1], ceil_mode = 1>(x)"
    path = saved(tmp_path, f"(float[1, 2, t] x) => (float[1, 2, ?] y) {{ {pool} {rest} }}", 14)
    result = exported(path, "{inputs: {x: {eval_symbols: {T: 5}}}}")
    assert result.signature.outputs[0].shape == (1, 2, 4 if "Concat" in rest else 2)
    assert result.verification.status == "verified"


def test_a_folder_that_the_locale_cannot_spell(tmp_path):
    path = saved(tmp_path, "(float[t] x) => (float[t] y) { y = Neg(x) }")
    result = cli("export", path, "--to", "onnx", "-o", tmp_path / os.fsdecode(b"caf\xe9"))
    assert (result.exit_code, "locale's encoding" in result.stderr) == (2, True)
    assert list(tmp_path.iterdir()) == [path]


def test_containers_that_differ():
    rows = [{0: 0.5, 1: 0.25}]
    assert container_fault([{1: 0.25, 0: 0.5}], rows, None) is None
    for wrong in ([], [{0: 0.5, 2: 0.25}], [{0: 0.5, 1: 0.26}], [np.ones(2)]):
        assert container_fault(wrong, rows, None)


def test_a_dropout_in_training_mode_is_noise(tmp_path):
    text = "(float[n, 9] x) => (float[n, 9] y) { y = Dropout(x, ratio, on) }"
    path = saved(tmp_path, text, ratio=np.float32(0.5), on=True)
    (result,) = rm.export(path, {}, to="onnx", output=tmp_path / "out")
    assert {doubt.code for doubt in result.verification.doubts} == {"noise"}


def test_an_export_starts_below_a_short_table_where_no_round_size_fits(tmp_path):
    text = """(float[1, 1, T] x) => (float[1, 1, T] y) {
        p = MaxPool<kernel_shape = [3], strides = [3]>(x) u = Tile(p, thrice) s = Add(x, u)
        shape = Shape(x) n = Gather(shape, two) at = Range(zero, n, one) rows = Gather(table, at)
        y = Add(s, rows) }"""
    path = saved(tmp_path, text, table=np.ones(40, "f"), thrice=[1, 1, 3], zero=0, one=1, two=2)
    (result,) = rm.export(path, {}, to="onnx", output=tmp_path / "out")
    sizes = result.signature.symbols["T"]
    assert (sizes.least, sizes.greatest, sizes.multiple_of) == (3, 39, 3)
