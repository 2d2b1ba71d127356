"""An entry point is a signature in LiteRT, and a method in ExecuTorch. Here it meets a contract."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from remodeler.backends.reader import all_embedded
from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import Span, span
from remodeler.model.errors import VerificationError
from remodeler.model.signature import SubnetSignature, TensorSignature, shape_text
from remodeler.model.spelling import counted, full_listing, quoted
from remodeler.schema.signature_file import CONTRACT_KEY, signatures_text


class Port(NamedTuple):
    """An input or an output, as the file declares it."""

    name: str | None
    dtype: str
    shape: Sequence[Span]
    place: int  # its index among the graph's tensors


class Entry(NamedTuple):
    name: str
    inputs: Sequence[Port]
    outputs: Sequence[Port]


class Outline(NamedTuple):
    """What a file says of itself."""

    entries: Sequence[Entry]
    contract_text: str | None
    default: str  # the name of the entry point of a subnet that has no variants

    def contracts(self, path: Path) -> list[SubnetSignature]:
        """Other tools keep the metadata of a file whose boundary they change."""
        contracts = all_embedded(self.contract_text, path)
        try:
            for contract in contracts:
                self.entry_for(contract, by_name=True)
        except VerificationError:
            return []
        return contracts

    def entry_for(self, due: SubnetSignature, *, by_name: bool = False) -> Entry:
        """With its ports in the order of `due`. Raises where it has another boundary."""
        named, wanted = {each.name: each for each in self.entries}, entry_name(due, self.default)
        entry = named.get(wanted) or named.get(due.name)
        if entry is None and len(named) == 1 and not by_name:
            entry = self.entries[0]
        if entry is None:
            raise VerificationError(
                f"it has no entry point {quoted(wanted)}, but {full_listing(named) or 'none'}; "
                "a variant of that name in the registry is compared with each"
            )
        inputs = _matched("input", entry.inputs, due.inputs, by_name)
        outputs = _matched("output", entry.outputs, due.outputs, by_name)
        for fault in _faults(Contract(due), inputs, outputs):
            raise VerificationError(fault)
        return Entry(entry.name, inputs, outputs)


def entry_name(contract: SubnetSignature, default: str) -> str:
    return contract.name.partition(".")[2] or default


def texts_of(contracts: Sequence[SubnetSignature], default: str) -> dict[str, str]:
    """A file has one metadata, so a key on which the variants differ is `variant.key`."""
    texts = {}
    for contract in contracts:
        for key, text in contract.artifact_metadata.items():
            is_shared = all(other.artifact_metadata.get(key) == text for other in contracts)
            texts[key if is_shared else f"{entry_name(contract, default)}.{key}"] = text
    return texts | {CONTRACT_KEY: signatures_text(contracts)}


def _matched(
    side: str, ports: Sequence[Port], tensors: Sequence[TensorSignature], by_name: bool
) -> Sequence[Port]:
    """By position, where the file has names of its own, such as `args_0`."""
    if len(ports) != len(tensors):
        raise VerificationError(f"it has {counted(len(ports), side)}, and not {len(tensors)}")
    named, due = {port.name: port for port in ports}, [tensor.name for tensor in tensors]
    if named.keys() == set(due):
        return [named[name] for name in due]
    if any(named) and (by_name or named.keys() & due):
        raise VerificationError(
            f"its {side}s are {full_listing(named)}, and not {full_listing(due)}"
        )
    return ports


def _faults(contract: Contract, inputs: Sequence[Port], outputs: Sequence[Port]) -> Iterator[str]:
    due = contract.signature
    for side, ports, tensors in (("input", inputs, due.inputs), ("output", outputs, due.outputs)):
        for port, tensor in zip(ports, tensors, strict=True):
            told = f"its {side} {quoted(tensor.name)} is {port.dtype} {shape_text(port.shape)}"
            if port.dtype != tensor.dtype or len(port.shape) != len(tensor.shape):
                yield f"{told}, and not {tensor}"
            for dim, own in zip(tensor.shape, port.shape, strict=False):
                # An output's sizes are seen when it runs, and its `span` may be too wide.
                if (side == "input" or isinstance(dim, int)) and not _covers(
                    own, needed := span(contract, dim)
                ):
                    advice = "" if isinstance(dim, int) else f", where {dim} is {needed}"
                    yield f"{told}, and not {tensor}{advice}"


def _covers(own: Span, needed: Span) -> bool:
    if own.greatest is None or needed.greatest is None:
        return own.greatest is None
    return own.least <= needed.least and needed.greatest <= own.greatest
