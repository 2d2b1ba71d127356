"""Modules composed of traps and sound layers: none may be `verified` and wrong."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

import remodeler as rm
from remodeler.contracts.contract import Contract
from tests.verification import nets
from tests.verification.nets import length, subnet


def remembers(net, x, n):
    y = x + net.tail
    net.tail.copy_(x[0, -1])
    return y


def checks(net, x, n):
    if x.isnan().any() or length(x) > 40 * n:
        raise ValueError("refused")
    return x


SOUND = {
    "linear": lambda net, x, n: net.mix(x),
    "attention": lambda net, x, n: x + x.softmax(1) * x.mean(1, keepdim=True),
    "slice": lambda net, x, n: x + x[:, :n].mean(1, keepdim=True),
    "int": lambda net, x, n: x / int(length(x)) * math.sqrt(len(x)),
    "guard": checks,
    "same": lambda net, x, n: x * 2 if length(x) > n else x + x,
}
TRAPS = {
    "threshold": lambda net, x, n: x if length(x) <= n else -x,
    "band": lambda net, x, n: -x if n < length(x) < n + 9 else x,
    "period": lambda net, x, n: x * 2 if length(x) % n == 7 else x,
    "batch": lambda net, x, n: x - x.mean(0) if len(x) >= n % 11 + 3 else x,
    "crop": lambda net, x, n: x + (x[:, :n] if int(length(x)) > n else x).amax(1, keepdim=True),
    "loud": lambda net, x, n: x / x.abs().max() if x.abs().max() > n else x,
    "number": lambda net, x, n: x * (3 if x.max().item() > n else 1),
    "silent": lambda net, x, n: x if x.any() else x + 1,
    "state": remembers,
}
# Sound too, and exporters get them wrong at some values or sizes. They jump, so they come first.
LOWERED = {
    "logsigmoid": lambda net, x, n: F.logsigmoid(x),
    "log of a sigmoid": lambda net, x, n: x.clamp(min=-60).sigmoid().log(),
    "logaddexp": lambda net, x, n: torch.logaddexp(x, x.flip(-1)),
    "expm1": lambda net, x, n: x.clamp(max=9).expm1(),
    "angle": lambda net, x, n: torch.atan2(x, x.flip(-1)),
    "quotient": lambda net, x, n: x.round() // 0.1,
    "nearest": lambda net, x, n: F.interpolate(x.transpose(1, 2), n % 60 + 30).transpose(1, 2),
    "share": lambda net, x, n: x[:, : int(length(x) * (1 - 0.9)) + 1],
    "unseen": lambda net, x, n: F.scaled_dot_product_attention(
        *[x[:, None].tanh()] * 3, x[:, None, None, :, 0] > 0
    )[:, 0],
}
LAYERS = SOUND | TRAPS | LOWERED
NUMBERS = st.integers(30, 3000)


@st.composite
def cases(draw):
    names = draw(st.lists(st.sampled_from(sorted(SOUND)), max_size=3))
    if draw(st.booleans()):
        names.insert(draw(st.integers(0, len(names))), draw(st.sampled_from(sorted(TRAPS))))
    names[:0] = draw(st.lists(st.sampled_from(sorted(LOWERED)), max_size=1))
    layers = [(name, draw(NUMBERS)) for name in names]
    near = st.builds(
        sum, st.tuples(st.sampled_from([n for _, n in layers] or [1]), st.integers(0, 9))
    )
    scales = st.sampled_from([0, 1e-9, 1e-3, 1, 30, 1e4])
    calls = st.tuples(st.integers(1, 15), st.integers(1, 5000) | near, scales)
    return layers, draw(st.none() | NUMBERS), draw(st.lists(calls, min_size=6, max_size=6))


@pytest.mark.routes
@settings(max_examples=max(settings().max_examples // 4, 25))
@given(cases())
def test_no_module_is_verified_and_wrong(case):
    check(*case)


@pytest.mark.parametrize("trap", TRAPS)
def test_no_kind_of_trap_is_verified_and_wrong(trap):
    calls = [(b, size, s) for b in (1, 15) for size in (24, 47, 50, 999) for s in (0, 1, 1e4)]
    check([(trap, 40)], None, calls)


@pytest.mark.routes
@pytest.mark.parametrize("op", LOWERED)
def test_no_op_is_verified_and_wrong_at_hard_values(op):
    check([(op, 76)], None, [(2, size, s) for size in (1, 14, 40) for s in (0, 1e-9, 1, 100)])


def check(layers, longest, calls):
    """The routes are tried in the order that users get."""

    def body(net, x):
        for name, number in layers:
            x = LAYERS[name](net, x, number)
        return x

    model, is_sound = subnet(body), not any(name in TRAPS for name, _ in layers)
    rules = f"symbols: {{T: {{max: {longest}}}}}" if longest else ""
    with TemporaryDirectory() as folder:
        try:
            result = nets.export(Path(folder), model, rules)
        except rm.VerificationError:
            assert not is_sound
            return
        session = onnxruntime.InferenceSession(result.path)
    if result.verification.status == "partial":
        assert not is_sound
        return
    for batch, size, scale in calls:
        if Contract(result.signature).objection({"BATCH": batch, "T": size}) is None:
            x = torch.randn(batch, size, 6, generator=torch.Generator().manual_seed(size)) * scale
            x[..., 1] = x[..., 1].round()
            with torch.no_grad():
                expected = model.module(x).numpy()
            (got,) = session.run(None, {"x": x.numpy()})
            np.testing.assert_allclose(got, expected, atol=2e-3 * np.abs(expected).max())
