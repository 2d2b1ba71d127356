"""Past a limit, the answer is one diagnostic. benchmarks/check.py measures what it costs."""

import pytest

import remodeler as rm
from corpus.hostile import HOSTILE
from remodeler.model.spelling import Vocabulary


@pytest.mark.parametrize("kind", HOSTILE)
def test_past_a_limit_the_file_is_refused(tmp_path, kind):
    name, text, limit = HOSTILE[kind]
    (tmp_path / name).write_text(text)
    (found,) = rm.check(tmp_path / name)
    assert limit in found.message


def test_a_mapping_that_holds_itself_is_refused():
    looped = {}
    looped["net"] = looped
    assert [found.code for found in rm.check(looped)] == ["limit-exceeded"]


def test_among_many_names_a_typo_is_still_found_but_not_fixed():
    known = Vocabulary((f"layer_{i}_cache" for i in range(10_000)), "inputs")
    assert known.guess("layer_4321_cahce") == ("layer_4321_cache", False)
    assert known.guess("lyaer_4321_cache") == ("layer_4321_cache", False)
