"""Prints signatures as tables. Every cell is a `Text`, so that no name is taken for markup."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from remodeler.contracts.contract import sizes_text
from remodeler.model.signature import SubnetSignature, TensorSignature
from remodeler.model.spelling import printable, quoted

_UNWRAPPED = 10_000  # a pipe has no edge, and a wrapped name cannot be searched for


def print_signatures_rich(
    signatures: Iterable[SubnetSignature], *, diff: bool = False, console: Console | None = None
) -> None:
    """Print a table for each subnet. With `diff`, each tensor stands beside its RAW self."""
    if console is None:
        console = Console()
        if not console.is_terminal:
            console = Console(width=_UNWRAPPED)
    for signature in signatures:
        raw = signature.raw if diff else None
        console.print(
            Text.assemble((printable(signature.name), "bold"), (f" ({signature.stage})", "dim"))
        )
        console.print(_before_and_after(raw, signature) if raw else _plain(signature))
        for line in _remarks(signature):
            console.print(Text(printable(f" {line}")))
        console.print()


def _table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    return table


def _plain(signature: SubnetSignature) -> Table:
    table = _table("", "name", "dtype", "shape")
    for side, tensors in (("in", signature.inputs), ("out", signature.outputs)):
        for tensor in tensors:
            cells = (side, printable(tensor.name), tensor.dtype, tensor.shape_text)
            table.add_row(*map(Text, cells, ("dim", "cyan", "", "")))
    return table


def _before_and_after(raw: SubnetSignature, signature: SubnetSignature) -> Table:
    table, names = _table("", "before", "after"), signature.model_names or {}
    sides = ("in", raw.inputs, signature.inputs), ("out", raw.outputs, signature.outputs)
    for side, olds, news in sides:
        rest = {tensor.name: tensor for tensor in olds}
        pairs = [(rest.get(names.get(tensor.name, tensor.name)), tensor) for tensor in news]
        used = {before.name for before, _ in pairs if before}
        for before, after in (*pairs, *((t, None) for t in olds if t.name not in used)):
            style = "red" if after is None else "dim" if after == before else "green"
            shown = Text(_described(after) if after else "removed", style)
            table.add_row(Text(side, "dim"), Text(_described(before) if before else ""), shown)
    return table


def _described(tensor: TensorSignature) -> str:
    return f"{printable(tensor.name)}: {tensor}"


def _remarks(signature: SubnetSignature) -> Iterator[str]:
    for tensor in (*signature.inputs, *signature.outputs):
        if told := [f"{key} {text}" for key, text in tensor.transforms.items()]:
            yield f"{tensor.name}: {'; '.join(told)}"
    if signature.detections:
        yield f"detections: {signature.detections.text}"
    for name, fill in signature.removed_inputs.items():
        yield f"{name}: filled with {fill}"
    for input, output in signature.states.items():
        yield f"{input}: state, fed back from {output}"
    for name in signature.stored_states:
        yield f"{name}: its first value is stored beside the artifact"
    for name, sizes in signature.symbols.items():
        yield f"{name}: {sizes}" + ("" if sizes.default is None else f", default {sizes.default}")
    if signature.enumerated_sizes:
        yield f"only: {'; '.join(map(sizes_text, signature.enumerated_sizes))}"
    for extension in signature.extensions:
        yield f"extension: {extension}"
    for key, text in signature.metadata.items():
        yield f"metadata: {key} = {quoted(text)}"
