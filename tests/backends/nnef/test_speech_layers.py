"""What NeMo's models are made of, from torch, with the batch and the time left dynamic."""

import pytest
import torch
import tract
from torch import nn

from corpus import speech_layers as modules
from tests.backends.nnef.running import exported, graph_text
from tests.ir.running import assert_same

LAYERS = {
    "stft": (
        lambda: modules.with_length(modules.Spectrogram(), "signal", (2, 200), 1, ["mel", "n"]),
        "{symbols: {TIME: {min: 64}}}",
        "tract_core_stft",
    ),
    "relative-attention": (
        lambda: modules.with_length(modules.RelativeAttention(), "x", (2, 9, 16), 1, ["y"]),
        "{symbols: {TIME: {max: 400}}}",
        "softmax",
    ),
    "masks": (
        lambda: modules.with_length(
            modules.CausalStack(stride=2, masked=True), "audio", (2, 8, 21), 2, ["y", "n"]
        ),
        "{}",
        "tract_core_range",
    ),
    "lstm": (
        lambda: modules.over_time(
            modules.Recurrence(nn.LSTM, num_layers=2, bidirectional=True), (2, 5, 8), 1
        ),
        "{}",
        "tract_core_scan",
    ),
}


_SLOW = ("relative-attention", "masks")  # to trace; the streaming tests have masks too


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.models] * (name in _SLOW)) for name in LAYERS]
)
def test_it_matches_torch_at_other_sizes(name, tmp_path):
    build, entry, operation = LAYERS[name]
    torch.manual_seed(0)
    subnet = build()
    result = exported(subnet, tmp_path, entry)
    assert operation in graph_text(result.path)
    runnable = tract.nnef().load(result.path).into_runnable()
    shape = result.signature.inputs[0].shape
    for batch, time in ((1, 65), (3, 128), (4, 333)):
        x = torch.randn([{"BATCH": batch, "TIME": time}.get(str(dim), dim) for dim in shape])
        inputs = [x, time - 13 * torch.arange(batch)][: len(subnet.example)]
        with torch.no_grad():
            expected = subnet.module(*inputs)
        expected = expected if isinstance(expected, tuple) else [expected]
        got = runnable.run([tensor.numpy() for tensor in inputs])
        assert_same([y.to_numpy() for y in got], [y.numpy() for y in expected], 1e-3)
