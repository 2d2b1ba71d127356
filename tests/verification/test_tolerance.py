import pytest
import torch

import remodeler as rm
from tests.verification.nets import length


def boxes_and_scores(net, x):
    return torch.cat([x[..., :4] * 2000, x[..., 4:] * (0.01 if length(x) < 300 else 0.02)], -1)


@pytest.mark.parametrize(
    "body", [boxes_and_scores, lambda net, x: x * (1e-9 if length(x) < 300 else 2e-9)]
)
def test_small_values_are_held_to_their_own_scale(export, body):
    with pytest.raises(rm.VerificationError, match="T=300"):
        export(body)


def cancels(net, x):
    y = net.mix(x)
    return torch.cat([x, (y - y.mean(-1, keepdim=True)).sum(-1, keepdim=True)], -1)


@pytest.mark.parametrize(
    "body",
    [
        cancels,
        lambda net, x: (x * 2).round().topk(3, -1)[1],
        lambda net, x: x.gather(-1, x.relu().topk(4, -1)[1]),
    ],
)
def test_rounding_and_ties_are_no_fault(export, body):
    assert export(body).verification.status == "verified"


def test_a_tie_excuses_no_wrong_ranking(export):
    with pytest.raises(rm.VerificationError, match="T=300"):
        export(lambda net, x: (x * 8).round().topk(2, -1, largest=bool(length(x) < 300))[1])
