"""Each measure, on values that were worked out on paper."""

import numpy as np
import pytest

from remodeler.verification.measured import measures
from remodeler.verification.measured.measures import Boxes

inf, nan = np.inf, np.nan


@pytest.mark.parametrize(
    ("measure", "got", "due", "value"),
    [
        ("cosine", [[3.0, 4], [1, 0]], [[4.0, 3], [5, 0]], 0.96),
        ("cosine", [[0.0, 0]], [[0.0, 0]], 1),
        ("cosine", [[0.0, 0]], [[0.0, 1]], 0),
        ("cosine", [3.0, 4, -inf], [4.0, 3, -inf], 0.96),
        ("cosine", [1.0, nan], [1.0, 1], 0),
        ("cosine", [1.0, 1], [1.0, 1, 1], -1),
        ("max_error", [1.0, 2, -inf], [1.5, 2, -inf], 0.5),
        ("max_error", [1.0, 0], [1.0, -inf], inf),
        ("max_error", [nan], [1.0], inf),
        ("max_error", np.uint8([3]), np.uint8([5]), 2),
        ("top1", [[1.0, 2], [2, 1], [0, 1]], [[0.0, 1], [0, 1], [7, 7]], (2, 3)),
        ("top1", [[4, 5, 6]], [[4, 5, 7]], (2, 3)),
        ("top1", [4, 5], [4, 5, 7], (0, 3)),
        ("likely_misses", [[0.0, 1.5], [0, 1.1], [-inf, 1]], [[0.0, 1], [0, 1], [-inf, 1]], 1 / 6),
    ],
)
def test_a_measure(measure, got, due, value):
    assert getattr(measures, measure)(np.array(got), np.array(due)) == pytest.approx(value)


def test_boxes_match_once_each_by_label_and_overlap():
    due = Boxes(np.array([[0, 0, 10, 10], [20, 20, 30, 30], [40, 40, 50, 50]]), np.array([1, 1, 2]))
    corners = [[0, 0, 10, 9.5], [0, 0, 10, 10], [20, 20, 30, 28], [40, 40, 50, 50]]
    assert measures.matched(Boxes(np.array(corners), np.array([1, 1, 1, 3])), due) == (2, 7)
    assert measures.matched(Boxes(np.zeros((0, 4)), np.zeros(0)), due) == (0, 3)
