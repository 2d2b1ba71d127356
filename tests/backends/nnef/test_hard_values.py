"""Values at which tract's own operations go wrong, held to torch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.backends.nnef.running import document_of, loaded
from tests.onnxgraph.editing.test_batching import noise, parsed


def in_tract(text, *arrays):
    with loaded(document_of(parsed(text, 20))) as run:
        return run(*arrays)[0]


@pytest.mark.parametrize("size", ["5", "N"])
def test_gelu_is_zero_far_below_zero(size):
    x = np.float32([-1e9, -1e4, -4, 3, 1e9])
    got = in_tract(f'(float[{size}] x) => (float[{size}] y) {{y = Gelu<approximate="tanh">(x)}}', x)
    np.testing.assert_allclose(got, F.gelu(torch.tensor(x), approximate="tanh"), 1e-4, 1e-5)


def test_a_small_divisor_in_float16():
    a, b = np.float16([0, 1e-4, 1]), np.float16([1e-5, 1e-5, 2])
    got = in_tract("(float16[3] a, float16[3] b) => (float16[3] y) {y = Div(a, b)}", a, b)
    np.testing.assert_allclose(got, a / b, 1e-3)


@pytest.mark.parametrize(("align", "width"), [(0, "5"), (1, "5"), (0, "W")])
def test_bicubic_sampling_past_the_border(align, width):
    x, grid = noise(1, 1, 4, 5), noise(1, 9, 9, 2)
    text = f"""(float[1,1,4,{width}] x, float[1,9,9,2] g) => (float[1,1,9,9] y) {{
        y = GridSample<mode="cubic", padding_mode="border", align_corners={align}>(x, g)}}"""
    due = F.grid_sample(torch.tensor(x), torch.tensor(grid), "bicubic", "border", bool(align))
    np.testing.assert_allclose(in_tract(text, x, grid), due, atol=1e-4)
