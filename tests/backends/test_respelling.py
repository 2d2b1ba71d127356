"""Calls that converters lack. The files' numbers are compared, at sizes that were not traced."""

import numpy as np
import onnxruntime
import pytest
import torch
from torch.nn import functional

import remodeler as rm
from remodeler.backends.coreml.mil.program import Program
from tests.modules import Lambda, randn

slow = pytest.mark.tools


def to_skip(**options):
    def forward(x):
        low = functional.max_pool2d(x, 2, ceil_mode=True)
        return x + functional.interpolate(low, size=x.shape[2:], **options)

    return forward


def to_a_third(pool):
    return lambda x: pool(x, (x.shape[2] // 3, 2))


def masks(x):
    a, b = x > 0, x < -1
    either = (a | b) & x.new_ones((), dtype=torch.bool)
    either ^= x > 1
    return torch.where(either | x.new_zeros(x.shape, dtype=torch.bool), x, x.new_ones(1))


def export(forward, target, folder):
    subnet = rm.Subnet(Lambda(forward), randn(1, 3, 20, 22), {"x": {2: "H", 3: "W"}})
    rules = {"model": {"symbols": {name: {"min": 4, "max": 64} for name in "HW"}}}
    (result,) = rm.export(subnet, rules, to=target, output=folder)
    return result.path


@pytest.mark.routes
@pytest.mark.parametrize(
    ("target", "forward"),
    [
        ("coreml", masks),
        ("coreml", to_skip(mode="bilinear")),
        ("onnx", lambda x: functional.adaptive_avg_pool2d(x, (5, 2))),
        pytest.param("onnx", lambda x: functional.adaptive_max_pool2d(x, (None, 3)), marks=slow),
        pytest.param("onnx", to_a_third(functional.adaptive_avg_pool2d), marks=slow),
        pytest.param("coreml", to_a_third(functional.adaptive_max_pool2d), marks=slow),
        pytest.param("coreml", lambda x: functional.adaptive_avg_pool2d(x, 5), marks=slow),
        pytest.param("coreml", lambda x: functional.adaptive_max_pool1d(x[0], 3), marks=slow),
        pytest.param("coreml", to_skip(mode="bilinear", align_corners=True), marks=slow),
        pytest.param("coreml", to_skip(mode="nearest"), marks=slow),
        pytest.param("coreml", to_skip(mode="bicubic"), marks=slow),
        pytest.param("coreml", lambda x: functional.interpolate(x, (7, 9)), marks=slow),
    ],
)
def test_it_is_right_at_every_size(target, forward, tmp_path):
    path = export(forward, target, tmp_path)
    run = (
        Program.saved(path).predict
        if target == "coreml"
        else onnxruntime.InferenceSession(path).run
    )
    for size in ((4, 64), (5, 7), (33, 20), (64, 41)):
        x = randn(1, 3, *size)
        feed = {"x": x.numpy()}
        (got,) = run(feed).values() if target == "coreml" else run(None, feed)
        np.testing.assert_allclose(got, forward(x), atol=1e-4, strict=True)


@pytest.mark.parametrize("target", ["coreml", pytest.param("onnx", marks=slow)])
def test_a_failure_names_the_op_and_the_line_and_no_pin_that_fails(target, tmp_path):
    with pytest.raises(rm.RemodelerError) as refusal:
        export(lambda x: torch.special.airy_ai(x), target, tmp_path)
    what = str(refusal.value)
    assert "airy_ai" in what
    assert " at modules.py:" in what  # of `forward`
    assert "eval_symbols" not in what
