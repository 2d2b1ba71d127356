"""`check --schema` applies a team's own JSON Schema, on top of the registry's rules."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import jsonschema
import referencing
import yaml
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT7

from remodeler.model.diagnostic import Diagnostic, error
from remodeler.model.errors import RegistryError, RemodelerError, cause_of
from remodeler.model.registry import Registry
from remodeler.model.spelling import printable
from remodeler.schema.document import read_tree
from remodeler.schema.source import Source
from remodeler.schema.tree import Unreadable


class TeamSchema:
    """It sees the long form, with symbols uppercased, so one rule covers every spelling."""

    def __init__(self, path: Path) -> None:
        self.path = path
        schema = _load(path)
        kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft7Validator)
        try:
            kind.check_schema(schema)
        except jsonschema.SchemaError as problem:
            raise RemodelerError(f"{path} is no JSON Schema: {problem.message}") from None
        if isinstance(schema, dict):  # so that a reference is to a file beside it
            schema = {**schema, "$id": schema.get("$id", path.resolve().as_uri())}
        self.validator = kind(schema, registry=referencing.Registry(retrieve=_retrieve))  # type: ignore[call-arg]

    def findings(self, registry: Registry) -> Iterator[Diagnostic]:
        try:
            problems = list(self.validator.iter_errors(registry.to_dict()))
        except (Unresolvable, RecursionError) as cause:
            message = f"{self.path} has a `$ref` that cannot be followed: {cause_of(cause)}"
            raise RemodelerError(message) from None
        for problem in problems:
            rule = problem.schema if isinstance(problem.schema, dict) else {}
            help = rule.get("description") or f"this is a rule of {self.path}"
            text = problem.message if len(problem.message) < 300 else f"…{problem.message[-200:]}"
            yield error(
                "team-schema", tuple(problem.absolute_path), printable(text), printable(help)
            )


def _load(path: Path) -> Any:
    try:
        source = Source.read(path)
        read_tree(source)  # for its limits and its messages
        text = source.text or ""
        schema = json.loads(text) if path.suffix.lower() == ".json" else yaml.safe_load(text)
    except RegistryError as refusal:
        raise RemodelerError(f"the schema {path}: {refusal.diagnostics[0].message}") from None
    except Unreadable as refusal:
        raise RemodelerError(f"the schema {path}: {refusal.fault.diagnostic.message}") from None
    except (ValueError, yaml.YAMLError) as problem:
        raise RemodelerError(f"the schema {path}: {cause_of(problem)}") from None
    if not isinstance(schema, dict | bool):
        raise RemodelerError(f"{path} is no JSON Schema: it is not a mapping")
    return schema


def _retrieve(uri: str) -> referencing.Resource[Any]:
    address = urlsplit(uri)
    if address.scheme != "file":
        raise RemodelerError(f"{uri} is no local file, and `check` fetches nothing")
    return referencing.Resource.from_contents(_load(Path(url2pathname(address.path))), DRAFT7)
