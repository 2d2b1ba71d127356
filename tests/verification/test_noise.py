import random

import pytest
import torch

import remodeler as rm
from tests.verification.nets import length


def test_noise_hides_no_branch(export):
    with pytest.raises(rm.VerificationError, match="T=91"):
        export(lambda net, x: x * (2 if length(x) > 90 else 1) + 0.02 * torch.randn_like(x))


def test_a_random_source_is_verified_with_its_draws_fixed(export):
    found = export(lambda net, x: x * torch.rand_like(x) + torch.randn(x.shape)).verification
    assert found.status == "verified" and "its random numbers fixed" in found.notes[0]


@pytest.mark.parametrize(
    "body", [lambda net, x: x * torch.bernoulli(x.sigmoid()), lambda net, x: x * random.random()]
)
def test_noise_that_cannot_be_fixed_is_a_doubt(export, body):
    assert {doubt.code for doubt in export(body).verification.doubts} == {"noise"}
