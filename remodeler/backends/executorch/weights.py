"""Finds the narrowest type of a `.pte` file's weights, most of which lie in XNNPACK's graphs."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from remodeler.backends.mobile.tables import Table, root_of

# The positions of fields in the schemas of ExecuTorch and of its XNNPACK graphs.
_PROGRAM_METHODS, _PROGRAM_SEGMENTS, _METHOD_OPS, _METHOD_DELEGATES = 1, 4, 6, 7
_GRAPH_VALUES, _QUANTIZED_VALUE, _IN_SEGMENT = 2, 2, 1
_SEGMENTS_START, _GRAPH_START = 24, 10  # places in the two headers
_TYPES = {"int4": {8, 10}, "int8": {3, 4, 6, 9}, "float16": {2}}


def narrowest_weights(path: Path) -> str:
    with root_of(path, b"ET", "ExecuTorch") as program:
        methods = program.tables(_PROGRAM_METHODS)
        codes = {code for method in methods for code in _type_codes(program, method)}
        ops = {op.text(0) for method in methods for op in method.tables(_METHOD_OPS)}
    found = {name for name, own in _TYPES.items() if own & codes}
    found |= {"int4" if "4bit" in op else "int8" for op in ops if op.startswith("quantized")}
    return next((name for name in _TYPES if name in found), "float32")


def _type_codes(program: Table, method: Table) -> Iterator[int]:
    def number_at(place: int, size: int) -> int:
        return int.from_bytes(program.file[place : place + size], "little")

    for delegate in method.tables(_METHOD_DELEGATES):
        data = delegate.table(1)
        if delegate.text(0) != "XnnpackBackend" or data.number(0, "B") != _IN_SEGMENT:
            continue
        segment = program.tables(_PROGRAM_SEGMENTS)[data.number(1, "I")]
        start = number_at(_SEGMENTS_START, 8) + segment.number(0, "Q")
        start += number_at(start + _GRAPH_START, 4)
        for value in Table(program.file, start + number_at(start, 4)).tables(_GRAPH_VALUES):
            is_quantized = value.number(0, "B") == _QUANTIZED_VALUE
            yield (value.table(1).table(0) if is_quantized else value.table(1)).number(0, "h")
