"""An op's lowering is tested at hard values. The oracles here are torch and onnxruntime alone."""

import logging
import random

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
import tract

import remodeler as rm
from remodeler.backends.audit import audit, coverage
from remodeler.backends.audit.torch_calls import cases_in
from remodeler.backends.nnef import emitter
from remodeler.backends.respelling import table
from tests.modules import Lambda, randn
from tests.verification.nets import torchscript_only

AXES = {"x": {0: "BATCH", 1: "T"}}
HARD = torch.tensor([[-1e9, -104, -18, -1, -1e-9, -0.0, 0, 1e-9, 0.1, 1, 18, 100, 101]])
CURVES = {
    "logsigmoid": F.logsigmoid,
    "log of a sigmoid": lambda x: x.clamp(min=-80).sigmoid().log(),
    "logaddexp": lambda x: torch.logaddexp(x, x + 1),
    "expm1": lambda x: x.clamp(max=80).expm1() * 1e9,
    "log1p": lambda x: x.abs().log1p() * 1e9,
    "atan2": lambda x: torch.atan2(x, -torch.ones_like(x)),
    "floor of a quotient": lambda x: x.clamp(min=-200) // 0.1,
    "remainder": lambda x: x.clamp(min=-200) % 0.1,
    "a tiny sum": lambda x: (x.abs() + 1e-9).log(),
    "a product with nearly 1": lambda x: (x.clamp(-200, 200) * 0.999995).floor(),
    "silu": F.silu,
    "gelu": lambda x: F.gelu(x, approximate="tanh"),
}


@pytest.fixture
def nothing_covered(monkeypatch):
    monkeypatch.setattr(audit, "covered_forms", lambda target, route: ())
    monkeypatch.setattr(audit, "_found_right", set())


def subnet(body, example=None, axes=AXES):
    return rm.Subnet(
        Lambda(lambda m, x: body(x)), randn(2, 23) if example is None else example, axes
    )


def run(result, *tensors):
    arrays = [tensor.numpy() for tensor in tensors]
    if result.path.suffix != ".onnx":
        runnable = tract.nnef().load(result.path).into_runnable()
        return [each.to_numpy() for each in runnable.run(arrays)]
    session = onnxruntime.InferenceSession(result.path)
    return session.run(None, {i.name: a for i, a in zip(session.get_inputs(), arrays, strict=True)})


@pytest.mark.parametrize("to", ["onnx", pytest.param("nnef", marks=pytest.mark.routes)])
def test_curves_are_right_at_hard_values(to, tmp_path):
    model = subnet(lambda x: [curve(x) for curve in CURVES.values()])
    (result,) = rm.export(model, to=to, output=tmp_path)
    assert result.verification.status == "verified"
    for (name, curve), got in zip(CURVES.items(), run(result, HARD), strict=True):
        np.testing.assert_allclose(got, curve(HARD), rtol=1e-4, atol=2e-5, err_msg=name)


@pytest.mark.routes
def test_other_ways_to_call_an_op_are_right_too(tmp_path):
    def calls(x):
        counts, points = x.long() * 100_000 + 7, (x[0, :, None] + 1e4).expand(-1, 3)
        return [
            x[0, 0] % 0.1,
            x[0, 0] // 0.1,
            torch.div(counts, x.shape[1], rounding_mode="floor"),
            x.logcumsumexp(axis=1),
            x.repeat(2, 1).chunk(2, axis=0)[0],
            torch.cdist(points, points + 1, compute_mode="donot_use_mm_for_euclid_dist"),
            torch.nn.BCEWithLogitsLoss(reduction="none")(x, x.sigmoid()),
            F.binary_cross_entropy_with_logits(x, torch.ones_like(x), reduce=False),
            torch.where(x > 0, x > 1, x < -1),
            x.half().sum(1).float(),
        ]

    (result,) = rm.export(subnet(calls), to="onnx", output=tmp_path)
    assert result.verification.status == "verified", result.verification.doubts
    x = torch.tensor([[1.0, -200, 200, 0, 3, 4, 5, -2], [-200, -201, 0, 0, 0, 0, 0, 0]])
    for got, due in zip(run(result, x), calls(x), strict=True):
        np.testing.assert_allclose(got, due, rtol=1e-5 * due.is_floating_point(), atol=1e-5)


@pytest.mark.parametrize("route", ["TorchScript", pytest.param("any", marks=pytest.mark.routes)])
def test_a_nearest_resize_picks_torchs_pixels_at_every_size(route, tmp_path, monkeypatch):
    if route == "TorchScript":
        torchscript_only(monkeypatch)

    def resized(x):
        options = {"size": 46}, {"size": 46, "mode": "nearest-exact"}, {"scale_factor": 1.7}
        return [F.interpolate(x[:, None], **each) for each in options]

    (result,) = rm.export(subnet(resized), to="onnx", output=tmp_path)
    for size in range(2, 200):
        x = torch.arange(size).float()[None]
        for got, due in zip(run(result, x), resized(x), strict=True):
            np.testing.assert_array_equal(got, due, err_msg=f"T={size}")


@pytest.mark.routes
def test_a_resize_that_is_right_stays_one_node(tmp_path):
    def doubled(x):
        return F.interpolate(x[:, None], scale_factor=2), F.interpolate(x[:, None], 4 * x.shape[1])

    (result,) = rm.export(subnet(doubled), to="onnx", output=tmp_path)
    assert [node.op_type for node in onnx.load(result.path).graph.node].count("Resize") == 2


@pytest.mark.parametrize("hide", [lambda pad: ~pad, lambda pad: torch.where(pad, -torch.inf, 0.0)])
def test_a_query_that_sees_no_key_gives_zeros(hide, tmp_path, monkeypatch):
    torchscript_only(monkeypatch)

    def attend(x):
        heads = x[:, None]
        return F.scaled_dot_product_attention(heads, heads, heads, hide(heads[..., 0] > 5)[:, None])

    (result,) = rm.export(subnet(attend, randn(2, 5, 4)), to="onnx", output=tmp_path)
    x = randn(2, 3, 4) + torch.tensor([0, 20])[:, None, None]
    assert not attend(x)[1].any()
    np.testing.assert_allclose(run(result, x)[0], attend(x), atol=1e-5)


def test_a_wrong_op_is_refused_by_name_and_line(tmp_path, monkeypatch, nothing_covered):
    torchscript_only(monkeypatch)
    monkeypatch.setattr(table, "_TABLE", [])
    model = subnet(lambda x: F.logsigmoid(x * 1e-3))
    told = r"test_audit.py:\d+: `log_sigmoid` is computed wrongly in ONNX: on large .* gives -inf"
    with pytest.raises(rm.VerificationError, match=told):
        rm.export(model, to="onnx", output=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    (result,) = rm.export(model, to="onnx", output=tmp_path / "out", ignore=["wrong-op"])
    assert result.verification.status == "partial"


def test_a_resize_is_swept_only_where_its_size_varies(tmp_path, monkeypatch, nothing_covered):
    torchscript_only(monkeypatch)
    monkeypatch.setattr(table, "_TABLE", [])
    model = subnet(lambda x: F.interpolate(x[:, None], size=46))
    with pytest.raises(rm.VerificationError, match=r"`interpolate` .* on the shape \[2, 1, 14\]"):
        rm.export(model, to="onnx", output=tmp_path)
    (result,) = rm.export(model, {"model": {"eval_symbols": {"T": 23}}}, to="onnx", output=tmp_path)
    assert result.verification.status == "verified"


class Scaled(torch.autograd.Function):
    generate_vmap_rule = True
    forward = staticmethod(lambda a, b: a * b)
    setup_context = staticmethod(lambda *_: None)


def test_a_function_within_vmap_is_not_cut_out():
    model = subnet(lambda x: torch.vmap(lambda row: Scaled.apply(row, x[0]))(x) + x)
    source = rm.TorchProvider().load(model)["model"]
    assert [case.op for case in cases_in(source, iter([source.examples.arrays]))] == ["add"]


@torch.library.custom_op("audited::soft", mutates_args=())
def soft(x: torch.Tensor) -> torch.Tensor:
    return F.softplus(x)


soft.register_fake(torch.empty_like)


@pytest.mark.parametrize("is_right", [True, False])
def test_a_users_own_op_is_audited(is_right, tmp_path, monkeypatch):
    def lowering(g, x):
        naive = g.op("Log", g.op("Add", g.op("Exp", x), g.op("Constant", value_t=torch.ones(()))))
        return g.op("Softplus", x) if is_right else naive

    torchscript_only(monkeypatch)
    torch.onnx.register_custom_op_symbolic("audited::soft", lowering, 18)
    if is_right:
        (result,) = rm.export(subnet(soft), to="onnx", output=tmp_path)
        assert result.verification.status == "verified"
    else:
        with pytest.raises(rm.VerificationError, match=r"`audited::soft.*` is computed wrongly"):
            rm.export(subnet(soft), to="onnx", output=tmp_path)


def test_an_audit_holds_only_for_its_versions(tmp_path, monkeypatch, caplog):
    def audited():
        caplog.clear()
        coverage.covered_forms.cache_clear()
        monkeypatch.setattr(audit, "_found_right", set())
        with caplog.at_level(logging.INFO):
            rm.export(subnet(lambda x: F.gelu(x).softmax(1)), to="onnx", output=tmp_path)
        coverage.covered_forms.cache_clear()
        return "auditing 2 ops" in caplog.text

    torchscript_only(monkeypatch)
    assert not audited()
    monkeypatch.setattr(coverage, "version", lambda tool: "99.0")
    assert audited()


def test_a_node_of_an_onnx_file_is_held_to_onnxruntime(tmp_path, monkeypatch):
    text = """<ir_version: 8, opset_import: ["": 18]> g (float[N, 5] x) => (float[N, 5] y)
        <float small = {0.001}> { z = Mul(x, small) [curve] y = Softplus(z) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    (result,) = rm.export(tmp_path / "model.onnx", to="nnef", output=tmp_path / "out")
    assert result.verification.status == "verified"
    unary = emitter.Emitter.unary

    def without_abs(build, name, x):
        return (
            build.binary("min", unary(build, name, x), 5)
            if name == "abs"
            else unary(build, name, x)
        )

    monkeypatch.setattr(emitter.Emitter, "unary", without_abs)
    with pytest.raises(rm.VerificationError, match="Softplus node `curve`: `Softplus` is computed"):
        rm.export(tmp_path / "model.onnx", to="nnef", output=tmp_path / "out")


@pytest.mark.routes
def test_the_table_of_the_docs_holds_for_a_seeded_part(tmp_path):
    from corpus.op_cases import cases_of
    from scripts.audit_ops import USUAL, Auditor, read_rows

    rows = read_rows()
    assert len(rows) >= 300
    respelt = [op for op in rows if rows[op]["onnx"] == "respelt"]
    choose = random.Random(24).sample
    for op in {*choose(sorted(rows), 10), *choose(respelt, 5)}:
        cases, auditor = cases_of(op), Auditor(tmp_path)
        with auditor.watching():
            for target in USUAL:
                assert auditor.statuses(target, cases).items() <= rows[op].items(), op
        for (target, route), right in auditor.right.items():
            covered = coverage.covered_forms(target, route) & {case.form for case in cases}
            assert covered <= right or (target == "coreml" and route == "torch.export"), op
