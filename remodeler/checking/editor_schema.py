"""The whole JSON Schema of a registry: its subnets' keys, and `$build` with each target's."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from remodeler.model.registry import BUILD
from remodeler.model.signature import SubnetSignature
from remodeler.schema.json_schema import boundary_schema
from remodeler.targets.build_block import build_definitions


def json_schema(signatures: Iterable[SubnetSignature] | None = None) -> dict[str, Any]:
    """The registry's JSON Schema. With signatures, it knows that model's names and shapes."""
    schema = boundary_schema(signatures)
    definitions = schema["definitions"] | json.loads(json.dumps(build_definitions()))
    schema["definitions"] = dict(sorted(definitions.items()))
    schema["properties"][BUILD] = {"$ref": "#/definitions/Build"}
    return schema
