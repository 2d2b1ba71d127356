"""Reads the inputs of an ONNX graph's signature, as they are declared."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import declared_shapes
from remodeler.dims import Dim, DimSyntaxError, name_of, parse_dim, substitute, symbol, symbols_of
from remodeler.model.errors import RegistryError, RemodelerError
from remodeler.model.naming import as_symbol, axis_symbol
from remodeler.model.signature import SubnetSignature, checked_signature
from remodeler.model.spelling import quoted
from remodeler.onnxgraph.file.protos import ModelProto, ValueInfoProto
from remodeler.onnxgraph.file.walk import initializer_names
from remodeler.onnxgraph.shapes.typeprotos import Declared, declared_dims, describe_type
from remodeler.providers.onnx.containers import type_name
from remodeler.schema.signature_file import CONTRACT_KEY, parse_signatures
from remodeler.schema.source import Source


def input_signature(name: str, model: ModelProto) -> SubnetSignature:
    """With no outputs yet. A file that was exported from here brings its ranges along."""
    stored = set(initializer_names(model.graph))
    infos = [info for info in model.graph.input if info.name not in stored]
    declared = [(info.name, dtype_of(info, "input"), _dims(info)) for info in infos]
    for contract in _stored_contracts(model):
        if _declares(declared, contract):
            return checked_signature({**dict(contract.as_raw()), "name": name, "outputs": ()})
    symbols = _named_symbols([dim for *_, dims in declared for dim in dims if isinstance(dim, str)])
    taken = set(symbols.values())
    has_batch = any(len(dims) > 1 and not isinstance(dims[0], int) for *_, dims in declared)
    inputs = []
    for input, dtype, dims in declared:
        shape: list[Dim] = []
        for axis, dim in enumerate(dims):
            if dim is None:
                is_batch = axis == 0 and (len(dims) > 1 or (has_batch and "int" in dtype))
                taken.add(own := axis_symbol(input, "BATCH" if is_batch else f"DIM{axis}", taken))
                shape.append(symbol(own))
            else:
                shape.append(dim if isinstance(dim, int) else _dim_of(dim, symbols))
        inputs.append({"name": input, "dtype": dtype, "shape": shape})
    return checked_signature({"name": name, "inputs": inputs, "outputs": ()})


def _declares(declared: list[tuple[str, str, list[Declared]]], stored: SubnetSignature) -> bool:
    if [each[:2] for each in declared] != [(t.name, t.dtype) for t in stored.inputs]:
        return False
    contract = Contract(stored)
    return all(
        any(
            len(dims) == len(shape) and all(map(_spells, dims, shape))
            for shape in declared_shapes(contract, tensor.shape)
        )
        for (*_, dims), tensor in zip(declared, stored.inputs, strict=True)
    )


def _spells(declared: Declared, dim: Dim | None) -> bool:
    """An export keeps the names that its source had, such as `batch size` for `BATCH_SIZE`."""
    if not isinstance(declared, str) or isinstance(dim, int | None):
        return declared == dim
    name = name_of(dim)
    return name is None or as_symbol(declared) in (name, re.sub(r"_\d+$", "", name))


def _stored_contracts(model: ModelProto) -> Iterator[SubnetSignature]:
    for entry in model.metadata_props:
        if entry.key == CONTRACT_KEY:
            with suppress(RegistryError):  # the graph itself still says what it takes
                yield from parse_signatures(Source(entry.value))


def _named_symbols(spellings: list[str]) -> dict[str, str]:
    """`batch` and `Batch` are two dims, so they must stay two symbols."""
    symbols = {spelling: spelling for spelling in spellings if as_symbol(spelling) == spelling}
    for spelling in spellings:
        stem = name = as_symbol(spelling)
        serial = 1
        while spelling not in symbols and name in symbols.values():
            serial += 1
            name = f"{stem}_{serial}"
        symbols.setdefault(spelling, name)
    return symbols


def _dim_of(spelling: str, symbols: dict[str, str]) -> Dim:
    """`past + seq` is that sum, where both are dims of their own."""
    with suppress(DimSyntaxError):
        dim = parse_dim(spelling)
        names = symbols_of(dim)
        # Exporters have written `past + 1` on masks that are `past + seq` long.
        is_offset = any(isinstance(dim - symbol(name), int) for name in names)
        if names and names <= symbols.keys() and not is_offset:
            return substitute(dim, {name: symbol(symbols[name]) for name in names})
    return symbol(symbols[spelling])


def dtype_of(info: ValueInfoProto, side: str) -> str:
    dtype = type_name(info.type)
    if dtype is None:
        raise RemodelerError(
            f"{side} {quoted(info.name)} is a {describe_type(info.type)}, and a boundary is made "
            "of tensors, sequences and maps with a type"
        )
    return dtype


def _dims(info: ValueInfoProto) -> list[Declared]:
    dims = declared_dims(info.type) if info.type.HasField("tensor_type") else []
    if dims is None:
        raise RemodelerError(
            f"input {quoted(info.name)} is declared without a shape, so its rank is unknown: "
            "give it in the registry's `source.shapes`"
        )
    return dims
