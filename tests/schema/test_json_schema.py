import copy
import json

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import remodeler as rm
from remodeler.schema.document import read_document
from remodeler.schema.json_schema import signatures_schema
from scripts.generate import generated
from tests.cli.test_cases import CASES
from tests.support import FIXTURES
from tests.validators.test_properties import models_with_registries

GENERAL = jsonschema.Draft7Validator(rm.json_schema())
LOCKS = {
    name: rm.load_signatures(FIXTURES / f"{name}.lock.json") for name in ("asr", "mixed", "deploy")
}
EDITOR_KEYWORDS = {"defaultSnippets", "patternErrorMessage", "doNotSuggest"}


def subschemas(schema):
    if isinstance(schema, dict):
        yield schema
        for key, value in schema.items():
            if key in ("properties", "patternProperties", "definitions"):
                yield from (each for inner in value.values() for each in subschemas(inner))
            elif key in ("allOf", "anyOf"):
                yield from (each for inner in value for each in subschemas(inner))
            elif key in ("items", "additionalProperties", "propertyNames", "if", "else"):
                yield from subschemas(value)


def test_the_generated_files_are_current():
    stale = [path.name for path, text in generated().items() if path.read_text("utf-8") != text]
    assert stale == [], "run `make generate`"


@pytest.mark.parametrize(
    "schema", [rm.json_schema(), signatures_schema(), *map(rm.json_schema, LOCKS.values())]
)
def test_each_schema_is_draft_7(schema):
    assert jsonschema.validators.validator_for(schema) is jsonschema.Draft7Validator
    jsonschema.Draft7Validator.check_schema(schema)
    known = jsonschema.Draft7Validator.META_SCHEMA["properties"].keys() | EDITOR_KEYWORDS
    assert {key for each in subschemas(schema) for key in each} <= known


def test_every_key_has_a_description_and_examples_that_are_valid():
    schema = rm.json_schema()
    for definition in schema["definitions"].values():
        for key, value in definition.get("properties", {}).items():
            assert value["description"] and value["examples"], key
            for example in value["examples"]:
                GENERAL.evolve(schema={**value, "definitions": schema["definitions"]}).validate(
                    example
                )
    assert all("patternErrorMessage" in each for each in subschemas(schema) if "pattern" in each)


@pytest.mark.parametrize(
    "path", [*FIXTURES.glob("*.lock.json"), *FIXTURES.glob("v1/*.json")], ids=lambda p: p.name
)
def test_signature_files_fit_their_schema(path):
    jsonschema.validate(json.loads(path.read_text()), signatures_schema())


def as_an_editor_reads(value):
    """With keys as text, as JSON has them."""
    return json.loads(json.dumps(value))


@pytest.mark.parametrize(
    "case", [case for case in CASES if "final" in case], ids=lambda case: case["name"]
)
def test_neither_schema_flags_an_accepted_case(case):
    data = as_an_editor_reads(yaml.safe_load(case["registry"]))
    GENERAL.validate(data)
    jsonschema.Draft7Validator(rm.json_schema(LOCKS[case["model"]])).validate(data)


@st.composite
def respelt(draw, data):
    """The same registry in short forms, other cases, quoted numbers and empty values."""
    flip = lambda: draw(st.booleans())  # noqa: E731
    data = copy.deepcopy(data)
    for subnet, block in list(data.items()):
        if "renamed_symbols" in block and flip():
            block["renamed_symbols"] = [{k.lower(): v} for k, v in block["renamed_symbols"].items()]
        block.setdefault(draw(st.sampled_from(["symbols", "extensions", "outputs_keep"])), None)
        for name, input in list(block["inputs"].items()):
            if "collapse_dims" in input and flip():
                input["collapse_dims"] = [f" {each.lower()}" for each in input["collapse_dims"]]
            if "eval_symbols" in input and flip():
                input["eval_symbols"] = {
                    k.lower(): str(v) for k, v in input["eval_symbols"].items()
                }
            if list(input) == ["original_shape"] and flip():
                block["inputs"][name] = input["original_shape"]
            elif "original_shape" in input and flip():
                data[f"{subnet}.{name}"] = input.pop("original_shape")
            elif name == "states_1" and flip():
                block["inputs"]["states"] = {"1": block["inputs"].pop(name)}
    return data


@given(models_with_registries, st.data())
def test_the_schemas_accept_whatever_the_loader_accepts(pair, data):
    model, registry = pair
    written = data.draw(respelt(registry.to_dict()))
    document = read_document(written)
    assert (document.faults, document.registry) == ([], registry)
    assert rm.Registry.model_validate(written) == registry
    GENERAL.validate(written)
    jsonschema.Draft7Validator(rm.json_schema(model)).validate(written)


def places(value):
    for key in (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    ):
        yield value, key
        yield from places(value[key])


@given(models_with_registries, st.data())
def test_schema_and_loader_refuse_the_same_structural_faults(pair, data):
    written = pair[1].to_dict()
    parent, key = data.draw(st.sampled_from(list(places(written))))
    strange = [
        None,
        True,
        -3,
        2.5,
        7,
        "word",
        "a;b",
        "a.B",
        "",
        [],
        [[]],
        ["A"],
        [1],
        {},
        {"nonsense": 1},
    ]
    if isinstance(parent, dict) and data.draw(st.booleans()):
        parent[data.draw(st.sampled_from(["nonsense", "not a symbol", "a.b", ""]))] = parent.pop(
            key
        )
    else:
        parent[key] = data.draw(st.sampled_from(strange))
    assert GENERAL.is_valid(written) == (not read_document(written).faults) == validates(written)


def validates(data):
    try:
        rm.Registry.model_validate(data)
    except ValueError:
        return False
    return True


@pytest.mark.parametrize(
    "text",
    [
        "encodr: {}",
        "encoder: {inputs: {audio: {}}}",
        "encoder: {outputs: {output: {}}}",
        "encoder: {outputs_keep: [output]}",
        "encoder: {inputs: {length: {collapse_dims: [AUDIO_SIGNAL__BATCH]}}}",
    ],
)
def test_the_models_own_schema_flags_a_wrong_name(text):
    assert GENERAL.is_valid(yaml.safe_load(text))
    assert not jsonschema.Draft7Validator(rm.json_schema(LOCKS["asr"])).is_valid(
        yaml.safe_load(text)
    )


def test_the_model_itself_has_the_schema_of_a_file():
    own = jsonschema.Draft7Validator(rm.Registry.model_json_schema())
    assert own.is_valid({"net": {"inputs": {"x": ["B", 3]}}, "net.y": [1]})
    assert not own.is_valid({"net": {"inpts": {}}})
