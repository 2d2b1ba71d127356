"""A file's content as a tree that remembers positions, and the limits on its size."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from remodeler.model.diagnostic import Diagnostic, KeyPath, error
from remodeler.model.forms import Blank, Flaw, given_twice

MAX_BYTES = 8 * 2**20
MAX_DEPTH = 32
MAX_NODES = 300_000  # keys and values, with every alias expanded

MERGE_CONFLICT = "the file holds an unresolved merge conflict"


class Located:
    """A plain value that knows its place. `start` and `end` are offsets into the file's text."""

    start = end = 0
    key: Text | None = None  # where it is a mapping's value
    shared = False  # an alias repeats it

    def at(self, start: int, end: int) -> Self:
        self.start, self.end = start, end
        return self

    @property
    def head(self) -> Located:
        """Its key, if it has one."""
        return self if self.key is None else self.key

    def child(self, step: str | int) -> Located | None:
        if isinstance(self, Entries):
            return self.get(str(step))
        if isinstance(self, Items) and isinstance(step, int) and step < len(self):
            return self[step]
        return None

    def follow(self, path: KeyPath) -> Located:
        """The node at the path, or the last one on the way there."""
        node = self
        for step in path:
            child = node.child(step)
            if child is None:
                break
            node = child
        return node


class Text(Located, str):
    """A scalar, as it was typed."""


class BlankText(Text, Blank): ...


class Items(Located, list[Located]): ...


class Entries(Located, dict[str, Located]): ...


def unquoted(text: str) -> Text:
    return BlankText(text) if text in ("", "~", "null", "Null", "NULL") else Text(text)


def plain_value(node: Located) -> object:
    """A scalar is a number or a bool only where that is written the same way again."""
    if isinstance(node, Entries):
        return {str(key): plain_value(child) for key, child in node.items()}
    if isinstance(node, Items):
        return list(map(plain_value, node))
    text = str(node)
    if text in ("true", "false"):
        return text == "true"
    with suppress(ValueError):
        if str(number := float(text) if "." in text else int(text)) == text:
            return number
    return None if isinstance(node, BlankText) else text


@dataclass(slots=True)
class Fault:
    """A finding whose place is known already."""

    diagnostic: Diagnostic
    at: Located


class Unreadable(Exception):
    """A fault after which the rest of the file cannot be understood."""

    def __init__(self, code: str, offset: int, message: str, help: str | None = None) -> None:
        self.fault = Fault(error(code, (), message, help), Located().at(offset, offset + 1))


def too_deep(offset: int) -> Unreadable:
    return Unreadable(
        "limit-exceeded", offset, f"the nesting is past the limit of {MAX_DEPTH} levels"
    )


def fault_of(flaw: Flaw) -> Fault:
    nodes = (node.head for node in map(first_node, flaw.values))
    found = error(flaw.code, (), flaw.message, flaw.help)
    return Fault(found, max(nodes, key=lambda node: node.start))


def first_node(value: object) -> Located:
    """A mapping that a short form has made stands where its first value does."""
    while isinstance(value, dict) and not isinstance(value, Located):
        value = next(iter(value.values()), None)
    return value if isinstance(value, Located) else Located()


class TreeBuilder:
    """Turns a parser's events into a tree, without recursion and within the limits."""

    def __init__(self) -> None:
        self.root: Located | None = None
        self.faults: list[Fault] = []
        self.open: list[Located] = []
        self.key: Text | None = None  # a key that waits for its value
        self.count = 0

    def add(self, node: Located) -> None:
        self.count += 1
        if self.count > MAX_NODES:
            message = f"the file is past the limit of {MAX_NODES:,} keys and values"
            raise Unreadable("limit-exceeded", node.start, message, "each use of an alias counts")
        parent = self.open[-1] if self.open else None
        if parent is None:
            self.root = node
        elif isinstance(parent, Items):
            parent.append(node)
        elif self.key is None:
            if not isinstance(node, Text):
                raise Unreadable("syntax", node.start, "a key must be text, not a list or mapping")
            self.key = node
        elif isinstance(parent, Entries):
            node.key, self.key = self.key, None
            if node.key in parent:
                self.faults.append(fault_of(given_twice(node.key, node)))
            else:
                parent[node.key] = node

    def begin(self, node: Located) -> None:
        if len(self.open) >= MAX_DEPTH:
            raise too_deep(node.start)
        self.add(node)
        self.open.append(node)

    def end(self, offset: int) -> Located:
        node = self.open.pop()
        node.end = offset
        return node

    def add_data(self, data: object) -> None:
        """Python values have no positions; their order stands in, to tell earlier from later."""
        at = self.count
        if isinstance(data, Mapping):
            self.begin(Entries().at(at, at))
            for key, value in data.items():
                self.add_data(key)
                self.add_data(value)
            self.end(at)
        elif isinstance(data, list | tuple):
            self.begin(Items().at(at, at))
            for item in data:
                self.add_data(item)
            self.end(at)
        elif data is None:
            self.add(BlankText("null" if self.key is None else "").at(at, at))
        else:
            self.add(Text(str(data).lower() if isinstance(data, bool) else data).at(at, at))
