"""The random numbers of Python and NumPy, which an export holds one draw of for good."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

# The words of a Mersenne Twister's state that it gives out as all zeros, and as all ones.
_LEAST_WORD, _GREATEST_WORD = 0, 0x12DD9BB3
_EXTREME_WORDS = 600  # of 624; a loop that rejects such draws ends on the others


def generator_states() -> tuple[object, str]:
    _, key, *position = np.random.get_state()
    return random.getstate(), f"{key[:4]} {position}"


@contextmanager
def extreme_draws(*, are_high: bool) -> Iterator[None]:
    """The next 300 uniform draws are 0, or just below 1, so that a rare way is taken."""
    own, numpys = random.getstate(), np.random.get_state()
    words = [_GREATEST_WORD if are_high else _LEAST_WORD] * _EXTREME_WORDS
    words += random.Random(0).getstate()[1][_EXTREME_WORDS:-1]
    try:
        random.setstate((own[0], (*words, 0), None))
        np.random.set_state(("MT19937", np.array(words, np.uint32), 0, 0, 0.0))
        yield
    finally:
        random.setstate(own)
        np.random.set_state(numpys)
