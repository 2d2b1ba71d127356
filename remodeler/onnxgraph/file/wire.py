"""Protobuf's wire format: just enough to swap the data of tensors and leave every other byte."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache
from mmap import mmap
from typing import NamedTuple, TypeAlias

Buffer: TypeAlias = bytes | mmap

# For each kind of message, the fields through which it can hold a tensor.
_CHILDREN = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}
_NAME_FIELDS = {"node": (3, 2), "tensor": (8,)}  # a node without a name goes by its output
_VARINT, _FIXED64, DELIMITED, _FIXED32 = 0, 1, 2, 5
_MAX_DEPTH = 100  # protobuf's own limit


class WireError(ValueError):
    """The bytes are no protobuf message."""


class Field(NamedTuple):
    number: int
    wire_type: int
    start: int  # of the tag
    body: int
    end: int


class Span(NamedTuple):
    """Bytes that stay where they are until they are written. Their owner reads `offset`."""

    offset: int
    size: int


Piece: TypeAlias = bytes | Span


def fields(buffer: Buffer, position: int, end: int) -> Iterator[Field]:
    """The fields of a message. The last one may claim to run past `end`."""
    while position < end:
        tag, body = _read_varint(buffer, position, end)
        wire_type = tag & 7
        if wire_type == DELIMITED:
            size, body = _read_varint(buffer, body, end)
            after = body + size
        elif wire_type == _VARINT:
            after = _read_varint(buffer, body, end)[1]
        elif wire_type in (_FIXED64, _FIXED32):
            after = body + (8 if wire_type == _FIXED64 else 4)
        else:
            raise WireError(f"byte {position} starts no protobuf field")
        yield Field(tag >> 3, wire_type, position, body, after)
        position = after


@lru_cache(maxsize=1024)
def header(number: int, size: int) -> bytes:
    """What precedes the body of a length-delimited field."""
    return _varint(number << 3 | DELIMITED) + _varint(size)


def rewrite_tensors(
    buffer: Buffer,
    enters: Callable[[int, int], bool],
    rewrite: Callable[[int, int], list[Piece]],
) -> list[Piece]:
    """The model, with `rewrite` applied to each tensor whose enclosing byte ranges it `enters`."""

    def message(kind: str, start: int, end: int, depth: int) -> list[Piece]:
        if kind == "tensor":
            return rewrite(start, end)
        if depth > _MAX_DEPTH:
            raise WireError("its graphs are nested too deeply")
        children = _CHILDREN[kind]
        pieces: list[Piece] = []
        for field in fields(buffer, start, end):
            if field.end > end:
                raise WireError(f"it is cut short{_place_of_cut(buffer, kind, field, end)}")
            nested = field.number in children and field.wire_type == DELIMITED
            if nested and enters(field.body, field.end):
                inner = message(children[field.number], field.body, field.end, depth + 1)
                size = sum(p.size if isinstance(p, Span) else len(p) for p in inner)
                pieces += [buffer[start : field.start], header(field.number, size), *inner]
                start = field.end
        return [*pieces, buffer[start:end]]

    return message("model", 0, len(buffer), 0)


def _place_of_cut(buffer: Buffer, kind: str, cut: Field, end: int) -> str:
    """The nodes and the tensor that the end falls in, as far as their names were written."""
    places = []
    while cut.wire_type == DELIMITED and cut.number in _CHILDREN[kind]:
        kind = _CHILDREN[kind][cut.number]
        found: list[Field] = []
        try:
            for field in fields(buffer, cut.body, end):
                found.append(field)
        except WireError:
            pass
        whole = {f.number: f for f in found if f.end <= end}
        if name := _name_of(buffer, kind, whole):
            places.append(f" in {kind} `{name}`")
        elif kind == "graph" and 1 in whole:
            last = {f.number: f for f in fields(buffer, whole[1].body, whole[1].end)}
            places.append(f" after node `{_name_of(buffer, 'node', last)}`")
        if not found or found[-1].end <= end:
            break
        cut = found[-1]
    return ",".join(places)


def _name_of(buffer: Buffer, kind: str, whole: dict[int, Field]) -> str:
    named = (whole[number] for number in _NAME_FIELDS.get(kind, ()) if number in whole)
    names = (buffer[f.body : min(f.end, f.body + 200)].decode(errors="replace") for f in named)
    return next(filter(None, names), "")


def _read_varint(buffer: Buffer, position: int, end: int) -> tuple[int, int]:
    value = shift = 0
    while position < end and shift < 70:
        byte = buffer[position]
        position += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, position
        shift += 7
    raise WireError(f"it is cut short at byte {position}")


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 127:
        encoded.append(value & 127 | 128)
        value >>= 7
    return bytes([*encoded, value])
