"""The quick shapes of a trace are those that torch's own kernels give, and so are the refusals."""

from functools import partial
from itertools import product

import pytest
import torch
from torch.nn import functional

from remodeler.providers.pytorch.trace.layer_shapes import LAYER_SHAPES


def outcome(call):
    try:
        result = call()
    except RuntimeError:
        return "refused"
    return result.shape


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_convolution(layout):
    windows = product((1, 4, 7), (1, 3), (1, 2), (0, 2), (1, 2))
    for side, kernel, stride, padding, dilation in windows:
        image = torch.zeros(2, 4, side, 9).contiguous(memory_format=layout)
        given = image, torch.zeros(6, 2, kernel, 2), None, stride, (padding, 0), dilation, 2
        calls = (partial(each, *given) for each in (LAYER_SHAPES[torch.conv2d], torch.conv2d))
        ours, own = map(outcome, calls)
        assert ours == own
    assert LAYER_SHAPES[torch.conv2d](*given).stride() == torch.conv2d(*given).stride()


@pytest.mark.parametrize("named", [{"size": (5, 2)}, {"size": (0, 2)}, {"scale_factor": 3.0}])
def test_a_resize(named):
    calls = (LAYER_SHAPES[functional.interpolate], functional.interpolate)
    image = torch.zeros(1, 2, 3, 4)
    ours, own = (outcome(partial(each, image, mode="bilinear", **named)) for each in calls)
    assert ours == own


def test_what_broadcasts_or_does_not_fit_is_left_to_torch():
    assert LAYER_SHAPES[torch.matmul](torch.zeros(1, 2, 3), torch.zeros(5, 3, 4)) is None
    assert LAYER_SHAPES[functional.linear](torch.zeros(2, 3), torch.zeros(5, 4)) is None
