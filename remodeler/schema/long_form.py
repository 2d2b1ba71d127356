"""Rewrites a registry's tree to the one form that the models describe.

Short forms are spelt out, empty values dropped, symbol keys uppercased, and unknown keys reported.
Nodes keep their positions, so a finding still points at what was typed.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from pydantic import BaseModel

from remodeler.model.diagnostic import KeyPath, error, unknown_word
from remodeler.model.fields import read_symbol
from remodeler.model.registry import InputRules, OutputRules, SubnetRules
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import Vocabulary, quoted
from remodeler.schema.tree import Fault, Node, duplicate

_HOMES: dict[type[BaseModel], str] = {
    SubnetRules: "directly under a subnet",
    InputRules: "under one input, in `inputs`",
    OutputRules: "under one output, in `outputs`",
    SymbolRange: "under one symbol, in `symbols`",
}

# YAML reads `{TIME:100}` as one key with no value, and a key with no value counts as absent.
_RUN_TOGETHER = re.compile(r"(\w+)(?:\s*[:=]\s*|\s+(?=\d))(\S.*)")


def spacing_advice(text: str) -> str | None:
    """For a key and its value that YAML has read as one word."""
    found = _RUN_TOGETHER.fullmatch(text)
    if found is None:
        return None
    return f"a key ends in a colon and a space: write {quoted(f'{found[1]}: {found[2]}')}"


class LongForm:
    """Changes the tree in place. What is not a mapping where one is due is left for pydantic."""

    def __init__(self, root: Node) -> None:
        self.faults: list[Fault] = []
        self.unread: list[KeyPath] = []  # what had to be dropped
        subnets = _entries(root)
        subnets.pop("$schema", None)
        dotted = {name: subnets.pop(name) for name in list(subnets) if "." in name}
        for name, node in subnets.items():
            self.subnet(node, (name,))
        for name, node in dotted.items():
            self.dotted_shape(subnets, name, node)

    def subnet(self, node: Node, path: KeyPath) -> None:
        keys = self.block(node, SubnetRules, path)
        if "inputs" in keys:
            self.rebuild(keys["inputs"], self.inputs(_entries(keys["inputs"]), (*path, "inputs")))
        for name, output in _entries(keys.get("outputs")).items():
            self.block(output, OutputRules, (*path, "outputs", name))
        if aliases := keys.get("renamed_symbols"):
            listed = aliases.value if isinstance(aliases.value, list) else None
            if listed is not None and all(isinstance(item.value, dict) for item in listed):
                aliases.value = {}
                self.rebuild(aliases, (pair for item in listed for pair in _entries(item).items()))
            self.by_symbol(aliases, (*path, "renamed_symbols"))
        for name, sizes in self.by_symbol(keys.get("symbols"), (*path, "symbols")).items():
            self.block(sizes, SymbolRange, (*path, "symbols", name))
        rows = keys["enumerated_sizes"].value if "enumerated_sizes" in keys else None
        for row in rows if isinstance(rows, list) else ():
            self.by_symbol(row, (*path, "enumerated_sizes"))
        if rows and (*path, "enumerated_sizes") in self.unread[-1:]:
            del keys["enumerated_sizes"]  # with a part gone, it would say something else

    def inputs(self, entries: dict[str, Node], path: KeyPath) -> Iterator[tuple[str, Node]]:
        for name, node in entries.items():
            if isinstance(node.value, list):
                node = _holding("original_shape", node)
            own = _entries(node)
            members = {f"{name}_{k}": own.pop(k) for k in list(own) if k.isascii() and k.isdigit()}
            yield from self.inputs(members, path)
            if own or not members:
                pins = self.block(node, InputRules, (*path, name)).get("eval_symbols")
                self.by_symbol(pins, (*path, name, "eval_symbols"))
                yield name, node

    def dotted_shape(self, subnets: dict[str, Node], name: str, shape: Node) -> None:
        """`subnet.input: [shape]`, at the top of the file."""
        if shape.is_empty:
            return
        if not isinstance(shape.value, list):
            message = f"{quoted(name)} holds a dot, so it is `subnet.input` and takes a shape"
            help = "a subnet's name holds no dot; an input's other keys go under `inputs`"
            self.faults.append(Fault(error("invalid-value", (), message, help), shape.key or shape))
            return
        subnet, _, input = name.partition(".")
        entries = subnets
        for step in (subnet, "inputs", input):
            entries = _entries(
                entries.setdefault(step, Node({}, shape.start, shape.end, key=shape.key))
            )
        if "original_shape" in entries:
            self.faults.append(duplicate(name, entries["original_shape"], shape))
        entries.setdefault("original_shape", shape)

    def block(self, node: Node, model: type[BaseModel], path: KeyPath) -> dict[str, Node]:
        """The block's known keys that have a value."""
        if node.is_empty:
            node.value = {}
        entries, known = _entries(node), _keys_of(model)
        for name in [name for name in entries if name not in known]:
            child = entries.pop(name)
            message = f"unknown key {quoted(name)}"
            found = unknown_word("unknown-key", (*path, name), message, name, known, on_key=True)
            if homes := [home for other, home in _HOMES.items() if name in _keys_of(other)]:
                help = f"{quoted(name)} belongs {', or '.join(homes)}"
                found = found.model_copy(update={"help": help, "fix": None})
            if child.is_empty and (advice := spacing_advice(name)):
                found = found.model_copy(update={"help": advice, "fix": None})
                self.unread.append((*path, re.split(r"\W", name)[0]))
            elif found.fix and found.fix[1] not in entries:
                entries[found.fix[1]] = child  # read on as was meant, so that no error follows
            else:
                found = found.model_copy(update={"fix": None})
                guess = known.guess(name)
                self.unread.append((*path, guess.word if guess and not homes else name))
            self.faults.append(Fault(found, child.key or child))
        for name in [name for name, child in entries.items() if child.is_empty]:
            del entries[name]
        return entries

    def by_symbol(self, node: Node | None, path: KeyPath) -> dict[str, Node]:
        if node is not None:
            entries = _entries(node).items()
            for name, child in entries:
                if child.is_empty:
                    self.require_symbol(name, child, path)
            self.rebuild(node, ((_as_symbol(k), v) for k, v in entries if not v.is_empty))
        return _entries(node)

    def require_symbol(self, name: str, child: Node, path: KeyPath) -> None:
        """For a key that is about to be dropped, so that pydantic will not see it."""
        try:
            read_symbol(name)
        except ValueError as problem:
            found = error("invalid-value", (*path, name), str(problem), spacing_advice(name))
            self.faults.append(Fault(found, child.key or child))
            self.unread.append(path)

    def rebuild(self, node: Node, entries: Iterator[tuple[str, Node]]) -> None:
        if not isinstance(node.value, dict):
            return
        rebuilt: dict[str, Node] = {}
        for name, child in entries:
            if name in rebuilt:
                self.faults.append(duplicate(name, rebuilt[name], child))
            rebuilt.setdefault(name, child)
        node.value = rebuilt


@cache
def _keys_of(model: type[BaseModel]) -> Vocabulary:
    return Vocabulary(model.model_fields, "keys here")


def _as_symbol(key: str) -> str:
    return key.strip(" \t\n\r\f\v").upper() if key.isascii() else key


def _entries(node: Node | None) -> dict[str, Node]:
    return node.value if node is not None and isinstance(node.value, dict) else {}


def _holding(key: str, child: Node) -> Node:
    return Node({key: child}, child.start, child.end, key=child.key)
