"""Describes how each field of an op is stored. Its table in the schema has the same names."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import fields
from enum import Enum, auto
from functools import lru_cache
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from remodeler.dims import Dim, parse_dim
from remodeler.ir import ops
from remodeler.ir.dtypes import DTYPES
from remodeler.ir.file.ir_generated import ENUMS
from remodeler.ir.graph import Graph, Layout, Shape


class Kind(Enum):
    SCALAR = auto()
    MEMBER = auto()  # of an enum
    INTEGERS = auto()
    FLOATS = auto()
    DIM = auto()
    DIMS = auto()
    ACTIVATION = auto()
    GRAPH = auto()


class Field(NamedTuple):
    name: str
    accessor: str  # as flatc spells the name
    type: Any
    kind: Kind
    members: tuple[str, ...]  # by their numbers


_KINDS: dict[Any, Kind] = {
    bool: Kind.SCALAR,
    int: Kind.SCALAR,
    float: Kind.SCALAR,
    tuple[int, ...]: Kind.INTEGERS,
    tuple[float, ...]: Kind.FLOATS,
    Dim: Kind.DIM,
    Shape: Kind.DIMS,
    ops.Activation | None: Kind.ACTIVATION,
    Graph: Kind.GRAPH,
}


def _numbered(names: Iterable[str]) -> tuple[str, ...]:
    """The names, in the order of the schema's enum that has just these."""
    wanted = set(names)
    enums = ({name.lower(): number for name, number in enum.items()} for enum in ENUMS.values())
    (numbers,) = (enum for enum in enums if enum.keys() == wanted)
    return tuple(sorted(wanted, key=numbers.__getitem__))


def _fields(op: type[ops.Op]) -> tuple[Field, ...]:
    hints, found = get_type_hints(op), []
    for name in (field.name for field in fields(op)):
        accessor, hint = name.title().replace("_", ""), hints[name]
        if name == "dtype":
            found.append(Field(name, accessor, hint, Kind.MEMBER, DATA_TYPES))
        elif get_origin(hint) is Literal:
            found.append(Field(name, accessor, hint, Kind.MEMBER, _numbered(get_args(hint))))
        else:
            found.append(Field(name, accessor, hint, _KINDS[hint], ()))
    return tuple(found)


DATA_TYPES = _numbered(DTYPES)
LAYOUTS = tuple(map(Layout, _numbered(Layout)))
FIELDS = {op: _fields(op) for op in ops.OPS}
TAGS: dict[type[ops.Op], int] = {op: ENUMS["Parameters"][op.__name__] for op in ops.OPS}


@lru_cache(maxsize=4096)
def read_dim(text: str) -> Dim:
    return int(text) if text.removeprefix("-").isdecimal() else parse_dim(text)
