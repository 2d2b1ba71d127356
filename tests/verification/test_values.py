import json

import numpy as np
import pytest
import torch
from torch import nn

import remodeler as rm
from tests.modules import Lambda, randn
from tests.support import cli
from tests.verification import nets
from tests.verification.nets import subnet


@pytest.mark.parametrize(
    ("body", "inputs"),
    [
        (lambda net, x: x / x.abs().max() if x.abs().max() > 1 else x, "10 times as large"),
        (lambda net, x: x.clamp(max=100) if x.max() > 100 else x, "1000 times as large"),
        (lambda net, x: x * (2 if x.max().item() > 50 else 1), "1000 times as large"),
        (lambda net, x: -x if 3 < x.max().item() < 4 else x, "all 3.5"),
        (lambda net, x: x - (x - 1).relu() if (x - 1).relu().any() else x, "10 times as large"),
        (lambda net, x: x / (1 / int((x > 5).sum())) if (x > 5).any() else x, "times as large"),
        (lambda net, x: x + 1 if (x == 0).all() else x, "all 0"),
        (lambda net, x: x.nan_to_num() if x.isnan().any() else x, "partly nan"),
        (lambda net, x: x if (x > 5).nonzero().shape[0] == 0 else -x, "times as large"),
    ],
)
def test_inputs_are_found_that_take_the_other_way(export, body, inputs):
    with pytest.raises(rm.VerificationError, match=f"with `x` .*{inputs}, at BATCH=2, T=24"):
        export(body)


def test_a_special_id_is_taken_from_the_model(export):
    def body(net, x):
        y = net.table(x)
        return y.masked_fill((x == 101)[..., None], 0) if (x == 101).any() else y

    ids = torch.arange(3, 51).reshape(2, 24)
    with pytest.raises(rm.VerificationError, match=r"with `x` all 101, .* test_values.py:\d+"):
        export(subnet(body, ids, table=nn.Embedding(200, 2)))


def test_two_ways_that_both_ran_are_also_compared_on_loud_inputs(export):
    with pytest.raises(rm.VerificationError, match="1000 times as large"):
        export(lambda net, x: x.clamp(-9, 9) if x[0, 0, 0] > 0 else x)


def test_a_length_that_stays_within_ops_is_no_doubt(export):
    def body(x, lengths):
        longest = lengths.max()
        return x[:, :longest] * (torch.arange(longest) < lengths[:, None])

    example, axes = (
        (randn(2, 9), torch.tensor([9, 5])),
        {"x": {0: "B", 1: "T"}, "lengths": {0: "B"}},
    )
    assert export(rm.Subnet(Lambda(body), example, axes)).verification.status == "verified"


def test_torchs_transformer_takes_a_causal_mask(tmp_path):
    def body(net, x):
        return net.encoder(x, nn.Transformer.generate_square_subsequent_mask(x.shape[1]))

    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(6, 2, 6, batch_first=True), 1)
    assert nets.export(tmp_path, subnet(body, encoder=encoder)).verification.status == "verified"


def only_raises(net, x):
    if x.isnan().any():
        raise ValueError("the input holds NaN")
    assert x.abs().max() < 1e5
    return net.mix(x)


@pytest.mark.parametrize(
    "body",
    [
        only_raises,
        lambda net, x: x + x if x.sum() == 12345.678 else x * 2,
        lambda net, x: x / float(x.abs().max()),
        lambda net, x: (f"{x.mean().item() * 2:.1f}", x + 1)[1],
        lambda net, x: x * 2 if net.tail.sum() == 0 else x,
    ],
    ids=["raises", "computes the same", "a number that is followed", "only shown", "a constant"],
)
def test_a_harmless_branch_is_no_doubt(export, body):
    assert export(body, strict=True).verification.status == "verified"


def test_both_ways_of_cond_are_exported(tmp_path):
    def body(net, x):
        return torch.cond(x.sum() > 0, lambda x: x + 1, lambda x: x - 1, (x,))

    assert nets.export(tmp_path, body).verification.status == "verified"


def raises_only_sometimes(net, x):
    if x.sum() == 12345.678:
        if x.max() < 100:
            raise ValueError
        return -x
    return x


def is_odd(x):
    return x.sum() == 12345.678


def in_each_layer(net, x):
    for _ in range(3):
        x = -x if is_odd(x) and is_odd(x + 1) else x + 1
    return x


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (lambda net, x: -x if is_odd(x) else x, "value-branch"),
        (lambda net, x: x.clamp(max=1e9) if is_odd(x) else x, "value-branch"),
        (lambda net, x: -x if is_odd(x) and is_odd(x + 1) and is_odd(x + 2) else x, "value-branch"),
        (in_each_layer, "value-branch"),
        (raises_only_sometimes, "value-branch"),
        (lambda net, x: -x if len(is_odd(x)[None].nonzero()) else x, "value-branch"),
        (lambda net, x: x * (1 + int(is_odd(x))), "value-read"),
        (lambda net, x: -x if 3 * x.sum().item() + 2 == 31337 else x, "value-read"),
        (lambda net, x: -x if sum(x[0, 0].tolist()) == 31337 else x, "value-read"),
        (lambda net, x: -x if np.isclose(x.numpy().sum(), 4321.5) else x, "value-read"),
        (lambda net, x: -x if is_odd(x)[None].tolist() == [True] else x, "value-read"),
    ],
)
def test_a_way_that_gives_another_result_is_refused_though_no_input_takes_it(export, body, code):
    with pytest.raises(rm.VerificationError, match=rf"test_values.py:\d+: .*\[{code}\]"):
        export(body)


@pytest.mark.parametrize(
    "is_marked",
    [
        lambda x: (x[:, 0] == 101).all() and (x[:, -1] == 102).all(),
        lambda x: all(row[0] == 101 and row[-1] == 102 for row in x.tolist()),
    ],
)
def test_a_branch_on_two_ids_is_refused(export, is_marked):
    def body(net, x):
        return (x[:, 1:-1] if is_marked(x) else x).float().mean(1)

    with pytest.raises(rm.VerificationError, match=r"from 101 to 102|gives another result"):
        export(subnet(body, torch.arange(200, 248).reshape(2, 24)))


@pytest.mark.parametrize(
    "body",
    [lambda net, x: x.flip(1).flip(1) if is_odd(x) else x, lambda net, x: (x.tolist(), x + 1)[1]],
)
def test_a_read_that_nothing_speaks_against_is_a_doubt(export, body):
    assert export(body).verification.status == "partial"


@pytest.mark.parametrize(
    "body",
    [
        lambda net, x: -x if x.max() > 40 and x.shape[1] > 3000 else x,
        lambda net, x: -x if is_odd(x) and x.shape[1] > 3000 else x,
        lambda net, x: (x[:, -512:] if x.abs().max() > 10 else x).sum(1),
        lambda net, x: (x.relu(), nn.functional.relu6(x))[bool(is_odd(x))] + 1,
    ],
)
def test_a_way_that_differs_only_at_other_sizes_or_scales_is_refused(export, body):
    with pytest.raises(rm.VerificationError, match=r"test_values.py:\d+"):
        export(body)


def test_a_test_that_is_asked_again_is_no_second_branch(export):
    def body(net, x):
        keep = x > -9
        if keep.all() or (keep[:, : x.shape[1]].all() and is_odd(x)):
            return x * keep
        return keep * x

    assert export(body).verification.status == "verified"


def test_a_flag_that_the_registry_fixes_is_no_branch(export):
    model = rm.Subnet(
        Lambda(lambda x, flag: x if flag else -x),
        (randn(2, 3), torch.tensor(True)),
        {"x": {0: "B"}},
    )
    with pytest.raises(rm.VerificationError, match="`constant`"):
        export(model)
    assert export(model, "inputs: {flag: {constant: true}}").verification.status == "verified"


def test_a_comment_accepts_evidence_for_its_own_subnet_and_the_record_says_so(export, tmp_path):
    models = dict.fromkeys("ab", subnet(lambda net, x: -x if is_odd(x) else x))
    registry, folder = tmp_path / "shapes.yaml", tmp_path / "both"
    registry.write_text("a: {}  # remodeler: ignore[value-branch]\nb: {}\n")
    with pytest.raises(rm.VerificationError, match="export of `b`"):
        rm.export(models, registry, to="onnx", output=folder)
    assert not folder.exists()
    (result,) = rm.export(models, registry, to="onnx", output=folder, subnets=["a"])
    (record,) = json.loads((folder / "verification.json").read_text())["artifacts"]
    assert (record["status"], record["doubts"][0]["accepted"]) == ("partial", True)
    assert not result.warnings and cli("check", registry).stdout.count("unused-ignore") == 0
    assert export(models["b"], ignore=["value-branch"]).verification.status == "partial"


def test_a_way_that_agrees_only_where_all_is_zero_is_refused(export):
    with pytest.raises(rm.VerificationError, match="zero but for one value"):
        export(lambda net, x: x * (1 if x.count_nonzero() > 3 else 2) + 1)


def test_a_model_that_does_otherwise_in_an_export_is_refused(export):
    with pytest.raises(rm.VerificationError, match=r"1000 times.*asks whether it is being"):
        export(lambda net, x: x if torch.onnx.is_in_onnx_export() else x.clamp(max=30))
    same = export(lambda net, x: x + x if torch.jit.is_tracing() else 2 * x)
    assert same.verification.status == "verified"
