"""`--precision`: the file is small, and meets its bars on inputs that the export never saw."""

import json

import numpy as np
import onnx
import pytest

import remodeler as rm
from tests.precision import graphs
from tests.precision.graphs import least_cosine, matrix, normal, ops, rows, run, samples
from tests.support import cli

slow = pytest.mark.routes


def export(model, rules=None, **options):
    config = {"model": rules or {}}
    return rm.export(model, config, to="onnx", output=model.parent / "out", **options)[0]


def accept(**bars):
    return {"outputs": {"y": {"accept": bars}}}


@pytest.mark.parametrize(
    ("precision", "quantization", "op", "size", "cosine"),
    [
        ("float16", None, "Cast", 0.55, 0.9999),
        ("int8", None, "MatMulInteger", 0.35, 0.999),
        ("int8", "static", "QuantizeLinear", 0.4, 0.99),
        ("int8", "weights", "MatMulNBits", 0.35, 0.999),
        ("int4", None, "MatMulNBits", 0.22, 0.95),
    ],
)
def test_each_method(precision, quantization, op, size, cosine, tmp_path):
    model, data = graphs.mlp(tmp_path), samples(tmp_path, rows(16))
    result = export(model, data=data, precision=precision, quantization=quantization)
    found = result.verification.measurement
    assert (result.verification.status, found.samples, found.tuning_samples) == ("measured", 8, 8)
    assert op in ops(result.path)
    assert found.size == result.path.stat().st_size < size * model.stat().st_size
    onnx.checker.check_model(result.path, full_check=True)
    (fresh,) = rows(1, first=99)
    (got,), (due,) = run(result.path, fresh), run(model, fresh)
    assert got.dtype == np.float32
    assert cosine < least_cosine(got, due) < 1 + 1e-6
    assert np.abs(got - due).max() > 1e-5
    stated = found.measures[0]
    worst = dict(np.load(tmp_path / "samples" / stated.worst_sample))
    (got,), (due,) = run(result.path, worst), run(model, worst)
    assert stated.value == pytest.approx(least_cosine(got, due), abs=1e-6)


def test_the_costly_layer_is_kept_wider_and_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = graphs.mlp(tmp_path, has_outlier=True)
    samples(tmp_path, rows(16))
    rules = "model: {data: samples/*.npz, outputs: {y: {accept: {cosine: 0.995}}}}"
    (tmp_path / "shapes.yaml").write_text(rules)
    result = cli("export", model, "--to", "onnx", "-o", "out", "--precision", "int8", "--samples")
    assert result.exit_code == 0
    assert "measured in int8 (dynamic) on 8 samples that did not tune it" in result.stdout
    assert "kept in float32 to meet the bars: second\n" in result.stdout
    assert ops("out/model.onnx").count("MatMulInteger") == 2
    (fresh,) = rows(1, first=99)
    assert least_cosine(run("out/model.onnx", fresh)[0], run(model, fresh)[0]) > 0.995
    text = (tmp_path / "out/verification.json").read_text()
    (record,) = json.loads(text)["artifacts"]
    assert (record["status"], record["measurement"]["wider"]) == ("measured", {"second": "float32"})
    assert str(tmp_path) not in text
    assert "accept" not in (tmp_path / "out/contract.json").read_text()
    sample = np.load("samples/0.npz")["x"].tobytes()
    assert not any(sample in path.read_bytes() for path in (tmp_path / "out").iterdir())
    audit = cli("verify", "out", "--strict")
    assert (audit.exit_code, "model.onnx: measured in int8" in audit.stdout) == (0, True)


def test_int4_is_widened_to_int8_first(tmp_path):
    data = samples(tmp_path, rows(8))
    result = export(graphs.mlp(tmp_path), accept(cosine=0.9995), data=data, precision="int4")
    assert set(result.verification.measurement.wider.values()) == {"int8"}


def test_where_no_mix_will_do_the_best_is_told(tmp_path):
    model, data = graphs.mlp(tmp_path), samples(tmp_path, rows(8))
    with pytest.raises(rm.VerificationError, match=r"no mix of its 3 layers(.|\n)*max_error 0\.0"):
        export(model, accept(max_error=1e-6), data=data, precision="int8")
    assert not (tmp_path / "out").exists()


def test_the_judging_samples_do_not_calibrate(tmp_path):
    """Of 8 files, the one that is far out of range lands in each half in turn."""
    model, outcomes = graphs.mlp(tmp_path), set()
    for seed in range(5, 20):
        data = samples(tmp_path, [*rows(7), {"x": 30 * normal(4, 64, seed=50 + seed)}])
        rules = accept(max_error=1e3)
        result = export(model, rules, data=data, precision="int8", quantization="static")
        graph = onnx.load(result.path).graph
        scale = next(node.input[1] for node in graph.node if node.input[0] == "x")
        step = next(onnx.numpy_helper.to_array(t) for t in graph.initializer if t.name == scale)
        has_judged = result.verification.measurement.measures[0].worst_sample == "7.npz"
        assert (step > 0.1) != has_judged
        if len(outcomes := outcomes | {has_judged}) == 2:
            break
    assert outcomes == {True, False}


def test_a_cnn_is_static_and_takes_pictures(tmp_path):
    from PIL import Image

    pictures = np.random.default_rng(0).integers(0, 256, (9, 12, 12, 3), np.uint8)
    for number, pixels in enumerate(pictures[1:]):
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
    image = {"layout": "nchw -> nhwc", "dtype": "uint8", "normalize": {"divide_by": 255}}
    model, rules = graphs.cnn(tmp_path), {"inputs": {"image": image | {"color": "rgb -> bgr"}}}
    result = export(model, rules, data=tmp_path / "*.png", precision="int8")
    found = result.verification.measurement
    assert (found.quantization, found.wider) == ("static", {})
    pixels = pictures[1 + int(found.measures[1].worst_sample[0])][None]
    (got,) = run(result.path, {"image": pixels[..., ::-1].copy()})
    (due,) = run(model, {"image": pixels.transpose(0, 3, 1, 2) / np.float32(255)})
    assert found.measures[1].value == pytest.approx(np.abs(got - due).max(), abs=1e-5)


def test_float16_leaves_sizes_positions_masks_and_large_values(tmp_path):
    text = """(float[T, 64] x, int64[T] positions, bool[T, 1] mask) => (float[T, 64] y, float[1] n)
    <float least = {-1e9}, float large = {1e3}, int64[1] one = {1}> {
        shape = Shape<end = 1>(x)  size = Cast<to = 1>(shape)  n = Add(size, size)
        p = Cast<to = 1>(positions)  column = Unsqueeze(p, one)  wave = Sin(column)
        a = MatMul(x, w1)  b = Mul(a, wave)  c = Where(mask, b, least)  d = Softmax(c)
        e = MatMul(d, w2)  f = Mul(e, large)  squares = Mul(f, f)  g = Sqrt(squares)
        y = MatMul(g, w3) }"""
    model = graphs.save(tmp_path / "m.onnx", text, w1=matrix(1), w2=9 * matrix(2), w3=matrix(3))
    result = export(model, precision="float16", fold=False)
    assert result.verification.status == "measured"
    assert result.verification.measurement.made_up
    assert result.path.stat().st_size < 0.55 * model.stat().st_size
    feeds = {"x": normal(2051, 64), "positions": np.arange(2051) + 70001}
    feeds["mask"] = np.ones((2051, 1), bool)
    # Unlike onnxruntime's CPU, this computes each node in its own type.
    from onnx.reference import ReferenceEvaluator

    y, n = ReferenceEvaluator(str(result.path)).run(None, feeds)
    assert n == 4102
    assert least_cosine(y, run(model, feeds)[0]) > 0.999


def test_states_are_fed_back_along_the_data(tmp_path):
    model, x = graphs.recurrent(tmp_path), normal(1, 64)
    data = samples(tmp_path, [{"x": x + np.float32(step / 99)} for step in range(20)])
    result = export(model, {"states": {"h": "hn"}}, data=data, precision="int8")
    found = result.verification.measurement
    assert (found.longest_run, found.samples) == (20, 10)
    ours = theirs = np.zeros((1, 64), np.float32)
    for step in range(20):
        given = dict(np.load(tmp_path / f"samples/{step}.npz"))
        ours, theirs = (
            run(result.path, given | {"h": ours})[1],
            run(model, given | {"h": theirs})[1],
        )
    (stated,) = (each for each in found.measures if each.output == "hn")
    assert stated.value == pytest.approx(np.abs(ours - theirs).max(), abs=1e-4)


def test_lone_calls_are_repeated_on_their_own_states(tmp_path):
    calls = [{"x": normal(1, 64, seed=n), "h": normal(1, 64, seed=50 + n)} for n in range(4)]
    rules, data = {"states": {"h": "hn"}}, samples(tmp_path, calls)
    result = export(graphs.recurrent(tmp_path), rules, data=data, precision="int8")
    assert result.verification.measurement.longest_run == 4
    assert "only 2 samples judged it" in result.warnings[0]


def test_top1_after_a_top_k_is_of_the_first_index(tmp_path):
    model, data = graphs.mlp(tmp_path), samples(tmp_path, rows(16))
    rules = {"outputs": {"y": {"postprocess": {"top_k": 3}, "accept": {"top1": 0.1}}}}
    result = export(model, rules, data=data, precision="int4")
    (stated,) = result.verification.measurement.measures
    worst = dict(np.load(tmp_path / "samples" / stated.worst_sample))
    assert (run(result.path, worst)[1][:, 0] != run(model, worst)[0].argmax(1)).any()
    assert (stated.rows, 0.5 < stated.value < 1) == (32, True)


@slow
@pytest.mark.parametrize(("min_score", "status"), [(0.5, "measured"), (1e9, "partial")])
def test_detections_are_matched(min_score, status, tmp_path):
    text = (
        """(float[1, 20, 64] x) => (float[1, 20, 8] y) { a = MatMul(x, w) y = Add(a, anchors) }"""
    )
    anchors = np.float32([[50 * n, 40, 30, 30, 0, 0, 0, 0] for n in range(20)])
    model = graphs.save(tmp_path / "m.onnx", text, w=matrix(1, 64, 8), anchors=anchors)
    boxes, scores = (
        {"output": "y", "take": "0:4", "format": "cxcywh"},
        {"output": "y", "take": "4:"},
    )
    rules = {"detections": {"boxes": boxes, "scores": scores, "min_score": min_score, "limit": 20}}
    rules["outputs"] = {"boxes": {"rename": "found", "accept": {"matched": 0.9}}}
    data = samples(tmp_path, [{"x": normal(1, 20, 64, seed=seed)} for seed in range(16)])
    verification = export(model, rules, data=data, precision="int8").verification
    (stated,) = verification.measurement.measures
    assert (verification.status, stated.output, stated.measure) == (status, "found", "matched")
    assert (stated.rows > 100) == (status == "measured")


def test_variants_share_their_narrow_weights_and_their_data(tmp_path):
    model = graphs.mlp(tmp_path)
    data = samples(tmp_path, [*rows(4), *({"x": call["x"][:1]} for call in rows(4))])
    variants = {name: {"eval_symbols": {"B": n}} for name, n in (("one", 1), ("four", 4))}
    out = tmp_path / "out"
    results = rm.export(
        model, {"model": {"variants": variants}}, to="onnx", output=out, data=data, precision="int8"
    )
    assert [result.verification.data_samples for result in results] == [4, 4]
    assert (out / "model.data").stat().st_size < 0.3 * model.stat().st_size
    (fresh,) = rows(1, first=99)
    assert least_cosine(run(out / "model.four.onnx", fresh)[0], run(model, fresh)[0]) > 0.999


def test_static_int8_raises_an_old_opset_unless_one_is_asked_for(tmp_path):
    model, data = graphs.mlp(tmp_path), samples(tmp_path, rows(4))
    with pytest.raises(rm.RemodelerError, match="needs opset 13, and `--opset` is 11"):
        export(model, data=data, precision="int8", quantization="static", opset=11)
    old = export(model, opset=11).path.rename(tmp_path / "old.onnx")
    result = export(old, data=data, precision="int8", quantization="static")
    assert onnx.load(result.path).opset_import[0].version == 13


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"precision": "int8"}, r"has no `data`\n.*np.savez\(.*, x=\.\.\.\)"),
        ({"precision": "int4", "data": 3}, "3 different samples, too few for int4"),
        ({"precision": "int4", "quantization": "static"}, "is for the precision int8"),
        ({"precision": "float16", "verify": False}, "verification is turned off"),
    ],
)
def test_what_cannot_be_measured_is_refused(options, told, tmp_path):
    if "data" in options:
        options = options | {"data": samples(tmp_path, [*rows(3), *rows(3)])}
    with pytest.raises(rm.RemodelerError, match=told):
        export(graphs.mlp(tmp_path), **options)


@slow
@pytest.mark.parametrize("precision", ["float16", "int8", "int4"])
def test_a_torch_model_with_a_tied_table(precision, tmp_path):
    import torch

    from tests.modules import Lambda

    torch.manual_seed(0)
    table, mix = torch.nn.Embedding(300, 64), torch.nn.Linear(64, 64)
    module = Lambda(lambda m, x: m.mix(m.table(x)).tanh() @ m.table.weight.T, table=table, mix=mix)
    ids = torch.randint(300, (17, 1, 9))
    subnet = rm.Subnet(module, ids[0], {"x": {1: "T"}})
    data = samples(tmp_path, [{"x": each.numpy()} for each in ids[1:]])
    (result,) = rm.export(
        subnet, to="onnx", output=tmp_path / "out", data=data, precision=precision
    )
    found = result.verification.measurement
    assert found.size < 0.6 * found.float32_size
    (got,) = run(result.path, {"x": ids[0].numpy()})
    assert least_cosine(got, module(ids[0]).detach().numpy()) > 0.97


@pytest.mark.parametrize("groups", [1, 2])
def test_rounded_weights_do_not_shift_a_convolution(groups, tmp_path):
    text = f"(float[1, 32, 9] x) => (float[1, 8, 7] y) {{ y = Conv<group = {groups}>(x, w, b) }}"
    model = graphs.save(tmp_path / "m.onnx", text, w=normal(8, 32 // groups, 3), b=normal(8))
    *calls, fresh = ({"x": normal(1, 32, 9, seed=n) + 9 * normal(32, 1)} for n in range(17))
    data = samples(tmp_path, calls)
    result = export(model, accept(max_error=99), data=data, precision="int8")
    errors = run(result.path, fresh)[0] - run(model, fresh)[0]
    assert errors.mean(-1).std() < errors.std(-1).mean()


def test_the_background_of_a_mask_does_not_decide_the_default_cosine(tmp_path):
    text = """(float[4, 64] x) => (float[4, 64] y) { a = MatMul(x, w) b = Add(a, c) y = Relu(b) }"""
    edges = np.float32([[0], [0], [-2.5], [-2.5]])
    model = graphs.save(tmp_path / "m.onnx", text, w=matrix(1), c=edges)
    data = samples(tmp_path, rows(64))
    with pytest.raises(rm.VerificationError, match="cosine"):
        export(model, accept(cosine=0.99), data=data, precision="int8")
    assert export(model, data=data, precision="int8").verification.status == "measured"


def test_an_output_that_noise_leaves_near_0_asks_for_data(tmp_path):
    text = """(float[4, 64] x) => (float[4, 64] y) <float least = {-17}> {
        a = MatMul(x, w) b = Tanh(a) c = MatMul(b, w) d = Add(c, least) y = Sigmoid(d) }"""
    model = graphs.save(tmp_path / "m.onnx", text, w=matrix(1))
    verification = export(model, precision="float16").verification
    assert verification.status == "partial"
    assert "`y` stayed near 0 on made-up inputs" in verification.doubts[-1].message
