"""The values of the keys that transform a tensor: how each is read, written and described."""

from dataclasses import dataclass
from math import inf, isfinite
from typing import Annotated, NamedTuple, TypeAlias

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from remodeler.dims import Dim, Expr, symbols_of
from remodeler.model.fields import (
    DECIMAL,
    DIM_CHARACTERS,
    parsed_dim,
    patterned,
    read_text,
    write_dim,
)
from remodeler.model.keys import Rules, key

CHANNELS = {"rgb": 3, "bgr": 3, "gray": 1}

_LAYOUT = r"^(\s*[A-Za-z][A-Za-z\s]*|[A-Za-z\s]*->[A-Za-z1\s]*)$"
_ORDER = "([rR][gG][bB]|[bB][gG][rR])"
_COLOR = rf"^\s*({_ORDER}(\s*->\s*{_ORDER})?|[gG][rR][aA][yY])\s*$"
_SELECTION = f"^({DIM_CHARACTERS}+|{DIM_CHARACTERS}*:{DIM_CHARACTERS}*)$"
_PER_CHANNEL = "a number, or one for each channel"
_DECIMAL = rf"^\s*{DECIMAL}\s*$"


class Arrow(NamedTuple):
    """`MODEL -> BOUNDARY`, or the left side alone."""

    model: str
    boundary: str | None

    def __str__(self) -> str:
        return self.model if self.boundary is None else f"{self.model} -> {self.boundary}".strip()


@dataclass(frozen=True)
class Span:
    """`start:stop`, as in Python."""

    start: Dim | None
    stop: Dim | None

    def __str__(self) -> str:
        return ":".join("" if end is None else str(end) for end in (self.start, self.stop))


Selection: TypeAlias = Dim | Span


def ends_of(selection: Selection) -> tuple[Dim | None, ...]:
    return (selection.start, selection.stop) if isinstance(selection, Span) else (selection,)


def symbols_in_selection(selection: Selection) -> frozenset[str]:
    return frozenset().union(*map(symbols_of, ends_of(selection)))


def _arrow(text: str) -> Arrow:
    model, arrow, boundary = "".join(text.lower().split()).partition("->")
    return Arrow(model, boundary if arrow else None)


def _read_layout(value: object) -> Arrow:
    expected = "a letter for each axis, as in `nchw` or `nchw -> hwc`"
    return _arrow(read_text(_spelt(value), expected, _LAYOUT))


def _read_color(value: object) -> Arrow:
    expected = "`rgb`, `bgr`, `gray`, `rgb -> bgr` or `bgr -> rgb`"
    return _arrow(read_text(_spelt(value), expected, _COLOR))


def read_selection(value: object) -> Selection:
    text = read_text(_spelt(value), 'an index or "start:stop", with no step', _SELECTION)
    if ":" not in text:
        return parsed_dim(text)
    return Span(*(parsed_dim(end) if end.strip() else None for end in text.split(":")))


def _spelt(value: object) -> object:
    return str(value) if isinstance(value, Arrow | Span | Expr) else value


def _read_numbers(value: object) -> float | tuple[float, ...]:
    if isinstance(value, list | tuple) and value:
        return tuple(read_number(each, _PER_CHANNEL) for each in value)
    return read_number(value, _PER_CHANNEL)


def read_number(value: object, expected: str = "a number") -> float:
    number = float(read_text(value, expected, _DECIMAL))
    if not isfinite(number):
        raise ValueError("the number is past the limit of 64 bits")
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _write_selection(selection: Selection) -> int | str:
    return str(selection) if isinstance(selection, Span) else write_dim(selection)


NUMBER_SCHEMA = patterned(["number", "string"], _DECIMAL, "Write a number, such as 0.5.")

LayoutField = Annotated[
    Arrow,
    PlainValidator(_read_layout),
    PlainSerializer(str, return_type=str),
    patterned(["string", "boolean"], _LAYOUT, "Write a letter for each axis, as in nchw -> hwc."),
]
ColorField = Annotated[
    Arrow,
    PlainValidator(_read_color),
    PlainSerializer(str, return_type=str),
    patterned(["string"], _COLOR, "Write rgb, bgr, gray, rgb -> bgr or bgr -> rgb."),
]
SelectionField = Annotated[
    Selection,
    PlainValidator(read_selection),
    PlainSerializer(_write_selection),
    patterned(["integer", "string", "boolean"], _SELECTION, 'Write an index, or "start:stop".'),
]
NumberField = Annotated[
    float,
    PlainValidator(lambda value: read_number(value)),
    PlainSerializer(lambda n: n),
    NUMBER_SCHEMA,
]
_Numbers = Annotated[
    float | tuple[float, ...],
    PlainValidator(_read_numbers),
    PlainSerializer(lambda value: list(value) if isinstance(value, tuple) else value),
    WithJsonSchema(
        {
            **(NUMBER_SCHEMA.json_schema or {}),
            "type": ["number", "string", "array"],
            "items": NUMBER_SCHEMA.json_schema,
            "minItems": 1,
        }
    ),
]


class Normalization(Rules):
    """The model gets `(x / divide_by - mean) / std`. A list is in the model's order of channels."""

    divide_by: _Numbers | None = key("What the input is divided by first.", 255)
    mean: _Numbers | None = key("What is then subtracted.", [0.485, 0.456, 0.406])
    std: _Numbers | None = key("What the result is divided by.", [0.229, 0.224, 0.225])

    @property
    def parts(self) -> dict[str, tuple[float, ...]]:
        """All three, each as one number or as one for each channel."""
        neutral = {"divide_by": 1, "mean": 0, "std": 1}
        given = {name: neutral[name] if value is None else value for name, value in self}
        return {name: v if isinstance(v, tuple) else (v,) for name, v in given.items()}

    @property
    def affine(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """The same as `x * factor + offset`. Each is one number where all channels agree."""
        count = max(map(len, self.parts.values()))
        rows = zip(*(part * (count // len(part)) for part in self.parts.values()), strict=False)
        pairs = [
            (1 / by / std, -mean / std + 0) if by and std else (inf, inf) for by, mean, std in rows
        ]
        factor, offset = (p[:1] if len(set(p)) == 1 else p for p in zip(*pairs, strict=True))
        return factor, offset

    @property
    def is_far_from_zero(self) -> bool:
        """Whether `x * factor + offset` would lose digits, as a difference of large numbers."""
        return max(map(abs, self.affine[1])) > 8

    @property
    def operations(self) -> list[tuple[str, tuple[float, ...]]]:
        """At most one `Mul` and one `Add`, in the order that rounds least."""
        factor, offset = self.affine
        if self.is_far_from_zero:
            by, mean, _ = self.parts.values()
            channels = range(max(len(by), len(mean)))
            offset = tuple(-mean[i % len(mean)] * by[i % len(by)] for i in channels)
        both = [("Mul", factor)] if factor != (1,) else []
        if offset != (0,):
            both.append(("Add", offset))
        return both[::-1] if self.is_far_from_zero else both

    def __str__(self) -> str:
        return self.text
