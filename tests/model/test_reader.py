"""A reader builds less than pydantic does, and must answer the same."""

import pytest
from pydantic import TypeAdapter, ValidationError

from remodeler.model.reader import Reader
from remodeler.model.registry import Subnets

FILES = [
    {"net": {"inputs": {"x": {"rename": "y"}}}},
    {"net": {"inputs": {"x": {"normalize": {"mean": [1, 2]}}}, "source": {"state": ["a"]}}},
    {"net": {"inputs": {"x": ["B", 3]}}},  # the key that this stands for is not in the file
    {"net.x": ["B", 3]},
    {"net": {"symbols": {"T": {"min": "many"}}, "colour": 1}},
]


def answer(read, data):
    try:
        return read(data)
    except ValidationError as invalid:
        return invalid.errors(include_context=False)


@pytest.mark.parametrize("first", FILES)
def test_it_answers_as_pydantic_does_whatever_it_read_first(first):
    reader, whole = Reader(Subnets), TypeAdapter(Subnets)
    for data in (first, *FILES):
        assert answer(reader.read, data) == answer(whole.validate_python, data)
