"""Exporting and then remodelling is the same as remodelling and then exporting."""

import numpy as np
import pytest
import torch
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

import remodeler as rm
from remodeler.contracts.contract import Contract
from remodeler.dims import evaluate
from remodeler.providers.onnx.session import Session
from remodeler.testing import registries, sizes
from tests.modules import Lambda, randn

KERNEL = randn(3, 3, 3)
STEPS = {
    "stride": lambda x, n: x[:, :, ::2],
    "double": lambda x, n: torch.cat([x, -x], 2),
    "mask": lambda x, n: x * (torch.arange(x.shape[2]) < n[:, None, None] - 1),
    "pad": lambda x, n: torch.nn.functional.pad(x, (1, 2)),
    "conv": lambda x, n: torch.nn.functional.conv1d(x, KERNEL, padding=1, stride=3),
    "swap": lambda x, n: x.flip(1).cumsum(2),
}
AXES = {"x": {0: "BATCH", 2: "T"}, "n": {0: "BATCH"}, "state": {1: "BATCH"}, "gain": {0: "G"}}


@st.composite
def subnets(draw):
    steps = draw(st.lists(st.sampled_from(list(STEPS)), min_size=1, max_size=3))

    def forward(x, n, state, gain):
        for step in steps:
            x = STEPS[step](x, n)
        return x * gain.sum(), state + x.mean(2), n * 2

    example = randn(2, 3, 12), torch.tensor([12, 9]), randn(2, 2, 3), randn(4)
    # A TorchScript export is several times quicker, and a recurrent layer is what chooses it.
    layers = {"unused": torch.nn.RNN(1, 1)} if draw(st.integers(0, 3)) else {}
    return rm.Subnet(Lambda(forward, **layers), example, AXES, ["y", "next", "count"])


@pytest.mark.routes
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=12, phases=[Phase.generate])  # each example is three exports
@given(subnets(), st.data())
def test_both_orders_give_the_same_signature_and_values(tmp_path_factory, subnet, data):
    folder, model = tmp_path_factory.mktemp("orders"), rm.TorchProvider().load(subnet)
    registry = data.draw(registries(rm.TorchProvider().discover_signatures(model), variants=False))
    registry = registry.to_dict()
    registry["model"].pop("data", None)  # its files are not there
    # The outputs have negative values, so an export to an unsigned type is rightly refused.
    (final,) = rm.TorchProvider().discover_signatures(
        model, "final", plan=rm.plan_from_registry(registry)
    )
    assume(not any(tensor.dtype.startswith("uint") for tensor in final.outputs))
    (direct,) = rm.export(model, registry, to="onnx", output=folder / "direct")
    (plain,) = rm.export(model, to="onnx", output=folder / "plain", verify=False)
    (edited,) = rm.export(plain.path, registry, to="onnx", output=folder / "edited")
    # Only the module's example shows that `n` is a length, whose narrow type bounds its axis.
    unbounded = {"symbols": {}, "enumerated_sizes": ()}
    assert edited.signature.model_copy(update=unbounded) == direct.signature.model_copy(
        update=unbounded
    )
    ranges = Contract(edited.signature).ranges
    assert all(ranges[n].covers(own) for n, own in Contract(direct.signature).ranges.items())

    chosen, random = data.draw(sizes(direct.signature)), np.random.default_rng(0)
    inputs = []
    for tensor in direct.signature.inputs:
        shape = [evaluate(dim, chosen) for dim in tensor.shape]
        values = random.integers(1, 5, shape)
        if "float" in tensor.dtype:
            values = random.choice([-1, 1], shape) * 10 ** random.uniform(-3, 1, shape)
        inputs.append(np.array(values, tensor.dtype))
    for a, b in zip(*(Session(each.path).run(inputs) for each in (direct, edited)), strict=True):
        assert a.dtype == b.dtype
        np.testing.assert_allclose(
            a.astype(float), b.astype(float), rtol=1e-5, atol=1e-5, strict=True
        )
