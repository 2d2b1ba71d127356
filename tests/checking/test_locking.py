"""Which changes of a model make its lock stale."""

from pathlib import Path

import pytest

from remodeler.checking.locks import stale_lock
from remodeler.model.signature import SubnetSignature

CACHE = {"length": "T", "positions": "mask"}


def subnet(dim="T", claimed=(), axis="T", **more):
    inputs = [{"name": "x", "dtype": "float32", "shape": [axis]}]
    outputs = [{"name": "y", "dtype": "float32", "shape": [dim], "claimed": claimed}]
    return SubnetSignature(name="net", inputs=inputs, outputs=outputs, **more)


SHORT = {"symbols": {"T": {"max": 40}}}


@pytest.mark.parametrize(
    ("locked", "found", "is_fresh"),
    [
        (subnet(None), subnet("T//2"), True),
        (subnet(None), subnet(4, claimed=[0]), True),
        (subnet(4, claimed=[0]), subnet(4), True),
        (subnet(), subnet(cache=CACHE), True),
        (subnet("(T + 1)//2"), subnet("T - T//2"), True),
        (subnet(**SHORT), subnet("min(T, 40)", **SHORT), True),
        (subnet("min(T, 40)", **SHORT), subnet(**SHORT), True),
        (subnet(), subnet(symbols={"T": {"min": 1}}), True),
        (subnet("T//2"), subnet(None), False),
        (subnet("T//2"), subnet("(T + 1)//2"), False),
        (subnet(), subnet("min(T, 40)"), False),
        (subnet(4), subnet(4, claimed=[0]), False),
        (subnet(4, claimed=[0]), subnet(5), False),
        (subnet(cache=CACHE), subnet(), False),
        (subnet(), subnet("U", axis="U"), False),
        (subnet(), subnet(**SHORT), False),
    ],
)
def test_a_lock_stays_fresh_only_where_it_is_refined_or_respelt(locked, found, is_fresh):
    assert (stale_lock(Path("shapes.lock.json"), [locked], [found], ()) == []) is is_fresh
