import pytest
import torch

import remodeler as rm
from tests.verification.nets import length, subnet

OUTSIDE = []


def in_a_buffer(net, x):
    y = x + net.tail
    net.tail.data.copy_(x[0, -1])
    return y


def in_an_object(net, x):
    y = x if net.box.last is None else x + net.box.last
    net.box.last = x.mean()
    return y


def in_a_counter(net, x):
    net.calls += 1
    return x * (2 if net.calls > 1000 else 1)


def in_a_running_peak(net, x):
    net.tail = torch.maximum(net.tail, x.abs().amax((0, 1)))
    return x / net.tail


def in_a_peak_that_no_sample_moves(net, x):
    net.tail.copy_(torch.maximum(net.tail, x.abs().max() - 20))
    return x + net.tail


def in_a_stale_cache(net, x):
    return x * net.cache.setdefault("scale", 1 / length(x))


@pytest.mark.parametrize(
    ("body", "name"),
    [
        (in_a_buffer, "tail"),
        (in_an_object, "box.last"),
        (in_a_counter, "calls"),
        (in_a_running_peak, "tail"),
        (in_a_peak_that_no_sample_moves, "tail"),
        (in_a_stale_cache, "cache"),
    ],
)
def test_state_is_refused_by_name_and_the_module_is_left_as_it_was(export, body, name):
    model = subnet(body)
    with pytest.raises(rm.VerificationError, match=f"`forward` changes `{name}`, which a later"):
        export(model)
    net = model.module
    assert (net.tail.tolist(), net.box.last, net.calls, net.cache) == ([0] * 6, None, 0, {})


def test_state_outside_the_module_is_refused(export):
    def body(net, x):
        OUTSIDE.append(1)
        return x * len(OUTSIDE)

    with pytest.raises(rm.VerificationError, match="keeps state outside"):
        export(body)


def test_a_cache_or_a_count_that_changes_no_result_is_fine(export):
    def body(net, x):
        net.calls += 1
        steps = length(x)
        if steps not in net.cache:
            net.cache[steps] = torch.arange(steps).float()[:, None]
        return x + net.cache[steps]

    assert export(body).verification.status == "verified"
