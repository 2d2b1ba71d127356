"""Short stand-ins for the data of large tensors, so that protobuf never copies a weight."""

from __future__ import annotations

import os
import struct

from remodeler.onnxgraph.file import wire
from remodeler.onnxgraph.file.wire import Piece, Span

RAW_DATA = 9  # the number of that field in a tensor
_SPAN = struct.Struct("<QQ")


class Placeholders:
    """A ticket is a tensor's `raw_data`. Its span stands for the whole field, header and all."""

    def __init__(self) -> None:
        self._mark = os.urandom(16)

    def issue(self, span: Span) -> bytes:
        return self._mark + _SPAN.pack(*span)

    def span_of(self, data: bytes, start: int = 0) -> Span | None:
        if not data.startswith(self._mark, start):
            return None
        return Span(*_SPAN.unpack_from(data, start + len(self._mark)))

    def redeem(self, light: bytes) -> list[Piece]:
        """The serialized model, with a span in the place of each ticket."""

        def restore(start: int, end: int) -> list[Piece]:
            for field in wire.fields(light, start, end):
                if field.number == RAW_DATA and (span := self.span_of(light, field.body)):
                    return [light[start : field.start], span, light[field.end : end]]
            return [light[start:end]]

        return wire.rewrite_tensors(light, lambda a, b: light.find(self._mark, a, b) >= 0, restore)
