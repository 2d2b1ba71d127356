"""The windows that `as_strided` makes keep to their input's sizes in a TorchScript trace."""

import pytest
import torch

from remodeler.backends.respelling.table import Converter, respelling_for


def windows(x):
    rows, length, width = x.shape
    row, step, channel = x.stride()
    return x.as_strided((rows, length // 2 - 1, 4, width), (row, 2 * step, step, channel))


def windows_across_blocks(x):
    blocks = x.view(x.shape[0], x.shape[1] // 4, 4, x.shape[2])
    size, stride = list(blocks.shape), list(blocks.stride())
    size[1], stride[1] = 2 * size[1] - 1, stride[1] // 2
    return blocks.as_strided(size=size, stride=stride)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("view", [windows, windows_across_blocks])
@pytest.mark.parametrize(
    ("layout", "length"), [(torch.clone, 4), (torch.clone, 8), (lambda x: x.mT.contiguous().mT, 8)]
)
def test_a_trace_serves_other_sizes(view, layout, length):
    def respelt(x):
        with respelling_for(Converter.ONNX_BY_SCRIPT):
            return view(layout(x))

    traced = torch.jit.trace(respelt, torch.randn(2, length, 3), check_trace=False)
    for shape in ((1, 4, 3), (3, 20, 3)):
        x = torch.randn(shape)
        assert torch.equal(traced(x), x.unfold(1, 4, 2).mT)
