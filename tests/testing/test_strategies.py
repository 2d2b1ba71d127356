"""The published strategies reach every key, so a new field without one fails here."""

from collections import defaultdict

from hypothesis import given, seed, settings
from hypothesis import strategies as st
from pydantic import BaseModel

import remodeler as rm
from remodeler.dims import name_of
from remodeler.model.dtypes import CASTABLE
from remodeler.model.registry import KEY_HOMES
from remodeler.testing import faulty_registries, registries, signatures
from remodeler.testing.random_faults import FAULTS

FIELDS = {model: set(model.model_fields) for model in KEY_HOMES}


def note_keys(value, seen):
    if isinstance(value, BaseModel):
        seen[type(value)].update(key for key, item in value if item)
        value = dict(value)
    for item in value.values() if isinstance(value, dict) else ():
        note_keys(item, seen)


def test_every_key_is_drawn():
    seen, dtypes, dims = defaultdict(set), set(), set()

    def draw(model, data):
        note_keys(data.draw(registries(model)), seen)
        for raw in model:
            seen[rm.SubnetSignature].update(key for key, item in raw if item)
            dtypes.update(tensor.dtype for tensor in raw.inputs)
            dims.update(dim for tensor in raw.inputs for dim in tensor.shape)

    for turn in range(8):  # one run of Hypothesis may miss a rare key
        seed(turn)(settings(max_examples=100)(given(signatures(), st.data())(draw)))()
        if all(seen[model] == keys for model, keys in FIELDS.items()):
            break
    assert {model: seen[model] for model in FIELDS} == FIELDS
    assert seen[rm.SubnetSignature] >= {"symbols", "enumerated_sizes", "extensions"}
    assert dtypes == set(CASTABLE)
    assert any(not isinstance(dim, int) and not name_of(dim) for dim in dims)


def test_every_key_has_a_fault():
    assert {model: set(faults) for model, faults in FAULTS.items()} == FIELDS


@given(signatures(max_subnets=1), st.data())
def test_a_faulty_key_gets_an_error_at_that_key(model, data):
    registry, path = data.draw(faulty_registries(model))
    errors = [found for found in rm.check(registry, model) if found.is_error]
    places = [tuple(map(str, p)) for found in errors for p in (found.path, found.clashes_with) if p]
    depth = 2 if path[1] == "source" else len(path)  # that block is compared with the lock whole
    assert path[:depth] in [place[:depth] for place in places]
