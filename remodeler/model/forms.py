"""Defines, once each, the alternative forms in which a file may write a value.

A form is attached to a field's type with `Annotated`. It turns what was written into the long form,
for pydantic and for the loader alike, and it widens the field's JSON Schema to match. What it does
not recognise, it leaves for pydantic to refuse.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from pydantic import BaseModel, GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic_core import CoreSchema, core_schema

from remodeler.model.spelling import quoted

Schema: TypeAlias = dict[str, Any]


class Blank(str):
    """Text that YAML takes for no value: nothing at all, `~` or `null`."""


class Flaw(NamedTuple):
    code: str
    message: str
    help: str
    values: tuple[object, ...]  # it is shown at the key of the last of these in the file


def is_blank(value: object) -> bool:
    return value is None or isinstance(value, Blank)


def given_twice(name: object, *values: object) -> Flaw:
    message = f"{quoted(name)} is given twice"
    return Flaw("duplicate-key", message, "merge the two, or remove one", values)


def also_allow(schema: Schema, kind: str) -> Schema:
    types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    schema["type"] = list(dict.fromkeys([*types, kind]))
    if kind == "null" and "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    return schema


class Form:
    def expand(self, value: Any, flaws: list[Flaw]) -> Any:
        """The long form. It changes no argument, and leaves a long form as it is."""
        raise NotImplementedError

    def widen(self, schema: Schema, resolve: Callable[[Schema], Schema]) -> None:
        raise NotImplementedError

    def __get_pydantic_core_schema__(self, source: Any, inner: GetCoreSchemaHandler) -> CoreSchema:
        def expanded(value: Any) -> Any:
            flaws: list[Flaw] = []
            value = self.expand(value, flaws)
            if flaws:
                raise ValueError("; ".join(flaw.message for flaw in flaws))
            return value

        return core_schema.no_info_before_validator_function(expanded, inner(source))

    def __get_pydantic_json_schema__(self, core: CoreSchema, inner: GetJsonSchemaHandler) -> Schema:
        schema = inner(core)
        self.widen(inner.resolve_ref_schema(schema), inner.resolve_ref_schema)
        return schema


class BlankIsAbsent(Form):
    """A block with no value is empty, and a key of it with no value counts as absent."""

    def __init__(self, block: type[BaseModel]) -> None:
        self.block = block

    def expand(self, value: Any, flaws: list[Flaw]) -> Any:
        if not isinstance(value, Mapping):
            return {} if is_blank(value) else value
        blank = [k for k, item in value.items() if is_blank(item) and k in self.block.model_fields]
        return {key: item for key, item in value.items() if key not in blank} if blank else value

    def widen(self, schema: Schema, resolve: Callable[[Schema], Schema]) -> None:
        for each in (schema, *schema["properties"].values()):
            also_allow(each, "null")


class Keys(Form):
    """Keys that `read` makes alike, as `time` and `TIME`, are one key."""

    def __init__(
        self,
        read: Callable[[object], object],
        is_absent: Callable[[object], bool] | None = is_blank,
    ) -> None:
        self.read, self.is_absent = read, is_absent

    def expand(self, value: Any, flaws: list[Flaw]) -> Any:
        return _distinct(self._entries(value), flaws) if isinstance(value, Mapping) else value

    def _entries(self, value: Mapping[Any, Any]) -> Iterator[tuple[Any, Any]]:
        for key, item in value.items():
            try:
                spelt = str(self.read(key))
            except ValueError:
                yield key, item
            else:
                if not (self.is_absent and self.is_absent(item)):
                    yield key if key == spelt else spelt, item

    def widen(self, schema: Schema, resolve: Callable[[Schema], Schema]) -> None:
        if self.is_absent:
            also_allow(resolve(schema["additionalProperties"]), "null")


class ListFor(Form):
    """`audio: [BATCH, 80]` stands for `audio: {KEY: [BATCH, 80]}`."""

    def __init__(self, key: str) -> None:
        self.key = key

    def expand(self, value: Any, flaws: list[Flaw]) -> Any:
        return {self.key: value} if isinstance(value, list | tuple) else value

    def widen(self, schema: Schema, resolve: Callable[[Schema], Schema]) -> None:
        also_allow(schema, "array")["items"] = schema["properties"][self.key]["items"]


class WordFor(Form):
    """`resize: crop` stands for `resize: {KEY: crop}`."""

    def __init__(self, key: str) -> None:
        self.key = key

    def expand(self, value: Any, flaws: list[Flaw]) -> Any:
        return {self.key: value} if isinstance(value, str) and not is_blank(value) else value

    def widen(self, schema: Schema, resolve: Callable[[Schema], Schema]) -> None:
        words = list(filter(None, schema["properties"][self.key]["enum"]))
        schema["patternErrorMessage"] = f"Write one of {', '.join(words)}."
        also_allow(schema, "string")["pattern"] = f"^({'|'.join(words)})$"


class ListOfMappings(Form):
    """`[{A: x}, {B: y}]` stands for `{A: x, B: y}`."""

    def expand(self, value: Any, flaws: list[Flaw]) -> Any:
        if isinstance(value, list | tuple) and all(isinstance(item, Mapping) for item in value):
            return _distinct((entry for item in value for entry in item.items()), flaws)
        return value

    def widen(self, schema: Schema, resolve: Callable[[Schema], Schema]) -> None:
        schema["items"] = dict(schema)
        also_allow(schema, "array")


class Members(Form):
    """`states: {0: x, 1: y}` stands for `states_0: x` and `states_1: y`."""

    def expand(self, value: Any, flaws: list[Flaw]) -> Any:
        return _distinct(self._entries(value), flaws) if isinstance(value, Mapping) else value

    def _entries(self, value: Mapping[Any, Any]) -> Iterator[tuple[Any, Any]]:
        for name, block in value.items():
            keys = block if isinstance(block, Mapping) else {}
            numbers = {key: None for key in keys if str(key).isascii() and str(key).isdigit()}
            if not numbers:
                yield name, block
                continue
            yield from self._entries({f"{name}_{number}": keys[number] for number in numbers})
            if own := {key: item for key, item in keys.items() if key not in numbers}:
                yield name, own

    def widen(self, schema: Schema, resolve: Callable[[Schema], Schema]) -> None:
        block = schema["additionalProperties"]
        resolve(block)["patternProperties"] = {"^[0-9]+$": dict(block)}


class Dotted(Form):
    """`encoder.audio: [BATCH, 80]` stands for `encoder: {SIDE: {audio: {KEY: [BATCH, 80]}}}`."""

    def __init__(self, side: str, key: str) -> None:
        self.side, self.key = side, key

    def expand(self, value: Any, flaws: list[Flaw]) -> Any:
        if not isinstance(value, Mapping):
            return {} if is_blank(value) else value
        subnets = {name: block for name, block in value.items() if "." not in str(name)}
        shapes: dict[str, dict[str, Any]] = {}
        for name, shape in value.items():
            subnet, dot, input = str(name).partition(".")
            if dot and isinstance(shape, list | tuple):
                shapes.setdefault(subnet, {})[input] = shape
            elif dot and not is_blank(shape):
                message = f"{quoted(name)} holds a dot, so it is `subnet.input` and takes a shape"
                help = "a subnet's name holds no dot; keys go under `inputs`, or under `variants`"
                flaws.append(Flaw("invalid-value", message, help, (shape,)))
        for subnet, by_input in shapes.items():
            keys = _opened(subnets, subnet, subnets.get(subnet))
            inputs = _opened(keys, self.side, Members().expand(keys.get(self.side), flaws))
            for input, shape in by_input.items():
                block = _opened(inputs, input, ListFor(self.key).expand(inputs.get(input), flaws))
                if is_blank(block.get(self.key)):
                    block[self.key] = shape
                else:
                    flaws.append(given_twice(f"{subnet}.{input}", block[self.key], shape))
        return subnets

    def widen(self, schema: Schema, resolve: Callable[[Schema], Schema]) -> None:
        inputs = resolve(schema["additionalProperties"])["properties"][self.side]
        shape = resolve(inputs["additionalProperties"])["properties"][self.key]
        also_allow(schema, "null")["propertyNames"] = {"minLength": 1}
        schema["patternProperties"] = {
            r"^[^.]+\.[\s\S]+$": {**shape, "description": "Short for that input's shape."},
            r"^(\.[\s\S]*|[^.]*\.)$": {"type": "null"},
        }


class NoSubnets(Form):
    """`$schema` is for an editor, and `$build` is read by those who know the targets."""

    def expand(self, value: Any, flaws: list[Flaw]) -> Any:
        if isinstance(value, Mapping):
            return {key: item for key, item in value.items() if key not in ("$schema", "$build")}
        return value

    def widen(self, schema: Schema, resolve: Callable[[Schema], Schema]) -> None:
        description = "The JSON Schema that an editor should use. `check` ignores it."
        schema["properties"] = {
            "$schema": {"description": description, "examples": ["./shapes.schema.json"]},
            "$build": {"type": "object"},
        }


def _distinct(entries: Iterable[tuple[Any, Any]], flaws: list[Flaw]) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for key, item in entries:
        if key in found:
            flaws.append(given_twice(key, found[key], item))
        found.setdefault(key, item)
    return found


def _opened(parent: dict[Any, Any], key: str, value: Any) -> dict[Any, Any]:
    """Put a copy of the mapping under the key, where it may be changed."""
    if not (is_blank(value) or isinstance(value, Mapping | BaseModel)):
        return {}  # pydantic refuses what stands there
    parent[key] = opened = {} if is_blank(value) else dict(value)
    return opened
