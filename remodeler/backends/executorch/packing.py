"""Packs lowered programs as the methods of one file, with its texts as constant methods."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from executorch.exir import schema
from executorch.exir._serialize._named_data_store import NamedDataStore
from executorch.exir._serialize._program import (
    PTEFile,
    deserialize_pte_binary,
    serialize_pte_binary,
)

from remodeler.backends.executorch.reader import DEFAULT_ENTRY
from remodeler.backends.mobile.entries import entry_name, texts_of
from remodeler.model.signature import SubnetSignature


def pack(parts: Sequence[tuple[Path, SubnetSignature]], path: Path) -> None:
    """XNNPACK's weights are named by their hashes, so the store keeps equal ones once."""
    constants, changing, named = _Buffers(), _Buffers(), NamedDataStore()
    methods, blobs = list[Any](), list[Any]()
    for part, contract in parts:
        file = deserialize_pte_binary(part.read_bytes())
        program = file.program
        method = program.execution_plan[0]
        method.name = entry_name(contract, DEFAULT_ENTRY)
        for tensor in (value.val for value in method.values):
            if isinstance(tensor, schema.Tensor) and (index := tensor.data_buffer_idx):
                if tensor.allocation_info is None:
                    tensor.data_buffer_idx = constants.place_of(program.constant_buffer[index])
                else:
                    tensor.data_buffer_idx = changing.place_of(file.mutable_data[index])
        for delegate in method.delegates:
            blobs.append(program.backend_delegate_data[delegate.processed.index])
            delegate.processed.index = len(blobs) - 1
        if file.named_data:
            named.merge_named_data_store(file.named_data)
        methods.append(method)
    taken = {method.name for method in methods}
    texts = texts_of([contract for _, contract in parts], DEFAULT_ENTRY)
    methods += [_giving(key, text) for key, text in texts.items() if key not in taken]
    program.execution_plan, program.backend_delegate_data = methods, blobs
    program.constant_buffer = constants.listed
    file = PTEFile(program, changing.listed, named.get_named_data_store_output())
    with path.open("wb") as stream:
        serialize_pte_binary(file, extract_delegate_segments=True).write_to_file(stream)


class _Buffers:
    def __init__(self) -> None:
        self.listed = [schema.Buffer(b"")]  # the index 0 stands for none
        self._places: dict[bytes, int] = {}

    def place_of(self, buffer: Any) -> int:
        key = hashlib.sha256(buffer.storage).digest()
        if key not in self._places:
            self._places[key] = len(self.listed)
            self.listed.append(buffer)
        return self._places[key]


def _giving(name: str, text: str) -> Any:
    return schema.ExecutionPlan(
        name=name,
        container_meta_type=schema.ContainerMetadata("", ""),
        values=[schema.EValue(schema.String(text))],
        inputs=[],
        outputs=[0],
        chains=[schema.Chain(inputs=[], outputs=[], instructions=[], stacktrace=None)],
        operators=[],
        delegates=[],
        non_const_buffer_sizes=[0],
    )
