"""A file's content as a tree that remembers positions, and the limits on its size."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from remodeler.model.diagnostic import Diagnostic, KeyPath, error
from remodeler.model.spelling import quoted

MAX_BYTES = 8 * 2**20
MAX_DEPTH = 32
MAX_NODES = 300_000  # keys and values, with every alias expanded

MERGE_CONFLICT = "the file holds an unresolved merge conflict"


@dataclass(slots=True, eq=False)
class Node:
    """A scalar is the text as typed. `start` and `end` are offsets into the file's text."""

    value: str | list[Node] | dict[str, Node]
    start: int
    end: int
    bare: bool = False  # a scalar with no quotes
    key: Node | None = None  # where it is a mapping's value
    shared: bool = False  # an alias repeats it

    @property
    def is_empty(self) -> bool:
        return self.bare and self.value in ("", "~", "null", "Null", "NULL")

    def child(self, step: str | int) -> Node | None:
        if isinstance(self.value, dict):
            return self.value.get(str(step))
        if isinstance(self.value, list) and isinstance(step, int) and step < len(self.value):
            return self.value[step]
        return None

    def find(self, path: KeyPath) -> Node:
        """The node at the path, or the last one on the way there."""
        node = self
        for step in path:
            child = node.child(step)
            if child is None:
                break
            node = child
        return node

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.plain() for child in self.value]
        return self.value


@dataclass(slots=True)
class Fault:
    """A finding whose place is known already."""

    diagnostic: Diagnostic
    at: Node


class Unreadable(Exception):
    """A fault after which the rest of the file cannot be understood."""

    def __init__(self, code: str, offset: int, message: str, help: str | None = None) -> None:
        self.fault = Fault(error(code, (), message, help), Node("", offset, offset + 1))


def too_deep(offset: int) -> Unreadable:
    return Unreadable(
        "limit-exceeded", offset, f"the nesting is past the limit of {MAX_DEPTH} levels"
    )


def duplicate(name: str, first: Node, second: Node) -> Fault:
    later = max(first.key or first, second.key or second, key=lambda node: node.start)
    message = f"{quoted(name)} is given twice"
    return Fault(error("duplicate-key", (), message, "merge the two, or remove one"), later)


class TreeBuilder:
    """Turns a parser's events into a tree, without recursion and within the limits."""

    def __init__(self) -> None:
        self.root: Node | None = None
        self.faults: list[Fault] = []
        self.open: list[Node] = []
        self.key: Node | None = None  # a key that waits for its value
        self.count = 0

    def add(self, node: Node) -> None:
        self.count += 1
        if self.count > MAX_NODES:
            message = f"the file is past the limit of {MAX_NODES:,} keys and values"
            raise Unreadable("limit-exceeded", node.start, message, "each use of an alias counts")
        parent = self.open[-1].value if self.open else None
        if parent is None:
            self.root = node
        elif isinstance(parent, list):
            parent.append(node)
        elif self.key is None:
            if not isinstance(node.value, str):
                raise Unreadable("syntax", node.start, "a key must be text, not a list or mapping")
            self.key = node
        elif isinstance(parent, dict):
            node.key, self.key = self.key, None
            name = str(node.key.value)
            if name in parent:
                self.faults.append(duplicate(name, parent[name], node))
            else:
                parent[name] = node

    def begin(self, node: Node) -> None:
        if len(self.open) >= MAX_DEPTH:
            raise too_deep(node.start)
        self.add(node)
        self.open.append(node)

    def end(self, offset: int) -> Node:
        node = self.open.pop()
        node.end = offset
        return node

    def add_data(self, data: object) -> None:
        """Python values have no positions; their order stands in, to tell earlier from later."""
        at = self.count
        if isinstance(data, Mapping):
            self.begin(Node({}, at, at))
            for key, value in data.items():
                self.add_data(key)
                self.add_data(value)
            self.end(at)
        elif isinstance(data, list | tuple):
            self.begin(Node([], at, at))
            for item in data:
                self.add_data(item)
            self.end(at)
        elif data is None or isinstance(data, bool):
            self.add(Node("null" if data is None else str(data).lower(), at, at, bare=True))
        else:
            self.add(Node(str(data), at, at, bare=not isinstance(data, str)))
