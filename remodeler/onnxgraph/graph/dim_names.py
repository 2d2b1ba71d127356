"""Rewrites the names of the dims that a model declares."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from remodeler.onnxgraph.file.protos import ModelProto, TypeProto
from remodeler.onnxgraph.file.walk import all_graphs

WORD = re.compile(r"[^\W\d][\w.]*")


def respell_dims(model: ModelProto, spellings: Mapping[str, str]) -> None:
    """`spellings` are for whole dims, and for the symbols in any other.

    Dims that differ keep different names, since a runtime shares buffers by them.
    """

    def operand(match: re.Match[str]) -> str:
        text = spellings.get(match[0], match[0])
        return text if WORD.fullmatch(text) else f"({text})"

    names, taken = dict(spellings), set(spellings.values())
    for graph in all_graphs(model.graph):
        for info in (*graph.input, *graph.output, *graph.value_info):
            for dim in _named_dims(info.type):
                if dim.dim_param not in names:
                    text = WORD.sub(operand, dim.dim_param)
                    while text in taken:
                        text = f"({text})"
                    taken.add(text)
                    names[dim.dim_param] = text
                dim.dim_param = names[dim.dim_param]


def _named_dims(kind: TypeProto) -> Iterator[Any]:
    while (case := kind.WhichOneof("value")) in ("sequence_type", "optional_type"):
        kind = getattr(kind, case).elem_type
    return (dim for dim in kind.tensor_type.shape.dim if dim.dim_param)
