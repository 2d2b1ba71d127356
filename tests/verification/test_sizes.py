import math
import re
from math import sqrt

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import remodeler as rm
from remodeler.contracts.contract import Contract
from tests.verification import nets
from tests.verification.nets import length, subnet


def second_threshold(net, x):
    if length(x) <= 48:
        return net.mix(x)
    return net.mix(x) if length(x) <= 700 else -net.mix(x)


def in_chunks(net, x):
    return torch.cat([x[:, i : i + 1000].softmax(1) for i in range(0, length(x), 1000)], 1)


def test_a_second_threshold_is_refused_with_its_line_and_the_edit_that_passes(export):
    line = second_threshold.__code__.co_firstlineno + 3
    told = rf"at BATCH=2, T=701, .* test_sizes.py:{line} .* `symbols: {{T: {{max: 700}}}}`"
    with pytest.raises(rm.VerificationError, match=told):
        export(second_threshold)
    assert export(second_threshold, "symbols: {T: {max: 700}}").verification.status == "verified"


@pytest.mark.parametrize(
    ("body", "sizes"),
    [
        (lambda net, x: x - (x.mean(0) if len(x) >= 12 else 0), "BATCH=12, T=24"),
        (lambda net, x: -x if len(x) == 1 and length(x) > 500 else x, "BATCH=1, T=501"),
        (lambda net, x: x.clamp(-3, 3) if length(x) > 100 else x, "1000 times as large.*T=101"),
        (lambda net, x: -x if isinstance(length(x), int) and length(x) == 777 else x, "T=777"),
        (lambda net, x: -x if length(x) % 97 == 5 else x, "T=(5|102),"),
        (lambda net, x: -x if length(x) in {777, 1001} else x, "T=777"),
        (lambda net, x: x * {"t777": 2}.get(f"t{length(x)}", 1), "T=777"),
        (lambda net, x: -x if str(length(x)) == "1001" else x, "T=1001"),
        (lambda net, x: x if math.sqrt(length(x)) < 90 else -x, "T=8100"),
        (lambda net, x: x if length(x) / len(x) < 900.5 else -x, "T=1801"),
        (lambda net, x: x if torch.jit.is_tracing() or length(x) < 2000 else -x, "T=2000"),
        (lambda net, x: (x[:, :48000] if length(x) > 48000 else x).mean(1), "T=(48001|96003)"),
        (lambda net, x: x * (1 if torch.arange(length(x)).max() < 900 else 2), r"T=\d{4}"),
    ],
)
def test_a_branch_on_sizes_is_found_however_it_is_written(export, body, sizes):
    with pytest.raises(rm.VerificationError, match=sizes):
        export(body)


def adds_a_size(net, x):
    return x + torch.tensor([length(x) // 5000])


def test_a_size_that_torchscript_freezes_in_a_tensor_is_found(tmp_path, monkeypatch):
    nets.torchscript_only(monkeypatch)
    with pytest.raises(rm.VerificationError, match=r"T=5[01]"):
        nets.export(tmp_path, adds_a_size)


@pytest.mark.routes
def test_torch_export_keeps_a_size_in_a_tensor_dynamic(tmp_path):
    session = onnxruntime.InferenceSession(nets.export(tmp_path, adds_a_size).path)
    for size, added in [(4999, 0), (5000, 1), (15001, 3)]:
        (y,) = session.run(None, {"x": np.zeros((1, size, 6), np.float32)})
        assert np.unique(y).tolist() == [added]


@pytest.mark.parametrize(
    "body",
    [
        lambda net, x: net.heads[f"t{length(x)}"](x) if f"t{length(x)}" in net.heads else x,
        lambda net, x: getattr(net, f"head_{length(x)}", torch.clone)(x),
    ],
)
def test_a_layer_that_is_picked_by_a_size_in_its_name_is_found(export, body):
    with pytest.raises(rm.VerificationError, match="T=777"):
        export(subnet(body, heads=nn.ModuleDict({"t777": nn.Tanh()}), head_777=nn.Tanh()))


@pytest.mark.parametrize(
    ("body", "edit"),
    [
        (
            lambda net, x: x / torch.tensor([2.0 for _ in x])[:, None, None],
            "eval_symbols: {BATCH: 2}",
        ),
        (lambda net, x: x if 9 < length(x) < 99 else -x, "symbols: {T: {min: 10, max: 98}}"),
        (lambda net, x: -x if length(x) % 4 else x, "symbols: {T: {min: 4, multiple_of: 4}}"),
    ],
)
def test_the_edit_that_is_offered_passes(export, body, edit):
    with pytest.raises(rm.VerificationError, match=re.escape(f"`{edit}`")):
        export(body, budget=6)
    assert export(body, edit).verification.status == "verified"


def test_a_size_in_a_message_is_no_doubt(export):
    def body(net, x):
        torch._assert(x.ndim == 3, f"expected 3 axes, not {x.shape}")
        return x

    assert export(body).verification.status == "verified"


def test_a_loop_over_chunks_is_right_only_for_one_count(export):
    with pytest.raises(rm.VerificationError, match=r"T=1001.*max: 1000"):
        export(in_chunks, "symbols: {T: {max: 3000}}")
    assert export(in_chunks, "symbols: {T: {max: 1000}}").verification.status == "verified"


def scaled(net, x):
    assert isinstance(x.ndim, int)
    return x.sum(1) / int(length(x)) * sqrt(len(x)) * math.log(length(x) + 1) / float(length(x))


@pytest.mark.parametrize("is_torchscript", [False, True])
def test_sizes_are_followed_through_int_len_and_math(tmp_path, monkeypatch, is_torchscript):
    if is_torchscript:
        nets.torchscript_only(monkeypatch)
    result = nets.export(tmp_path, scaled, strict=True)
    x = torch.rand(7, 1234, 6)
    (y,) = onnxruntime.InferenceSession(result.path).run(None, {"x": x.numpy()})
    np.testing.assert_allclose(y, scaled(None, x), rtol=1e-4)
    assert "int" not in globals() and sqrt is math.sqrt


def test_a_negative_size_is_divided_as_in_python(tmp_path):
    result = nets.export(tmp_path, lambda net, x: x + (300 - length(x)) // 7)
    (y,) = onnxruntime.InferenceSession(result.path).run(None, {"x": np.zeros((1, 401, 6), "f")})
    assert (y == -15).all()


def test_paths_that_differ_by_a_buffer_are_two_paths(export):
    model = subnet(
        lambda net, x: x + (net.tail if length(x) < 10**9 else net.far), far=torch.ones(6)
    )
    assert export(model).signature.symbols["T"].max == 10**9 - 1


def attends_unless_long(net, x):
    return x.cumsum(1) if length(x) > 20000 else (x @ x.transpose(1, 2)).softmax(-1) @ x


def test_a_path_too_large_to_run_narrows_the_contract(export):
    result = export(attends_unless_long, budget=6)
    assert (result.verification.status, result.signature.symbols["T"].max) == ("verified", 20000)
    assert "takes another path at BATCH=2, T=20001" in result.warnings[0]


def test_a_path_that_no_max_rules_out_becomes_an_assertion(export):
    result = export(lambda net, x: -x if len(x) * length(x) > 10**9 else x, budget=6)
    contract = Contract(result.signature)
    assert contract.objection({"BATCH": 10**4, "T": 10**5}) is None
    assert contract.objection({"BATCH": 10**4, "T": 10**5 + 1})


def test_a_read_on_a_path_too_large_to_run_narrows_the_contract(export):
    result = export(lambda net, x: -x if length(x) > 10**8 and x.max() > 5 else x, budget=6)
    assert result.signature.symbols["T"].max == 10**8


def packed(net, x):
    lengths = torch.ones_like(x[..., 0], dtype=torch.long).sum(1)
    sequence = nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True)
    return nn.utils.rnn.pad_packed_sequence(net.gru(sequence)[0], batch_first=True)[0]


@pytest.mark.parametrize("body", [lambda net, x: net.gru(x)[0] / int(length(x)), packed])
def test_a_recurrent_layer_is_no_doubt(export, body):
    model = subnet(body, gru=nn.GRU(6, 6, batch_first=True))
    assert export(model).verification.status == "verified"


def test_a_long_signal_is_run_and_a_dear_one_as_far_as_the_budget_goes(export):
    rules = "symbols: {T: {max: 160000}}"
    assert {"BATCH": 1, "T": 160000} in export(lambda net, x: x * 2, rules).verification.sizes
    found = export(lambda net, x: (x @ x.transpose(1, 2)).mean(1), rules, memory=64).verification
    longest = max(sizes["T"] for sizes in found.sizes)
    assert found.status == "verified" and 1500 < longest < 2100
    assert found.notes == (f"T=160000 is too large to run within `--budget`, so T={longest} was",)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (lambda net, x: x if np.log(length(x)) < 40 else -x, "untraced"),
        (lambda net, x: x if np.zeros(x.shape).size else -x, "uncovered-sizes"),
    ],
)
def test_what_cannot_be_shown_is_a_doubt_with_its_line(export, body, code):
    doubts = export(body, budget=6).verification.doubts
    assert [doubt.code for doubt in doubts] == [code]
    assert doubts[0].where in {f"test_sizes.py:{line}" for *_, line in body.__code__.co_lines()}
    assert export(body, "symbols: {T: {values: [3, 9]}, BATCH: {max: 2}}").verification.doubts == ()


def test_an_allocation_that_cannot_fit_names_the_symbol(export):
    with pytest.raises(rm.RemodelerError, match=r"at T=3000000 needs about [\d,]+ GiB"):
        export(lambda net, x: x @ x.transpose(1, 2), "inputs: {x: {eval_symbols: {T: 3000000}}}")
