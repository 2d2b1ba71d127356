"""A file holds a FlatBuffer of the graph, then the weights, then a trailer with checksums.

The weights lie outside the FlatBuffer, which could not pass 2 GB. The graph's checksum is checked
on opening. That of the weights takes a pass over all of them, so it is checked on demand.
"""

from __future__ import annotations

import json
import mmap
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from remodeler.ir.file.tables import Reader
from remodeler.model.errors import RemodelerError, cause_of
from remodeler.model.signature import SignatureFile, SubnetSignature
from remodeler.schema.atomic import replacing

VERSION = 1
IDENTIFIER = b"RMIR"
ALIGNMENT = 64

# The sizes of the graph and of the weights, the CRC-32 of each, and `_END`.
_TRAILER = struct.Struct("<QQII8s")
_END = b"RMIR-END"
# What reading raises on bytes that follow no schema.
_UNREADABLE = (struct.error, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)

# Its validator is built on first use, which would otherwise be most of the first opening.
SignatureFile.model_rebuild()


def padding(size: int) -> bytes:
    return bytes(-size % ALIGNMENT)


def write_container(path: Path, graph: bytes, weights: Iterable[memoryview]) -> None:
    """Each weight starts at a multiple of `ALIGNMENT`."""
    graph += padding(len(graph))
    size = checksum = 0
    with replacing(path) as stream:
        stream.write(graph)
        for weight in weights:
            for piece in (weight, padding(weight.nbytes)):
                size += stream.write(piece)
                checksum = zlib.crc32(piece, checksum)
        stream.write(_TRAILER.pack(len(graph), size, zlib.crc32(graph), checksum, _END))


class Container:
    """An open file whose graph is as it was written."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        whole = self._mapped()
        self._check_version(whole)
        body, trailer = whole[: -_TRAILER.size], whole[-_TRAILER.size :]
        if len(trailer) < _TRAILER.size or trailer[-len(_END) :] != _END:
            raise self.damaged("it is cut short, or its end was changed")
        graph_size, weights_size, checksum, self._checksum, _ = _TRAILER.unpack(trailer)
        if graph_size + weights_size != len(body):
            due = graph_size + weights_size + _TRAILER.size
            raise self.damaged(f"it has {len(whole)} bytes, and says that it has {due}")
        graph, self.weights = bytes(body[:graph_size]), body[graph_size:]
        if zlib.crc32(graph) != checksum:
            raise self.damaged("its graph does not match its checksum")
        with self.decoding():
            self.root = Reader(graph).root("Model")

    def check_weights(self) -> None:
        if zlib.crc32(self.weights) != self._checksum:
            raise self.damaged("its weights do not match their checksum")

    def contract(self) -> SubnetSignature:
        with self.decoding():
            (subnet,) = SignatureFile.model_validate(json.loads(self.root.text("Contract"))).subnets
        return subnet

    def damaged(self, cause: str) -> RemodelerError:
        return RemodelerError(f"{self.path} is damaged: {cause}; copy or export it again")

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """A checksum shows no more than that the file is as its writer left it."""
        try:
            yield
        except (*_UNREADABLE, RecursionError) as error:
            raise self.damaged(f"it does not follow the schema ({cause_of(error)})") from None

    def _mapped(self) -> memoryview:
        try:
            with self.path.open("rb") as stream:
                if stream.read(8)[4:] != IDENTIFIER:
                    raise RemodelerError(
                        f"{self.path} is no IR file; `remodeler export --to ir` writes one"
                    )
                # Private, since torch takes no read-only memory. Nothing ever writes to it.
                return memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY))
        except OSError as error:
            raise RemodelerError(f"cannot read {self.path}: {error.strerror}") from None

    def _check_version(self, whole: memoryview) -> None:
        """Before all else, since a later version may end in another way."""
        try:
            version = Reader(whole).root("Model").scalar("Version")
        except _UNREADABLE:
            raise self.damaged("it is cut short, or its start was changed") from None
        if version > VERSION:
            raise RemodelerError(
                f"{self.path} has format version {version}, and this release reads {VERSION}; "
                "upgrade shape-remodeler to a newer release"
            )
        if version < 1:
            raise self.damaged("it has no format version")


def read_contract(path: str | os.PathLike[str]) -> SubnetSignature:
    """The contract of a `.rir` file, all of which is checked against its checksums."""
    container = Container(path)
    container.check_weights()
    return container.contract()
