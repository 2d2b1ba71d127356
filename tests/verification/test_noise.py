import random

import numpy as np
import onnxruntime
import pytest
import torch

import remodeler as rm
from tests.verification.nets import length

OWN = np.random.default_rng(0)


def test_noise_hides_no_branch(export):
    with pytest.raises(rm.VerificationError, match="T=91"):
        export(lambda net, x: x * (2 if length(x) > 90 else 1) + 0.02 * torch.randn_like(x))


def test_a_random_source_is_verified_with_its_draws_fixed(export):
    found = export(lambda net, x: x * torch.rand_like(x) + torch.randn(x.shape)).verification
    assert found.status == "verified" and "its random numbers fixed" in found.notes[0]


def test_noise_that_cannot_be_fixed_is_a_doubt(export):
    result = export(lambda net, x: torch.bernoulli(x.sigmoid()))
    assert {doubt.code for doubt in result.verification.doubts} == {"noise"}
    (y,) = onnxruntime.InferenceSession(result.path).run(None, {"x": np.full((9, 999, 6), 2, "f")})
    assert y.mean() == pytest.approx(0.88, abs=0.02)


def test_noise_that_cannot_be_fixed_hides_no_branch(export):
    with pytest.raises(rm.VerificationError, match=r"T=91, every draw of `y` is far"):
        export(lambda net, x: x + (9 if length(x) > 90 else 1) * torch.bernoulli(x.sigmoid()))


@pytest.mark.parametrize(
    "body",
    [
        lambda net, x: x + random.gauss(0, 1),
        lambda net, x: x + torch.from_numpy(np.random.randn(6)).float(),
        lambda net, x: -x if random.random() < 1e-9 else x,
        lambda net, x: -x if OWN.random() < 1e-9 else x,
        lambda net, x: x * random.choice([1] * 9 + [2] + [1] * 2),
        lambda net, x: -x if np.random.uniform() > 1 - 1e-9 else x,
    ],
)
def test_a_draw_that_the_export_would_freeze_is_refused(export, body):
    with pytest.raises(rm.VerificationError, match=r"one draw for good.*\[noise\]"):
        export(body)


def test_a_draw_that_is_not_used_is_no_reason_to_refuse(export):
    found = export(lambda net, x: -x if np.random.random() < 0.5 and net.training else x)
    assert found.verification.status == "partial"
