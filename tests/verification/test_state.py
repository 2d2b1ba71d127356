import itertools

import pytest
import torch

import remodeler as rm
from tests.verification.nets import length, subnet

OUTSIDE, CALLS = [], 0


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


def in_a_global(net, x):
    global CALLS
    CALLS += 1
    return x * (2 if CALLS > 1000 else 1)


def in_a_global_list(net, x):
    OUTSIDE.append(1)
    return x * (2 if len(OUTSIDE) > 1000 else 1)


def in_a_closure():
    calls = 0

    def body(net, x):
        nonlocal calls
        calls += 1
        return x * (2 if calls > 1000 else 1)

    return body


class Tally:
    calls = 0


def in_a_class(net, x):
    Tally.calls += 1
    return x * (2 if Tally.calls > 1000 else 1)


@pytest.mark.parametrize(
    ("body", "name"),
    [
        (in_a_global, "CALLS"),
        (lambda net, x: in_a_global_list(net, x), "OUTSIDE"),
        (in_a_closure(), "calls"),
        (in_a_class, "Tally.calls"),
    ],
)
def test_state_outside_the_module_is_refused_by_name_and_not_moved_on(export, body, name):
    with pytest.raises(rm.VerificationError, match=f"`forward` changes `{name}`, which a later"):
        export(body)
    assert body(None, 1) == 1


def test_state_that_cannot_be_seen_is_refused_if_the_second_call_differs(export):
    counter = itertools.count(1)
    with pytest.raises(rm.VerificationError, match="keeps state outside"):
        export(lambda net, x: x * next(counter))


def test_a_dict_that_rewrites_its_keys_is_left_as_it_was(export):
    class ByType(dict):
        def __setitem__(self, key, value):
            super().__setitem__(type(key), value)

    table = ByType()
    table[1] = 2
    model = subnet(lambda net, x: x * net.table[int], table=table)
    assert export(model).verification.status == "verified" and table == {int: 2}


def test_a_log_outside_the_module_is_fine_and_is_kept(export):
    log = []
    assert export(lambda net, x: log.append(x.ndim) or x * 2).verification.status == "verified"
    assert 3 < len(log) < 1000


def test_a_cache_or_a_count_that_changes_no_result_is_fine(export):
    def body(net, x):
        net.calls += 1
        steps = length(x)
        if steps not in net.cache:
            net.cache[steps] = torch.arange(steps).float()[:, None]
        return x + net.cache[steps]

    assert export(body).verification.status == "verified"
