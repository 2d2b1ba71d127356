"""The keys of `$build`, which names a registry's model and its targets, and their JSON Schema."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, WithJsonSchema

from remodeler.model.draft7 import Draft7
from remodeler.model.fields import Name, VariantName
from remodeler.model.forms import Schema, also_allow
from remodeler.model.frozen import EMPTY, Frozen, Map
from remodeler.model.keys import key
from remodeler.model.provider_flags import BUILT_IN_FLAGS
from remodeler.targets.common_options import CommonOptions
from remodeler.targets.options import Options
from remodeler.targets.table import FORMATS, TARGETS

_Flag = Annotated[str, WithJsonSchema({"type": "string", "examples": list(BUILT_IN_FLAGS)})]


class BuildKeys(Frozen):
    """The model that this registry is for, and what `remodeler build` makes of it."""

    model: Name = key(
        "Any MODEL. A path is relative to this file, and a factory is called from its folder.",
        *("model.py:build", "model.onnx", "hf:openai/whisper-tiny"),
        default=...,
    )
    revision: Name | None = key(
        "A branch, tag or commit of a hub model. `hf:NAME@REVISION` says the same.", "main"
    )
    args: Map[Name, Any] = key(
        "A factory's arguments, each read as `--arg` reads it.", {"size": "small"}, default=EMPTY
    )
    flags: tuple[_Flag, ...] = key("A provider's flags.", ["split_joint_decoder"], default=())
    targets: Map[VariantName, Any] = key(
        "What to build, each under a name of your own.",
        {"server": {"to": "onnx"}},
        default=EMPTY,
        snippets={"a target": {"${1:name}": {"to": "${2:onnx}"}}},
    )


class TargetKeys(Frozen):
    """One export. It also takes the options of its format."""

    to: str = key(f"The format to write: {', '.join(FORMATS)}.", *FORMATS, default=...)
    output: Name | None = key(
        "Its folder, relative to this file; `build/NAME` by default. No other target may share it.",
        "dist/server",
    )
    inputs: Map[Name, Name] = key(
        "A `.npy` file for each input where a made-up value would not be valid.",
        {"tokens": "tokens.npy"},
        default=EMPTY,
    )


def build_definitions() -> Schema:
    """The options of each format come from their fields, as the flags of `export` do."""
    block, target = _schema_of(BuildKeys), _schema_of(TargetKeys)
    target["properties"] |= _schema_of(CommonOptions)["properties"]
    target["properties"]["to"] |= {"type": ["string"], "enum": list(FORMATS)}
    target["allOf"] = []
    for name in FORMATS:
        own = dict(_own_options(TARGETS[name].options))
        names = {"enum": [*target["properties"], *own]}
        is_this = {"properties": {"to": {"const": name}}, "required": ["to"]}
        target["allOf"].append({"if": is_this, "then": {"properties": own, "propertyNames": names}})
    del target["additionalProperties"]
    block["properties"]["targets"]["additionalProperties"] = {"$ref": "#/definitions/BuildTarget"}
    return {"Build": block, "BuildTarget": target}


def _own_options(options: type[Options]) -> Iterator[tuple[str, Schema]]:
    properties = _schema_of(options)["properties"]
    for name, flag in options.flags():
        schema, help = properties[name], " ".join(flag.help.split())
        is_turned = options.model_fields[name].default is True  # the help is that of `--no-…`
        schema["description"] = f"With `false`: {help}" if is_turned else help[0].upper() + help[1:]
        if flag.choices and "items" in schema:
            schema["items"]["enum"] = list(flag.choices)
        elif flag.choices:
            schema["enum"] = [*flag.choices, None]
        yield name, schema


def _schema_of(model: type[BaseModel]) -> Schema:
    """The reader takes every scalar as text, so an editor must not mind how YAML types one."""
    schema = model.model_json_schema(schema_generator=Draft7)
    schema.pop("title", None)
    for name, value in schema["properties"].items():
        for each in filter(None, (value, value.get("items"))):
            kinds = also_allow(each, "null")["type"]
            if {"boolean", "integer", "number"} & {*kinds}:
                also_allow(each, "string")
            elif "string" in kinds and name != "to":
                also_allow(each, "number")
    return schema
