"""Asks the interpreter which ops it has handed to XNNPACK."""

from __future__ import annotations

from pathlib import Path

from remodeler.backends.litert.reader import interpreter_of
from remodeler.backends.mobile.delegation import delegation_note


def delegation_of(path: Path) -> str:
    """A delegate's node lists its inputs and outputs, and stands for the ops between them."""
    nodes = interpreter_of(path)._get_ops_details()
    parts = [node for node in nodes if node["op_name"] == "DELEGATE"]
    ops = [node for node in nodes if node["op_name"] != "DELEGATE"]
    makers = {tensor: op for op in ops for tensor in op["outputs"]}
    taken = set[int]()
    for part in parts:
        wanted, given = list(part["outputs"]), set(part["inputs"])
        while wanted:
            op = makers.get(tensor := wanted.pop())
            if op and tensor not in given and op["index"] not in taken:
                taken.add(op["index"])
                wanted += list(op["inputs"])
    left = [op["op_name"] for op in ops if op["index"] not in taken]
    return delegation_note(len(taken), left, len(parts))
