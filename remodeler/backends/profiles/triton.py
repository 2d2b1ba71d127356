"""Triton's `config.pbtxt`, for a subnet's ONNX export."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from math import inf

from remodeler.backends.profiles.profile import Profile
from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import Span, beyond_spans, span
from remodeler.dims import symbols_of
from remodeler.model.signature import SubnetSignature, TensorSignature
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import listing, quoted
from remodeler.targets.rules.triton import DATA_TYPES, implicit_states, leading_symbol


def model_config(signature: SubnetSignature, batch_symbols: Collection[str]) -> Profile:
    contract = Contract(signature)
    tensors = (*signature.inputs, *signature.outputs)
    batch = leading_symbol([tensor.shape for tensor in tensors])
    obstacle = _why_unbatched(contract, batch, batch_symbols)
    implicit = implicit_states(contract, batch_symbols)
    fed = {*implicit, *implicit.values()}
    if batch and any(len(tensor.shape) == 1 for tensor in tensors if tensor.name in fed):
        obstacle = (
            obstacle or "a state has no axis but the batch, and Triton cannot reshape a state"
        )
    most = int(contract.ranges[batch].greatest) if batch and not obstacle else 0
    lines = [
        f"name: {_string(signature.name)}",
        'backend: "onnxruntime"',
        f"max_batch_size: {most}",
    ]
    for side, listed in (("input", signature.inputs), ("output", signature.outputs)):
        kept = implicit if side == "input" else implicit.values()
        for tensor in (tensor for tensor in listed if tensor.name not in kept):
            fields = _fields(contract, tensor, is_batched=most > 0)
            lines += [f"{side} {{", *(f"  {field}" for field in fields), "}"]
    notes = [f"`max_batch_size` is 0, since {obstacle}"] if obstacle else []
    if implicit:
        states = (f"  {line}" for line in _state_lines(contract, implicit, is_batched=most > 0))
        lines += ["sequence_batching {", *states, "}"]
    notes += _state_notes(signature, implicit)
    limited = [
        name
        for name, sizes in contract.ranges.items()
        if sizes.least < sizes.greatest and not (most and name == batch)
        if not sizes.covers(SymbolRange())
    ]
    if limited:
        notes.append(f"Triton takes any size for -1, and will not check {listing(limited)}")
    if asked := beyond_spans(contract):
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


def _state_lines(
    contract: Contract, implicit: Mapping[str, str], *, is_batched: bool
) -> Iterator[str]:
    """Triton keeps these between the requests of a sequence, and callers never see them."""
    signature = contract.signature
    for slot, tensor in enumerate(signature.inputs):
        if output := implicit.get(tensor.name):
            spans = [span(contract, dim) for dim in tensor.shape[is_batched:]] or [Span(1, 1)]
            kind, is_stored = DATA_TYPES[tensor.dtype], tensor.name in signature.stored_states
            first = f'data_file: "input_{slot}"' if is_stored else "zero_data: true"
            yield from (
                "state {",
                f"  input_name: {_string(tensor.name)}",
                f"  output_name: {_string(output)}",
                f"  data_type: {kind}",
                f"  dims: {[least if least == greatest else -1 for least, greatest in spans]}",
                "  initial_state {",
                f"    name: {_string(tensor.name)}",
                f"    data_type: {kind}",
                f"    dims: {[max(least, 1) for least, _ in spans]}",
                f"    {first}",
                "  }",
                "}",
            )


def _state_notes(signature: SubnetSignature, implicit: Collection[str]) -> Iterator[str]:
    if varying := [name for name in signature.states if name not in implicit]:
        yield (
            f"callers pass {listing(varying)} and feed back the result, since Triton would start "
            "a state of varying size with a row of zeros, and batch it with longer ones"
        )
    for slot, tensor in enumerate(signature.inputs):
        if tensor.name in implicit and tensor.name in signature.stored_states:
            yield (
                f"write the first value of {quoted(tensor.name)} into the model's folder: "
                f"numpy.load({f'{signature.name}.onnx.states.npz'!r})[{tensor.name!r}]"
                f".tofile('initial_state/input_{slot}')"
            )
    if implicit and "." in signature.name:
        yield "each variant is a model of its own in Triton, which hands no state between models"


def _string(text: str) -> str:
    """In protobuf's text format."""
    spelt = (f"\\{c}" if c in '"\\' else c if c.isprintable() else _octal(c) for c in text)
    return f'"{"".join(spelt)}"'


def _octal(character: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in character.encode())
