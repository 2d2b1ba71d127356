import numpy as np
import pytest

from remodeler.verification.comparison import compare

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("got", "expected", "same"),
    [
        ([1.0001, 1e-7], [1.0, -1e-7], True),
        ([1.01, 0.0], [1.0, 0.0], False),
        ([2e-4], [1e-4], False),
        ([-1e9, 1.1], [-1e9, 1.0], False),  # a masked score widens nothing
        ([-INF, NAN], [-INF, NAN], True),
        ([1e30], [INF], False),
        ([INF], [7e4], False),
        ([NAN], [1.0], False),
        ([2**53 + 1], [2**53], False),
        ([2, 3], [2.9999999, 2.9999999], True),  # cast from either side of 3
        ([4], [2.9999999], False),
        ([], [], True),
        (np.int8([127, -128, 127, -128, 0]), [200.0, -200.0, INF, -INF, NAN], True),
        (np.int8([-56]), [200.0], False),
        (np.int8([-128]), [NAN], False),
        ([2**63 - 1, -(2**63)], [1e30, -INF], True),
        ([-(2**63)], [INF], False),
    ],
)
def test_compare(got, expected, same):
    assert (compare(np.array(got), np.array(expected), 1e-3).fault is None) == same


@pytest.mark.parametrize(
    ("got", "is_near"), [([1.002, 2], True), ([1.002, 3], False), ([1.002, NAN], False)]
)
def test_only_a_near_miss_names_a_tolerance_that_allows_it(got, is_near):
    arrays = np.array(got), np.array([1.0, 2.0])
    assert ("`--tolerance 0.005` allows it" in compare(*arrays, 1e-3).fault) == is_near
    assert (compare(*arrays, 0.005).fault is None) == is_near
