"""An open ONNX file: its graph in memory, its weights left on disk."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from remodeler.model.errors import RemodelerError
from remodeler.onnxgraph.file import wire
from remodeler.onnxgraph.file.external_data import weight_files
from remodeler.onnxgraph.file.placeholders import RAW_DATA, Placeholders
from remodeler.onnxgraph.file.protos import ModelProto, TensorProto
from remodeler.onnxgraph.file.wire import Piece, Span
from remodeler.schema.atomic import replacing

LARGEST_LOADED = 8192  # bytes of one tensor's data; shapes, axes and scales are far below it
_DATA_FIELDS = frozenset({4, 5, 6, 7, RAW_DATA, 10, 11})
_CHUNK = 1 << 20
_LARGEST_MODEL = 2**31 - 1


class OnnxFile:
    """`model` may be edited freely, and then saved.

    The `raw_data` of a large tensor holds a short ticket for its data, so the weight follows its
    tensor through renaming, copying and moving. `save` trades each ticket back.
    """

    def __init__(self, path: Path, stream: BinaryIO) -> None:
        self.path = path
        self._stream = stream
        self._stamp = self._current_stamp()
        self._tickets = Placeholders()
        light = self._read_without_weights()
        self.model = ModelProto.FromString(light)
        if not self.model.HasField("graph"):
            raise wire.WireError("it holds no graph")
        # The files of external data, which are never opened. Most models are spared the search.
        self.weight_files = weight_files(self.model, path) if b"location" in light else []

    def save(self, path: Path) -> None:
        """Write the model whole or not at all. `path` may be the source, which is then closed."""
        pieces = self._tickets.redeem(self.model.SerializeToString())
        if sum(p.size if isinstance(p, Span) else len(p) for p in pieces) > _LARGEST_MODEL:
            raise RemodelerError(f"cannot write {path}: it would pass protobuf's limit of 2 GB")
        with replacing(path) as target:
            for piece in pieces:
                if isinstance(piece, Span):
                    self._copy(piece, target)
                else:
                    target.write(piece)
            if self._current_stamp() != self._stamp:
                raise RemodelerError(f"{self.path} was changed by another program while in use")
            if path.exists() and path.samefile(self.path):
                self._stream.close()  # Windows replaces no file that is open

    def span_of(self, tensor: TensorProto) -> Span | None:
        """Where the file has the field with a large tensor's data. None for one that is loaded."""
        return self._tickets.span_of(tensor.raw_data)

    def _current_stamp(self) -> tuple[int, int]:
        status = os.fstat(self._stream.fileno())
        return status.st_size, status.st_mtime_ns

    def _read_without_weights(self) -> bytes:
        if self._stamp[0] == 0:
            raise wire.WireError("it is empty")
        with mmap.mmap(self._stream.fileno(), 0, access=mmap.ACCESS_READ) as mapped:

            def elide(start: int, end: int) -> list[Piece]:
                data = _large_data(mapped, start, end)
                if data is None:
                    return [mapped[start:end]]
                ticket = self._tickets.issue(Span(data.start, data.end - data.start))
                ticket = wire.header(RAW_DATA, len(ticket)) + ticket
                pieces: list[Piece] = [mapped[start : data.start], ticket, mapped[data.end : end]]
                if hasattr(mmap, "MADV_DONTNEED"):
                    mapped.madvise(mmap.MADV_DONTNEED)  # the system maps pages around each read
                return pieces

            pieces = wire.rewrite_tensors(mapped, lambda a, b: b - a > LARGEST_LOADED, elide)
            return b"".join(piece for piece in pieces if isinstance(piece, bytes))

    def _copy(self, span: Span, target: BinaryIO) -> None:
        self._stream.seek(span.offset)
        for done in range(0, span.size, _CHUNK):
            target.write(self._stream.read(min(_CHUNK, span.size - done)))


def _large_data(buffer: wire.Buffer, start: int, end: int) -> wire.Field | None:
    """The field that holds all of a tensor's data, if there is one and it is large."""
    data = None
    for field in wire.fields(buffer, start, end):
        if field.end > end:
            raise wire.WireError(f"the tensor at byte {start} is damaged")
        if field.number in _DATA_FIELDS:
            if data is not None:
                return None
            data = field
    return data if data and data.end - data.body > LARGEST_LOADED else None


@contextmanager
def open_model(path: Path) -> Iterator[OnnxFile]:
    """Open a file for as long as it may be saved."""
    try:
        stream = path.open("rb")
    except OSError as error:
        raise RemodelerError(f"cannot read {path}: {error.strerror}") from None
    with stream:
        try:
            file = OnnxFile(path, stream)
        except wire.WireError as error:
            raise RemodelerError(f"{path} is not a whole ONNX model: {error}") from None
        except DecodeError:
            raise RemodelerError(f"{path} is not a whole ONNX model: it is damaged") from None
        except OSError as error:
            raise RemodelerError(f"cannot read {path}: {error.strerror}") from None
        yield file
