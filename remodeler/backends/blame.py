"""Finds the op, and the line of the model, on which a converter failed."""

from __future__ import annotations

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch.fx import Graph, Node

from remodeler.contracts.contract import Contract
from remodeler.dims import symbols_of
from remodeler.model.errors import Edit, RemodelerError, UnconvertibleOp
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import quoted

_FRAME = re.compile(r'File "(.+)", line (\d+)')
_MACHINERY = tuple(str(Path(file).parent) for file in (torch.__file__, Path(__file__).parent))


@contextmanager
def blaming(target: str, signature: SubnetSignature, graph: Graph | None = None) -> Iterator[None]:
    """Turns a converter's error on a node of an exported program into `UnconvertibleOp`.

    A converter that has nodes of its own is asked by their names in `graph`.
    """
    try:
        yield
    except (RemodelerError, OSError):
        raise
    except Exception as error:
        node = _failing_node(error, graph)
        if node is None:
            raise
        op = quoted(getattr(node.target, "__name__", str(node.target)).partition(".")[0])
        message = f"{op}{_place(node)} cannot be converted to {target}; write it with other ops"
        pins = _pins(node, signature)
        to_try = [Edit("eval_symbols", pins, signature.name)] if pins else []
        raise UnconvertibleOp(message, to_try=to_try) from error


def _failing_node(error: BaseException | None, graph: Graph | None) -> Node | None:
    """Both converters loop over the nodes, so the innermost frame that holds one tells."""
    named, found = {node.name: node for node in graph.nodes} if graph else {}, None
    while error:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            held: Any = frame.f_locals.get("node")
            node = held if isinstance(held, Node) else named.get(getattr(held, "name", ""))
            if node is not None and node.op == "call_function":
                found = node
        error = error.__cause__
    return found


def _place(node: Node) -> str:
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [(Path(file).name, line) for file, line in frames if not file.startswith(_MACHINERY)]
    return " at {}:{}".format(*own[-1]) if own else ""


def _pins(node: Node, signature: SubnetSignature) -> dict[str, int]:
    """The traced sizes of the symbols that have a part in the shapes of the node's operands."""
    involved = set[Any]().union(
        *(_free(size) for n in (node, *node.all_input_nodes) for size in _sizes(n))
    )
    inputs = node.graph.find_nodes(op="placeholder")[-len(signature.inputs) :]
    names = [
        name
        for placeholder, tensor in zip(inputs, signature.inputs, strict=False)
        for size, dim in zip(_sizes(placeholder), tensor.shape, strict=False)
        if _free(size) & involved
        for name in sorted(symbols_of(dim))
    ]
    traced = Contract(signature).read([list(map(int, _sizes(each))) for each in inputs])
    return {name: traced[name] for name in names}


def _sizes(node: Node) -> list[Any]:
    value = node.meta.get("val")
    return list(value.shape) if isinstance(value, torch.Tensor) else [value]


def _free(size: Any) -> set[Any]:
    return set(size.node.expr.free_symbols) if isinstance(size, torch.SymInt) else set()
