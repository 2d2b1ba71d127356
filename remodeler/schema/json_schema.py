"""The JSON Schemas, generated from the models. They keep to draft-07, which editors understand."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from remodeler.model.forms import Schema, also_allow
from remodeler.model.registry import Registry
from remodeler.model.signature import SignatureFile, SubnetSignature
from remodeler.schema.model_schema import specialise

_DRAFT = "http://json-schema.org/draft-07/schema#"


def json_schema(signatures: Iterable[SubnetSignature] | None = None) -> dict[str, Any]:
    """The registry's JSON Schema. With signatures, it knows that model's names and shapes."""
    schema = _generate(Registry, "shape-remodeler registry")
    # A constant nests to any depth, which only a definition of its own can say.
    constant = schema["definitions"]["InputRules"]["properties"]["constant"]
    constant["items"] = {"$ref": "#/definitions/Constant"}
    schema["definitions"]["Constant"] = {
        "type": [kind for kind in constant["type"] if kind != "null"],
        **{key: constant[key] for key in ("pattern", "patternErrorMessage", "items")},
    }
    return schema if signatures is None else specialise(schema, list(signatures))


def signatures_schema() -> Schema:
    return _generate(SignatureFile, "shape-remodeler signatures")


def schema_text(schema: Schema) -> str:
    return json.dumps(schema, indent=2) + "\n"


class _Draft7(GenerateJsonSchema):
    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        # A list of types gives an editor one plain error, where `anyOf` gives one for each branch.
        inner = self.generate_inner(schema["schema"])
        if "$ref" in inner:  # draft-07 ignores what stands beside a reference
            inner = {k: v for k, v in self.resolve_ref_schema(inner).items() if k != "title"}
        return also_allow(dict(inner), "null")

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


def _generate(model: type[BaseModel], title: str) -> Schema:
    generated = model.model_json_schema(
        ref_template="#/definitions/{model}", schema_generator=_Draft7
    )
    schema: Schema = json.loads(json.dumps(generated))  # no part is shared with another
    schema["definitions"] = dict(sorted(schema.pop("$defs").items()))
    for each in (schema, *schema["definitions"].values()):
        each.pop("title", None)
    return {"$schema": _DRAFT, "title": title, **schema}
