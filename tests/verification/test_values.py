import pytest
import torch
from torch import nn

import remodeler as rm
from tests.modules import Lambda, randn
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
        lambda net, x: x * 2 if net.tail.sum() == 0 else x,
    ],
    ids=["raises", "computes the same", "a number that is followed", "a constant"],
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


@pytest.mark.parametrize(
    "body",
    [
        lambda net, x: -x if x.sum() == 12345.678 else x,
        lambda net, x: x.clamp(max=1e30) if x.sum() == 12345.678 else x,
        raises_only_sometimes,
    ],
)
def test_a_way_that_no_input_takes_is_a_doubt(export, body):
    (doubt,) = export(body).verification.doubts
    assert doubt.code == "value-branch" and doubt.where.startswith("test_values.py:")


def test_a_way_that_agrees_only_where_all_is_zero_is_refused(export):
    with pytest.raises(rm.VerificationError, match="zero but for one value"):
        export(lambda net, x: x * (1 if x.count_nonzero() > 3 else 2) + 1)


def test_a_model_that_does_otherwise_in_an_export_is_refused(export):
    with pytest.raises(rm.VerificationError, match=r"1000 times.*asks whether it is being"):
        export(lambda net, x: x if torch.onnx.is_in_onnx_export() else x.clamp(max=30))
    same = export(lambda net, x: x + x if torch.jit.is_tracing() else 2 * x)
    assert same.verification.status == "verified"
