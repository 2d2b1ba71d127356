"""Random ops, which no comparison of values can hold, in each runtime that has them."""

from contextlib import contextmanager

import numpy as np
import pytest

from tests.backends.nnef.running import document_of, exported, loaded
from tests.ir.running import converted, parsed, session_of

SOURCE = parsed(
    """g (float[N] x) => (float[] a, float[] b, float[] flat, double[] fixed) {
        a = RandomNormalLike<mean = 3.0, scale = 0.5>(x)
        b = RandomNormalLike<mean = 3.0, scale = 0.5>(x)
        flat = RandomUniformLike<low = -4.0, high = -2.0>(x)
        fixed = RandomUniform<shape = [2, 50], dtype = 11>()
    }"""
)


@contextmanager
def in_the_ir():
    session = session_of(converted(SOURCE))
    yield lambda x: list(session.run({"x": x}).values())


@pytest.mark.parametrize("runtime", [in_the_ir, lambda: loaded(document_of(SOURCE))])
def test_draws_have_their_distribution_and_are_new_each_time(runtime):
    with runtime() as run:
        first, second = (run(np.zeros(20_000, "f")) for _ in range(2))
        assert run(np.zeros(3, "f"))[0].shape == (3,)
    a, b, flat, fixed = first
    # Each margin is over ten standard errors.
    assert (a.mean(), a.std()) == pytest.approx((3, 0.5), abs=0.05)
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.1
    assert (flat.min(), flat.max(), flat.mean()) == pytest.approx((-4, -2, -3), abs=0.05)
    assert (fixed.dtype, fixed.shape) == (np.float64, (2, 50))
    assert not any(map(np.array_equal, first, second))


def test_the_export_says_how_it_was_compared_and_how_to_load_the_archive(tmp_path):
    result = exported(SOURCE, tmp_path)
    notes = "\n".join([*result.notes, *result.verification.notes])
    assert (
        "a second export, with its random numbers fixed, matched in `a`, `b`, `flat`, `fixed`"
        in notes
    )
    assert "with_onnx()" in notes
