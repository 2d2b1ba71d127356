"""The pydantic model is the file format."""

import copy
import json

import pytest
import yaml
from hypothesis import given

import remodeler as rm
from tests.cli.test_cases import CASES
from tests.support import registry
from tests.validators.test_properties import models_with_registries

SHORT = """
$schema: ./shapes.schema.json
net.states_0: [2, b]
net.audio: [B, 80, t]
net:
  inputs:
    mask: [B, T]
    states: {0: {rename: h}, 1: {0: [1]}}
    12: {eval_symbols: {t: '10', s: }, dtype: }
    'on':
  renamed_symbols: [{b: [x]}, {T: [y]}]
  outputs_keep: [null, 7, 2001-01-01]
  symbols: {t: {max: 9, min: }, s: }
other:
"""


@pytest.mark.parametrize("text", ["", SHORT, *(c["registry"] for c in CASES if "final" in c)])
def test_the_model_reads_what_the_loader_reads(text):
    data = yaml.safe_load(text)
    before = copy.deepcopy(data)
    # YAML 1.1 retypes a name such as `on` before the model can see it, so the loader gets the same.
    assert rm.Registry.model_validate(data) == registry(yaml.safe_dump(data, sort_keys=False))
    assert data == before


@given(models_with_registries)
def test_every_way_out_leads_back(pair):
    model, made = pair
    data = json.loads(json.dumps(made.to_dict(), allow_nan=False))
    assert data == made.to_dict()
    assert [found for found in rm.check(data, model) if found.is_error] == []
    copies = [
        rm.Registry.model_validate(data),
        rm.Registry(subnets=data),
        rm.Registry(subnets=made.subnets),
        rm.Registry.model_validate(made.model_dump()),
        rm.Registry.model_validate_json(made.model_dump_json()),
    ]
    assert [(each, each.to_dict()) for each in copies] == [(made, data)] * len(copies)


@pytest.mark.parametrize(
    "block",
    [
        {"symbols": {"t": {"max": 4}, "T": {"max": 5}}},
        {"inputs": {"x": {"eval_symbols": {"t": 1, " T": 1}}}},
        {"enumerated_sizes": [{"h": 1, "H": 2}]},
        {"renamed_symbols": [{"b": ["X"]}, {"B": ["Y"]}]},
        {"renamed_symbols": [{"B": ["X"]}, {"B": ["Y"]}]},
        {"inputs": {"s": {"0": {}}, "s_0": {}}},
        {"outputs": {1: {}, "1": {}}},
    ],
)
def test_keys_that_fall_together_are_refused(block):
    with pytest.raises(ValueError, match="given twice"):
        rm.Registry.model_validate({"net": block})
    assert [found.code for found in rm.check({"net": block})] == ["duplicate-key"]


def test_a_subnet_may_be_named_subnets():
    data = {"subnets": {"inputs": {"x": {"rename": "y"}}}}
    assert rm.Registry.model_validate(data).to_dict() == data
    assert list(rm.Registry(subnets={"inputs": {}}).subnets) == ["inputs"]
