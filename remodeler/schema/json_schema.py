"""The JSON Schemas, generated from the models. They keep to draft-07, which editors understand."""

from __future__ import annotations

import json
from collections.abc import Iterable

from pydantic import BaseModel

from remodeler.model.draft7 import Draft7
from remodeler.model.forms import Schema
from remodeler.model.registry import Registry
from remodeler.model.signature import SignatureFile, SubnetSignature
from remodeler.schema.model_schema import specialise

_DRAFT = "http://json-schema.org/draft-07/schema#"


def boundary_schema(signatures: Iterable[SubnetSignature] | None = None) -> Schema:
    """That of a registry, but for the inside of `$build`."""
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


def verification_schema() -> Schema:
    from remodeler.model.evidence import Evidence

    return _generate(Evidence, "shape-remodeler verification")


def schema_text(schema: Schema) -> str:
    return json.dumps(schema, indent=2) + "\n"


def _generate(model: type[BaseModel], title: str) -> Schema:
    generated = model.model_json_schema(
        ref_template="#/definitions/{model}", schema_generator=Draft7
    )
    schema: Schema = json.loads(json.dumps(generated))  # no part is shared with another
    schema["definitions"] = dict(sorted(schema.pop("$defs").items()))
    for each in (schema, *schema["definitions"].values()):
        each.pop("title", None)
    return {"$schema": _DRAFT, "title": title, **schema}
