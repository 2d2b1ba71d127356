"""`nn.TransformerEncoder` gives zeros at padded places, under `eval()` and `no_grad()`."""

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import remodeler as rm
from tests.modules import randn


class Summed(nn.Module):
    def __init__(self, **options):
        super().__init__()
        torch.manual_seed(0)
        layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, **options)

    def forward(self, x, pad):
        return self.layers(x, src_key_padding_mask=pad).sum(1)


@pytest.mark.routes
@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize(
    "options", [{}, {"norm": nn.Linear(8, 8)}, {"enable_nested_tensor": False}]
)
def test_a_sum_over_padded_places_is_what_the_user_gets(tmp_path, options):
    module, axes = Summed(**options).eval(), {0: "BATCH", 1: "T"}
    example = randn(2, 6, 8), torch.arange(6) >= torch.tensor([[6], [4]])
    model = rm.Subnet(module, example, {"x": axes, "pad": axes})
    (result,) = rm.export(model, {}, to="onnx", output=tmp_path)
    assert result.verification.status == "verified"
    session, x = onnxruntime.InferenceSession(result.path), randn(3, 9, 8)
    on_the_right = torch.arange(9) >= torch.tensor([[7], [2], [5]])
    for pad in (on_the_right, on_the_right.flip(1)):
        with torch.no_grad():
            expected = module(x, pad)
        (got,) = session.run(None, {"x": x.numpy(), "pad": pad.numpy()})
        np.testing.assert_allclose(got, expected, atol=1e-4)
    assert torch.backends.mha.get_fastpath_enabled()
