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
