"""The JSON Schemas, generated from the models. They keep to draft-07, which editors understand."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from remodeler.model.registry import Registry
from remodeler.model.signature import SignatureFile, SubnetSignature
from remodeler.schema.model_schema import Schema, specialise
from remodeler.schema.snippets import SNIPPETS

_DRAFT = "http://json-schema.org/draft-07/schema#"


def json_schema(signatures: Iterable[SubnetSignature] | None = None) -> dict[str, Any]:
    """The registry's JSON Schema. With signatures, it knows that model's names and shapes."""
    generated = _generate(Registry)
    definitions = generated["definitions"]
    for name, definition in definitions.items():
        _allow_empty(definition)
        for key, value in definition["properties"].items():
            _allow_empty(value)
            if (name, key) in SNIPPETS:
                value["defaultSnippets"] = SNIPPETS[name, key]
    _add_short_forms(definitions)
    shape = definitions["InputRules"]["properties"]["original_shape"]
    schema = {
        "$schema": _DRAFT,
        "title": "shape-remodeler registry",
        "description": generated["description"],
        "type": ["object", "null"],
        "properties": {
            "$schema": {
                "description": "The JSON Schema that an editor should use. `check` passes over it.",
                "examples": ["./shapes.schema.json"],
            }
        },
        "propertyNames": {"minLength": 1},
        "patternProperties": {
            r"^[^.]+\.[\s\S]+$": {
                **shape,
                "description": "The short form `subnet.input: [shape]`.",
            },
            r"^(\.[\s\S]*|[^.]*\.)$": {"type": "null"},
        },
        "additionalProperties": _reference("SubnetRules"),
        "definitions": definitions,
    }
    return schema if signatures is None else specialise(schema, list(signatures))


def signatures_schema() -> Schema:
    generated = _generate(SignatureFile)
    return {"$schema": _DRAFT, **generated, "title": "shape-remodeler signatures"}


def schema_text(schema: Schema) -> str:
    return json.dumps(schema, indent=2) + "\n"


class _Draft7(GenerateJsonSchema):
    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        # A list of types gives an editor one plain error, where `anyOf` gives one for each branch.
        return _allow_empty(dict(self.generate_inner(schema["schema"])))

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        keys = dict(self.generate_inner(schema["keys_schema"]))
        del keys["type"]
        values = self.generate_inner(schema["values_schema"])
        return {"type": "object", "propertyNames": keys, "additionalProperties": dict(values)}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])  # an editor would complete `null`

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


def _generate(model: type[BaseModel]) -> Schema:
    generated = model.model_json_schema(
        ref_template="#/definitions/{model}", schema_generator=_Draft7
    )
    schema: Schema = json.loads(json.dumps(generated))  # no part is shared with another
    schema["definitions"] = dict(sorted(schema.pop("$defs").items()))
    for definition in schema["definitions"].values():
        del definition["title"]
    return schema


def _allow_empty(schema: Schema) -> Schema:
    """An empty value means that the key is absent."""
    types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    schema["type"] = list(dict.fromkeys([*types, "null"]))
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    return schema


def _add_short_forms(definitions: Schema) -> None:
    input, subnet = definitions["InputRules"], definitions["SubnetRules"]["properties"]
    keys = input["properties"]
    input["type"].append("array")
    input["items"] = keys["original_shape"]["items"]
    input["patternProperties"] = {"^[0-9]+$": _reference("InputRules")}
    aliases = subnet["renamed_symbols"]
    for by_symbol in (aliases, keys["eval_symbols"], subnet["enumerated_sizes"]["items"]):
        _allow_empty(by_symbol["additionalProperties"])
    aliases["type"].append("array")
    aliases["items"] = {
        "type": "object",
        **{k: aliases[k] for k in ("propertyNames", "additionalProperties")},
    }
    number = {key: keys["constant"][key] for key in ("pattern", "patternErrorMessage")}
    types = [kind for kind in keys["constant"]["type"] if kind != "null"]
    definitions["Constant"] = {"type": types, **number, "items": _reference("Constant")}
    keys["constant"]["items"] = _reference("Constant")


def _reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}
