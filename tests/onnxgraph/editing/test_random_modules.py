"""Random modules, exported at one batch size, give their own values at others."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from corpus.architectures import Calls, exported
from tests.onnxgraph.editing.rows import freed, session

pytestmark = pytest.mark.filterwarnings("ignore")

WIDTH = 4


def _heads(m, x):
    batch, length, _ = x.shape
    q = x.transpose(0, 1).reshape(length, batch * 2, 2).transpose(0, 1)
    mixed = torch.bmm(torch.bmm(q, q.transpose(1, 2)).softmax(-1), q)
    return mixed.transpose(0, 1).reshape(length, batch, WIDTH).transpose(0, 1)


def _windows(m, x):
    windows = F.pad(x, (0, 0, 0, x.shape[1] % 2)).roll(1, 1).reshape(-1, 2, WIDTH)
    return (windows + windows.mean(1, keepdim=True)).reshape(x.shape[0], -1, WIDTH)


def _best(m, x):
    order = x.sum(2).topk(2, 1).indices
    return torch.cat([x, x.gather(1, order[..., None].expand(-1, -1, WIDTH))], 1)


def _assigned(m, x):
    x = x.clone()
    x[:, 0] = x[:, 1] * 2
    return x


def _two_views(m, x):
    a, b = m.linear(torch.cat([x, x.flip(1)])).chunk(2)
    return a - b


# Each takes and gives [batch, length, WIDTH].
LAYERS = {
    "linear": lambda m, x: m.linear(x.reshape(-1, WIDTH)).view(x.shape).tanh(),
    "convolution": lambda m, x: m.conv(x.transpose(1, 2)).transpose(1, 2),
    "token": lambda m, x: torch.cat([m.token.expand(x.shape[0], 1, WIDTH), x], 1),
    "tiled": lambda m, x: x.repeat(1, 2, 1)[:, 1:] + m.token.repeat(x.shape[0], 1, 1),
    "recurrent": lambda m, x: m.gru(x.transpose(0, 1))[0].transpose(0, 1),
    "resized": lambda m, x: F.interpolate(x.transpose(1, 2), 5, mode="linear").transpose(1, 2),
    "normalized": lambda m, x: F.layer_norm(x, [WIDTH]) + x.flatten(1).amax(1)[:, None, None],
    "einsum": lambda m, x: torch.einsum("btc,bsc,bsd->btd", x, x, x).tanh(),
    "stacked": lambda m, x: torch.stack(x.unbind(2)[::-1]).permute(1, 2, 0).cumsum(1),
    "picked": lambda m, x: x + x[torch.arange(x.shape[0]), x[..., 0].argmax(1)][:, None],
    **{f.__name__: f for f in (_heads, _windows, _best, _assigned, _two_views)},
}


def check(layers, baked, dynamo, dynamic_length=False):
    def forward(m, x):
        for position, name in enumerate(layers):  # the ramp leaves no ties for a ranking
            x = LAYERS[name](m, x)
            x = x + torch.sin(torch.ones_like(x).cumsum(1) * (position + 1.3)) / 9
        return x

    torch.manual_seed(0)
    parts = {"linear": nn.Linear(WIDTH, WIDTH), "conv": nn.Conv1d(WIDTH, WIDTH, 3, padding=1)}
    module = Calls(forward, token=torch.randn(1, 1, WIDTH), gru=nn.GRU(WIDTH, WIDTH), **parts)
    axes = {1: "length"} if dynamic_length else {}
    result = freed(exported(module.eval(), (torch.randn(baked, 6, WIDTH),), dynamo, axes))
    assert not any("loop" in note for note in result.notes)
    new = session(result.model)
    for batch, length in ((1, 6), (3, 6), (6, 8 if dynamic_length else 6)):
        x = torch.randn(batch, length, WIDTH)
        (got,) = new.run(None, {"input0": x.numpy()})
        np.testing.assert_allclose(got, module(x).detach(), rtol=1e-3, atol=1e-3)


layers = st.lists(st.sampled_from(list(LAYERS)), min_size=1, max_size=5)


@settings(max_examples=25)
@given(layers, st.sampled_from([1, 1, 4]), st.booleans())
def test_from_the_tracing_exporter(layers, baked, dynamic_length):
    check(layers, baked, False, dynamic_length)


@pytest.mark.models
@settings(max_examples=6)
@given(layers, st.sampled_from([1, 1, 8]))
def test_from_the_dynamo_exporter(layers, baked):
    check(layers, baked, True)
