"""Triton's `config.pbtxt`, for a subnet's ONNX export."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from math import inf

from remodeler.backends.profiles.profile import Profile
from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import beyond_spans, span
from remodeler.dims import symbols_of
from remodeler.model.signature import SubnetSignature, TensorSignature
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import listing, quoted
from remodeler.targets.rules.triton import DATA_TYPES, leading_symbol


def model_config(signature: SubnetSignature, batch_symbols: Collection[str]) -> Profile:
    contract = Contract(signature)
    tensors = (*signature.inputs, *signature.outputs)
    batch = leading_symbol([tensor.shape for tensor in tensors])
    obstacle = _why_unbatched(contract, batch, batch_symbols)
    most = int(contract.ranges[batch].greatest) if batch and not obstacle else 0
    lines = [
        f"name: {_string(signature.name)}",
        'backend: "onnxruntime"',
        f"max_batch_size: {most}",
    ]
    for side, listed in (("input", signature.inputs), ("output", signature.outputs)):
        for tensor in listed:
            fields = _fields(contract, tensor, is_batched=most > 0)
            lines += [f"{side} {{", *(f"  {field}" for field in fields), "}"]
    notes = [f"`max_batch_size` is 0, since {obstacle}"] if obstacle else []
    limited = [
        name
        for name, sizes in contract.ranges.items()
        if sizes.least < sizes.greatest and not (most and name == batch)
        if not sizes.covers(SymbolRange())
    ]
    if limited:
        notes.append(f"Triton takes any size for -1, and will not check {listing(limited)}")
    elif asked := beyond_spans(contract):
        notes.append(f"Triton will not check that {' or that '.join(asked)}")
    return Profile("\n".join(lines), notes)


def _why_unbatched(contract: Contract, name: str | None, batches: Collection[str]) -> str | None:
    """Triton joins requests along the first axis, into any size up to `max_batch_size`."""
    if name is None:
        present = [each for each in contract.ranges if each in batches]
        told = (
            f"{listing(present)} is not the first axis, and that alone, of every input and output"
        )
        return told if present else None
    sizes = contract.ranges[name]
    if name not in batches:
        return f"{quoted(name)} is not known as a batch; if it is one, rename it to `BATCH`"
    if sizes.greatest == inf:
        return f"{quoted(name)} has no maximum"
    if sizes.greatest < 2 or not sizes.covers(SymbolRange(max=int(sizes.greatest))):
        return f"{quoted(name)} is {sizes}, and a batch that Triton forms has any size from 1"
    if len(contract.rows[0] if contract.rows and name in contract.rows[0] else ()) > 1 or any(
        name in symbols_of(each.margin) and len(symbols_of(each.margin)) > 1
        for each in contract.assertions.values()
    ):
        return f"the sizes of {quoted(name)} depend on other symbols"
    if any(
        contract.objection({name: size}) for size in range(1, min(int(sizes.greatest), 4096) + 1)
    ):
        return f"an assertion rules out some sizes of {quoted(name)}"
    return None


def _fields(contract: Contract, tensor: TensorSignature, *, is_batched: bool) -> Iterator[str]:
    spans = (span(contract, dim) for dim in tensor.shape[is_batched:])
    dims = [least if least == greatest else -1 for least, greatest in spans]
    yield f"name: {_string(tensor.name)}"
    yield f"data_type: {DATA_TYPES[tensor.dtype]}"
    yield f"dims: {dims or [1]}"
    # With no batch, Triton refuses an empty reshape; its onnxruntime backend takes [1] as a scalar.
    if is_batched and not dims:
        yield "reshape: { shape: [] }"


def _string(text: str) -> str:
    """In protobuf's text format."""
    spelt = (f"\\{c}" if c in '"\\' else c if c.isprintable() else _octal(c) for c in text)
    return f'"{"".join(spelt)}"'


def _octal(character: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in character.encode())
