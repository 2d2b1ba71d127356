"""The entries of an output's `postprocess`: how each is read, written and described."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from remodeler.model.fields import (
    AXIS_SCHEMA,
    COUNT_SCHEMA,
    read_axis,
    read_count,
    read_name,
    read_text,
)
from remodeler.model.transforms import NUMBER_SCHEMA, read_number

FUNCTIONS = ("softmax", "log_softmax", "sigmoid", "l2_normalize", "argmax", "mean")  # take an axis
_WITH_NUMBERS = {"top_k": "5", "scale": "255", "offset": "1", "clip": "[0, 255]"}
_NAMES = (*FUNCTIONS, *_WITH_NUMBERS, "round")
_ALONE = (*FUNCTIONS, "round")


class Postprocess(NamedTuple):
    """One entry. Only the `FUNCTIONS` have an axis other than the last."""

    function: str
    axis: int = -1
    numbers: tuple[float, ...] = ()
    mask: str | None = None

    @property
    def is_pointwise(self) -> bool:
        return self.function in ("sigmoid", "scale", "offset", "clip", "round")

    @property
    def drops_axis(self) -> bool:
        return self.function in ("argmax", "mean")

    def __str__(self) -> str:
        words = [self.function, " to ".join(map(str, self.numbers))]
        if self.axis >= 0:
            words.append(f"on axis {self.axis}")
        if self.mask is not None:
            words.append(f"where {self.mask} is not 0")
        return " ".join(filter(None, words))


def _read_entries(value: object) -> tuple[Postprocess, ...]:
    if isinstance(value, Postprocess) or not isinstance(value, list | tuple):
        return (_read_entry(value),)
    return tuple(map(_read_entry, value))


def _read_entry(value: object) -> Postprocess:
    if isinstance(value, Postprocess):
        return value
    if not isinstance(value, Mapping):
        function = _read_function(value)
        if function not in _ALONE:
            raise ValueError(
                f"`{function}` needs a value: `{{{function}: {_WITH_NUMBERS[function]}}}`"
            )
        return Postprocess(function)
    named = {key: item for key, item in value.items() if key != "mask"}
    if len(named) != 1:
        raise ValueError(f"expected one function, found {len(named)}; several go in a list")
    ((name, given),) = named.items()
    function = _read_function(name)
    if "mask" in value and function != "mean":
        raise ValueError(f"only `mean` takes a `mask`, and this is `{function}`")
    if function in FUNCTIONS:
        mask = read_name(value["mask"]) if "mask" in value else None
        return Postprocess(function, read_axis(given), mask=mask)
    if function == "round":
        raise ValueError("`round` takes no value")
    if function == "clip":
        if not (isinstance(given, list | tuple) and len(given) == 2):
            raise ValueError("`clip` takes its least and its greatest value, as in `[0, 255]`")
        return Postprocess(function, numbers=tuple(map(read_number, given)))
    return Postprocess(
        function, numbers=((read_count if function == "top_k" else read_number)(given),)
    )


def _read_function(value: object) -> str:
    return read_text(value, f"one of {', '.join(_NAMES)}", "|".join(_NAMES))


def _write_entries(entries: Sequence[Postprocess]) -> Any:
    written = list(map(_write_entry, entries))
    return written[0] if len(written) == 1 else written


def _write_entry(entry: Postprocess) -> Any:
    function, axis, numbers, mask = entry
    if numbers:
        return {function: list(numbers) if function == "clip" else numbers[0]}
    if mask is not None:
        return {function: axis, "mask": mask}
    return function if axis == -1 else {function: axis}


def _part(schema: WithJsonSchema, description: str, example: object) -> dict[str, Any]:
    return {**(schema.json_schema or {}), "description": description, "examples": [example]}


_PAIR = {"type": "array", "items": NUMBER_SCHEMA.json_schema, "minItems": 2, "maxItems": 2}
_NAME = {"type": ["string", "number", "boolean", "null"], "minLength": 1}
_ENTRY = {
    "type": ["string", "object"],
    "pattern": f"^({'|'.join(_ALONE)})$",
    "patternErrorMessage": f"Write one of {', '.join(_ALONE)}.",
    "properties": {
        **{name: _part(AXIS_SCHEMA, "The axis.", 1) for name in FUNCTIONS},
        "mask": _part(WithJsonSchema(_NAME), "The input that is 0 where `mean` skips.", "mask"),
        "top_k": _part(COUNT_SCHEMA, "How many of the last axis's greatest values stay.", 5),
        "scale": _part(NUMBER_SCHEMA, "What each value is multiplied by.", 255),
        "offset": _part(NUMBER_SCHEMA, "What is added to each value.", 1),
        "clip": _part(WithJsonSchema(_PAIR), "The least and the greatest value.", [0, 255]),
    },
    "additionalProperties": False,
    "minProperties": 1,
    "if": {"required": ["mask"]},
    "then": {"required": ["mean"], "maxProperties": 2},
    "else": {"maxProperties": 1},
}
PostprocessField = Annotated[
    tuple[Postprocess, ...],
    PlainValidator(_read_entries),
    PlainSerializer(_write_entries),
    WithJsonSchema(
        {
            **_ENTRY,
            "type": ["string", "object", "array"],
            "items": {**_ENTRY, "examples": list(_ALONE)},
        }
    ),
]
