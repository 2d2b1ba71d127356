"""Finds the op, and the line of the model, on which a converter failed."""

from __future__ import annotations

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.fx import Graph, Node

from remodeler.contracts.contract import Contract
from remodeler.dims import symbols_of
from remodeler.model.errors import Edit, RemodelerError, UnconvertibleOp
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import quoted
from remodeler.providers.pytorch.frames import is_models_own, place_of
from remodeler.providers.pytorch.ops import name_of_op

_FRAME = re.compile(r'File "(.+)", line (\d+)')
_SCRIPT_FRAME = re.compile(r"^(.+)\((\d+)\): \S+$", re.MULTILINE)
_MACHINERY = tuple(str(Path(file).parent) for file in (torch.__file__, Path(__file__).parent))


@contextmanager
def blaming(target: str, signature: SubnetSignature, graph: Graph | None = None) -> Iterator[None]:
    """Turns a tracer's error on a call, or a converter's on a node, into `UnconvertibleOp`.

    A converter that has nodes of its own is asked by their names in `graph`.
    """
    try:
        yield
    except (RemodelerError, OSError):
        raise
    except Exception as error:
        if node := _failing_node(error, graph):
            op = getattr(node.target, "__name__", str(node.target)).partition(".")[0]
            place, pins = place_of_node(node), _pins(node, signature)
        elif call := _failing_call(error) or _failing_script_node(error):
            (op, place), pins = call, {}
        else:
            raise
        message = f"{quoted(op)}{place} cannot be converted to {target}; write it with other ops"
        to_try = [Edit("eval_symbols", pins, signature.name)] if pins else []
        raise UnconvertibleOp(message, to_try=to_try) from error


def _failing_node(error: BaseException | None, graph: Graph | None) -> Node | None:
    """Both converters loop over the nodes, so the innermost frame that holds one tells."""
    named, found = {node.name: node for node in graph.nodes} if graph else {}, None
    for frame, _ in _frames(error):
        held: Any = frame.f_locals.get("node")
        node = held if isinstance(held, Node) else named.get(getattr(held, "name", ""))
        if node is not None and node.op == "call_function":
            found = node
    return found


def _frames(error: BaseException | None) -> Iterator[tuple[FrameType, int]]:
    while error:
        yield from traceback.walk_tb(error.__traceback__)
        error = error.__cause__


def _failing_call(error: BaseException) -> tuple[str, str] | None:
    """The function or layer of torch's that the model called, when the trace ended in it."""
    frames = list(_frames(error))
    own = [i for i, (frame, _) in enumerate(frames) if is_models_own(frame.f_code)]
    # Only the frames after the wrapper's are the model's, and not those of a converter.
    if not own or all(frame.f_code.co_name != "invoke" for frame, _ in frames[: own[-1]]):
        return None
    for frame, _ in frames[own[-1] + 1 :][:1]:
        name, held = frame.f_code.co_name, frame.f_locals
        owner = held.get("self", next(iter(held.get("args", ())), None))
        if isinstance(owner, torch.nn.Module):
            name = type(owner).__name__
        elif name == "dispatch":  # one of our patches
            name = held.get("original", held.get("otherwise")).__name__  # type: ignore[union-attr]
        elif name == "__torch_function__":
            name = name_of_op(held["func"])
        return name.strip("_"), f" at {place_of(*frames[own[-1]])}"
    return None


def _failing_script_node(error: BaseException) -> tuple[str, str] | None:
    nodes = (frame.f_locals.get("node") for frame, _ in _frames(error))
    for node in [each for each in nodes if isinstance(each, torch.Node)][-1:]:
        frames = _SCRIPT_FRAME.findall(str(node.sourceRange()))  # the innermost is first
        return node.kind().rpartition(":")[2].strip("_"), _own_place(frames[::-1])
    return None


def place_of_node(node: Node) -> str:
    return _own_place(_FRAME.findall(node.meta.get("stack_trace") or ""))


def _own_place(frames: list[tuple[str, str]]) -> str:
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
