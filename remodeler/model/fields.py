"""The scalar types of registries and signatures: how each is read, and its JSON Schema.

The reader hands over every scalar as the text that was typed. An editor's parser does not, so the
schemas also admit what YAML makes of a name such as `12`, `NO` or `null`.
"""

from __future__ import annotations

import re
from datetime import date
from math import isinf
from typing import Annotated, Any, TypeAlias

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from remodeler.dims import Dim, DimSyntaxError, Expr, parse_dim
from remodeler.model.dtypes import CASTABLE
from remodeler.model.spelling import quoted

MAX_NAME_LENGTH = 1000
MAX_SIZE = 2**63 - 1

Number: TypeAlias = bool | int | float
Constant: TypeAlias = Number | tuple["Constant", ...]

_WHOLE = r"[0-9][0-9_]*(\.0*)?"
_SIZE = rf"^\s*\+?{_WHOLE}\s*$"
_AXIS = rf"^\s*[+-]?{_WHOLE}\s*$"
_VARIANT = r"[A-Za-z0-9_-]+"
_SYMBOL = r"^\s*[A-Za-z_][A-Za-z0-9_]*\s*$"
DIM_CHARACTERS = r"[A-Za-z0-9_\s+*/%(),-]"
DECIMAL = r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?"
_DIM = rf"{_SIZE}|^{DIM_CHARACTERS}+$"
_BIND = r"^[\s\S]+\.\s*[A-Za-z_][A-Za-z0-9_]*\s*$"
_LINE_BREAKS = "\n\r\v\f\x85\u2028\u2029"
_EXTENSION = f"^[^;{_LINE_BREAKS}]+$"
_NUMBER = rf"^\s*({DECIMAL}|[+-]?\.?(inf|Inf|INF)|true|True|TRUE|false|False|FALSE)\s*$"
_AS_TYPED = ["string", "number", "boolean"]


def read_text(value: object, expected: str, pattern: str | None = None) -> str:
    text = _scalar(value, expected)
    if len(text) > MAX_NAME_LENGTH:
        raise ValueError(f"the text is past the limit of {MAX_NAME_LENGTH} characters")
    if not text or (pattern and not re.fullmatch(pattern, text, re.ASCII)):
        raise ValueError(f"expected {expected}, found {quoted(text) if text else 'nothing'}")
    return text


def _scalar(value: object, expected: str = "text") -> str:
    if value is None or isinstance(value, bool):
        value = "null" if value is None else str(value).lower()
    if not isinstance(value, str | int | float | date):
        found = "a mapping" if isinstance(value, dict) else "a list"
        raise ValueError(f"expected {expected}, found {found}")
    text = str(value)
    if not text.isascii() and re.search("[\ud800-\udfff]", text):
        raise ValueError(f"{quoted(text)} holds half of a surrogate pair")
    return text


def _whole(text: str) -> int:
    number = int(text.partition(".")[0].replace("_", ""))
    if abs(number) > MAX_SIZE:
        raise ValueError("the number is past the limit of 64 bits")
    return number


def read_name(value: object) -> str:
    return read_text(value, "a name")


def read_subnet_name(value: object) -> str:
    name = read_name(value)
    if "." in name or name in ("$schema", "$build"):
        reason = "it holds a dot, or is `$schema` or `$build`"
        raise ValueError(f"{quoted(name)} cannot name a subnet: {reason}")
    return name


def read_variant_name(value: object) -> str:
    return read_text(value, "a variant's name (letters, digits, `_` and `-`)", _VARIANT)


def read_boundary_name(value: object) -> str:
    """That of a subnet, or `subnet.variant`."""
    subnet, _, variant = (name := read_name(value)).partition(".")
    return name if subnet and re.fullmatch(_VARIANT, variant) else read_subnet_name(name)


def read_symbol(value: object) -> str:
    return read_text(value, "a symbol (letters, digits and `_`)", _SYMBOL).strip().upper()


def _read_size(value: object) -> int:
    return _whole(read_text(value, "a whole number from 0", _SIZE))


def read_axis(value: object) -> int:
    return _whole(read_text(value, "an axis index", _AXIS))


def read_dim(value: object) -> Dim:
    if isinstance(value, Expr) or (type(value) is int and 0 <= value <= MAX_SIZE):
        return value
    dim = parsed_dim(read_text(value, "a size or a symbol", _DIM))
    if isinstance(dim, int) and dim < 0:
        raise ValueError(f"expected a size or a symbol, found {dim}: a dynamic axis has a name")
    return dim


def parsed_dim(text: str) -> Dim:
    if re.fullmatch(_AXIS, text):
        return _whole(text)
    try:
        return parse_dim(text.upper())
    except DimSyntaxError as error:
        raise ValueError(f"{quoted(text)} is no dim: {error}") from None


def _read_bind(value: object) -> str:
    owner, _, symbol = read_text(value, "`input.SYMBOL`", _BIND).rpartition(".")
    return f"{owner}.{read_symbol(symbol)}"


def _read_cast(value: object) -> str:
    dtype = read_text(value, "a dtype")
    if dtype not in CASTABLE:
        raise ValueError(f"expected one of {', '.join(CASTABLE)}; found {quoted(dtype)}")
    return dtype


def _read_dtype(value: object) -> str:
    return read_text(value or "", "a dtype in NumPy's spelling", r"^[a-z][a-z0-9_]*$")


def _read_extension(value: object) -> str:
    return read_text(value, "one statement, with no `;` and no line break", _EXTENSION)


def _read_constant(value: object) -> Constant:
    if isinstance(value, list | tuple):
        return tuple(map(_read_constant, value))
    text = read_text(value, "a number, a boolean or a list of them", _NUMBER).strip().lower()
    if text in ("true", "false"):
        return text == "true"
    if text.lstrip("+-").isdigit() and len(text) <= 21:
        return int(text)
    return float(text.replace(".inf", "inf"))


def _schema(types: list[str], **keywords: Any) -> WithJsonSchema:
    return WithJsonSchema({"type": types, **keywords})


def patterned(types: list[str], pattern: str, message: str, **keywords: Any) -> WithJsonSchema:
    return _schema(types, pattern=pattern, patternErrorMessage=message, **keywords)


def write_dim(dim: Dim) -> int | str:
    return dim if isinstance(dim, int) else str(dim)


def _write_constant(value: Constant) -> object:
    if isinstance(value, tuple):
        return list(map(_write_constant, value))
    return str(value) if isinf(value) else value  # JSON has no infinity; the reader takes the word


Name = Annotated[str, PlainValidator(read_name), _schema([*_AS_TYPED, "null"], minLength=1)]
VariantName = Annotated[
    str,
    PlainValidator(read_variant_name),
    patterned(["string"], f"^{_VARIANT}$", "Use letters, digits, _ and -."),
]
BoundaryName = Annotated[
    str,
    PlainValidator(read_boundary_name),
    patterned(["string"], rf"^[^.]+(\.{_VARIANT})?$", "Write subnet, or subnet.variant."),
]
SubnetName = Annotated[
    str,
    PlainValidator(read_subnet_name),
    patterned(["string"], r"^[^.]+$", "A subnet's name holds no dot."),
]
Symbol = Annotated[
    str,
    PlainValidator(read_symbol),
    patterned(
        ["string", "boolean", "null"], _SYMBOL, "A symbol is letters, digits and _, as in BATCH."
    ),
]
Size = Annotated[
    int,
    PlainValidator(_read_size),
    patterned(["integer", "string"], _SIZE, "A size is a whole number from 0.", minimum=0),
]
AXIS_SCHEMA = patterned(["integer", "string"], _AXIS, "An axis is an index, such as 0 or -1.")
Axis = Annotated[int, PlainValidator(read_axis), AXIS_SCHEMA]
AnyText = Annotated[str, PlainValidator(_scalar), _schema(_AS_TYPED)]
DimField = Annotated[
    Dim,
    PlainValidator(read_dim),
    PlainSerializer(write_dim),
    patterned(
        ["integer", "string", "boolean", "null"],
        _DIM,
        "A dim is a size, a symbol or an expression, such as 80, TIME or PAST + SEQ.",
        minimum=0,
    ),
]
BindTarget = Annotated[
    str,
    PlainValidator(_read_bind),
    patterned(["string"], _BIND, "Write input.SYMBOL or subnet.input.SYMBOL, as in audio.TIME."),
]
Cast = Annotated[str, PlainValidator(_read_cast), _schema(["string"], enum=list(CASTABLE))]
DType = Annotated[str, PlainValidator(_read_dtype), _schema(["string"])]
Extension = Annotated[
    str,
    PlainValidator(_read_extension),
    patterned([*_AS_TYPED, "null"], _EXTENSION, "An extension has no ; and no line break."),
]
ConstantField = Annotated[
    Any,
    PlainValidator(_read_constant),
    PlainSerializer(_write_constant, when_used="json"),
    patterned([*_AS_TYPED, "array"], _NUMBER, "A constant is a number, a boolean or a list."),
]


def read_count(value: object) -> int:
    if (count := _whole(read_text(value, "a whole number from 1", _SIZE))) < 1:
        raise ValueError("expected a whole number from 1, found 0")
    return count


COUNT_SCHEMA = patterned(["integer", "string"], _SIZE, "Write a whole number from 1.", minimum=1)
Count = Annotated[int, PlainValidator(read_count), COUNT_SCHEMA]


def one_of(*words: str) -> tuple[PlainValidator, WithJsonSchema]:
    """The marks of a field that holds one of these words."""
    expected, pattern = f"one of {', '.join(words)}", "|".join(words)
    read = PlainValidator(lambda value: read_text(value, expected, pattern))
    return read, _schema(["string"], enum=list(words))


def _read_flag(value: object) -> bool:
    return read_text(value, "true or false", _FLAG).lower() == "true"


_FLAG = "^(true|True|TRUE|false|False|FALSE)$"
Flag = Annotated[
    bool,
    PlainValidator(_read_flag),
    patterned(["boolean", "string"], _FLAG, "Write true or false."),
]
