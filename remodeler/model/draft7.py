"""Writes the pydantic models as JSON Schema draft-07."""

from __future__ import annotations

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from remodeler.model.forms import also_allow


class Draft7(GenerateJsonSchema):
    """The draft that editors understand."""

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
