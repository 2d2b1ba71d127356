"""Gives converted files the registry's names, and packs them as the signatures of one."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from remodeler.backends.litert.reader import DEFAULT_ENTRY, outline
from remodeler.backends.mobile.entries import Entry, entry_name, texts_of
from remodeler.model.signature import SubnetSignature

_ALIGNMENT = 64
_MOST_INLINE = 2**30  # FlatBuffers ends at 2 GiB, and LiteRT finds weights behind it by offset


def pack(parts: Sequence[tuple[Path, SubnetSignature]], path: Path) -> None:
    packed = _Packed()
    for part, contract in parts:
        packed.add(flatbuffer_utils.read_model_from_bytearray(part.read_bytes()), part, contract)
    for key, text in texts_of([contract for _, contract in parts], DEFAULT_ENTRY).items():
        packed.metadata[key] = packed.buffer(text.encode())
    packed.write(path)


class _Packed:
    def __init__(self) -> None:
        self._model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()], signatureDefs=[]
        )
        self._places: dict[bytes, int] = {}
        self.metadata: dict[str, int] = {}

    def buffer(self, data: Any) -> int:
        if data is None or not len(data):
            return 0
        key = hashlib.sha256(data).digest()
        if key not in self._places:
            self._places[key] = len(self._model.buffers)
            self._model.buffers.append(schema.BufferT(data=np.frombuffer(data, np.uint8)))
        return self._places[key]

    def add(self, part: Any, path: Path, contract: SubnetSignature) -> None:
        model, (signature,) = self._model, part.signatureDefs
        entry = outline(path).entries[0]
        _name(signature, part.subgraphs[signature.subgraphIndex], entry, contract)
        graphs, codes = len(model.subgraphs), len(model.operatorCodes)
        signature.subgraphIndex += graphs
        for graph in part.subgraphs:
            for tensor in graph.tensors:
                tensor.buffer = self.buffer(part.buffers[tensor.buffer].data)
            for op in graph.operators or ():
                op.opcodeIndex += codes
                for options in filter(None, (op.builtinOptions, op.builtinOptions2)):
                    _shift_graphs(options, graphs)
        for each in part.metadata or ():
            if each.name == b"min_runtime_version":
                self._need_runtime(bytes(part.buffers[each.buffer].data))
            elif each.name == b"keep_stablehlo_constant":
                self.metadata[each.name.decode()] = self.buffer(part.buffers[each.buffer].data)
        model.subgraphs += part.subgraphs
        model.operatorCodes += part.operatorCodes or []
        model.signatureDefs.append(signature)

    def _need_runtime(self, version: bytes) -> None:
        before = self._model.buffers[self.metadata.get("min_runtime_version", 0)].data
        versions = [version] if before is None else [version, bytes(before)]
        newest = max(versions, key=lambda v: [int(n or 0) for n in v.strip(b"\0").split(b".")])
        self.metadata["min_runtime_version"] = self.buffer(newest)

    def write(self, path: Path) -> None:
        model = self._model
        model.metadata = [schema.MetadataT(name=k, buffer=i) for k, i in self.metadata.items()]
        weights = [
            (buffer, buffer.data)
            for i, buffer in enumerate(model.buffers)
            if i and i not in self.metadata.values()
        ]
        if sum(len(data) for _, data in weights) <= _MOST_INLINE:
            weights = []
        for buffer, data in weights:
            buffer.data, buffer.offset, buffer.size = None, 1, len(data)
        with path.open("wb") as stream:
            stream.write(_serialized(model))
            for buffer, data in weights:
                stream.write(bytes(-stream.tell() % _ALIGNMENT))
                buffer.offset = stream.tell()
                stream.write(data)
            if weights:
                stream.seek(0)
                stream.write(_serialized(model))


def _serialized(model: Any) -> Any:
    """The generated code aligns weights to 4 bytes, where the schema asks for 16."""
    import flatbuffers

    class Aligning(flatbuffers.Builder):  # type: ignore[misc]
        def CreateNumpyVector(self, x: Any) -> Any:
            self.Prep(16, x.nbytes)
            return super().CreateNumpyVector(x)

    builder = Aligning(sum(len(b.data) + 64 for b in model.buffers if b.data is not None) + 2**20)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return memoryview(builder.Bytes)[builder.Head() :]


def _name(signature: Any, graph: Any, entry: Entry, contract: SubnetSignature) -> None:
    """An app may find a tensor by the signature, by its own name, or by its position."""
    signature.signatureKey = entry_name(contract, DEFAULT_ENTRY)
    graph.name = signature.signatureKey
    for place, tensor in enumerate(graph.tensors):
        tensor.name = f"{_module_of((tensor.name or b'').decode())};{place}"
    for side, ports, tensors in (
        ("outputs", entry.outputs, contract.outputs),
        ("inputs", entry.inputs, contract.inputs),
    ):
        places = {t.name: port.place for t, port in zip(tensors, ports, strict=True)}
        for name, place in places.items():
            graph.tensors[place].name = name
        setattr(graph, side, list(places.values()))
        setattr(signature, side, [schema.TensorMapT(*pair) for pair in places.items()])


def _module_of(name: str) -> str:
    """The converter lists each fused op's modules as `package.Class_attribute`, from ours down."""
    longest = max(name.split(";"), key=len)
    if "/" not in longest:
        return name.partition(";")[0]
    return ".".join(each.rpartition(".")[2].partition("_")[2] for each in longest.split("/")[3:])


def _shift_graphs(options: Any, by: int) -> None:
    """A loop, a branch or a composite op names other graphs by their positions."""
    for field, value in list(vars(options).items()):
        if field.endswith("SubgraphIndex") or field == "subgraph":
            setattr(options, field, value + by)
        elif field.endswith("SubgraphIndices"):
            setattr(options, field, [index + by for index in value])
