"""The `.nnef.tgz` file. It holds no time, owner or host, so one model gives the same bytes."""

from __future__ import annotations

import gzip
import re
import shutil
import tarfile
from pathlib import Path

from remodeler.backends.nnef.document import Document
from remodeler.backends.nnef.names import Namer
from remodeler.backends.nnef.tensor_file import tensor_file
from remodeler.schema.signature_file import signatures_text

# A comment for the whole archive, which neither `tar` nor a runtime takes for a file.
CONTRACT_HEADER = "comment"

GRAPH = "graph.nnef"
_CHUNK = 2**22  # gzip copies what it is given


def write_archive(document: Document, path: Path) -> None:
    # Weights barely compress, and inflating them would slow every load.
    with path.open("wb") as file, gzip.GzipFile("", "wb", 0, file, mtime=0) as stream:
        header = {CONTRACT_HEADER: signatures_text([document.contract])}
        stream.write(tarfile.TarInfo.create_pax_global_header(header))
        _add(stream, GRAPH, document.text.encode())
        for label, array in document.variables.items():
            _add(stream, f"{label}.dat", *tensor_file(label, array))
        stream.write(bytes(2 * tarfile.BLOCKSIZE))


def unpack(path: Path, folder: Path) -> None:
    with tarfile.open(path) as members:
        for member in members:
            target = (folder / member.name).resolve()
            is_inside = target.is_relative_to(folder.resolve())  # the archive may be anyone's
            if is_inside and member.isfile() and (content := members.extractfile(member)):
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)


def unpack_with_length_input(path: Path, folder: Path) -> str:
    """The archive's files, with one more input of shape `[0, symbol]`. Gives that new symbol.

    An input's shape is the only way for tract's Python package to learn the length of a stream.
    """
    unpack(path, folder)
    head, _, graph = (folder / GRAPH).read_text("utf-8").rpartition("\ngraph ")
    namer = Namer(re.findall(r"\w+", head + graph))
    name, symbol = namer.fresh("stream"), namer.fresh("stream_length")
    head = head.replace(";\n", f";\nextension tract_symbol {symbol};\n", 1)
    graph = graph.replace(")", f", {name})", 1)
    graph = graph.replace("\n}", f"\n{name} = external<scalar>(shape = [0, {symbol}]);\n}}")
    (folder / GRAPH).write_text(f"{head}\ngraph {graph}", "utf-8")
    return symbol


def _add(stream: gzip.GzipFile, name: str, *parts: bytes | memoryview) -> None:
    member = tarfile.TarInfo(name)
    member.size = sum(map(len, parts))
    stream.write(member.tobuf(tarfile.USTAR_FORMAT))
    for part in parts:
        for start in range(0, len(part), _CHUNK):
            stream.write(part[start : start + _CHUNK])
    stream.write(bytes(-member.size % tarfile.BLOCKSIZE))
