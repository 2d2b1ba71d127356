"""A registry as it was read: what could be understood, what could not, and where all of it is."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from remodeler.model.diagnostic import Diagnostic, KeyPath, error
from remodeler.model.errors import RegistryError
from remodeler.model.registry import Registry
from remodeler.model.spelling import quoted
from remodeler.schema.json_tree import read_json
from remodeler.schema.long_form import LongForm, spacing_advice
from remodeler.schema.source import Source
from remodeler.schema.tree import Fault, Node, TreeBuilder, Unreadable
from remodeler.schema.yaml_tree import read_yaml

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails


@dataclass(frozen=True)
class Document:
    source: Source
    root: Node
    registry: Registry  # without the parts that have faults
    faults: list[Fault] = field(default_factory=list)
    unread: list[KeyPath] = field(default_factory=list)  # where those parts were

    def locate(self, diagnostic: Diagnostic) -> Fault:
        """A validator's finding at its node. Of two that clash, the later one is reported."""
        node = self._node(diagnostic.path, diagnostic.on_key)
        if diagnostic.clashes_with is None:
            return Fault(diagnostic, node)
        other = self._node(diagnostic.clashes_with, on_key=False)
        earlier, later = sorted((other, node), key=lambda node: node.start)
        line = self.source.line_of(earlier.start)
        if line != self.source.line_of(later.start):
            help = "; ".join(filter(None, [f"this clashes with line {line}", diagnostic.help]))
            diagnostic = diagnostic.model_copy(update={"help": help})
        return Fault(diagnostic, later)

    def _node(self, path: KeyPath, on_key: bool) -> Node:
        node = self.root.find(path)
        if node.key is None:
            return node
        # A block that starts on the next line is better shown by its key.
        is_block = not isinstance(node.value, str) and not node.shared
        apart = self.source.line_of(node.start) != self.source.line_of(node.key.start)
        return node.key if on_key or (is_block and apart) else node

    def report(self, findings: Iterable[Diagnostic] = ()) -> list[Diagnostic]:
        """The document's own faults and the findings, placed, in the order of the file."""
        faults = sorted([*self.faults, *map(self.locate, findings)], key=lambda f: f.at.start)
        # What an alias repeats has its faults again.
        distinct = {(f.at.start, f.diagnostic.message): f for f in faults}
        return [self.source.place(fault) for fault in distinct.values()]


def load_axis_symbol_registry(path: str | os.PathLike[str]) -> Registry:
    """Read a YAML or JSON registry. Raises `RegistryError`, with every fault in its structure."""
    document = read_document(Source.read(Path(path)))
    if document.faults:
        raise RegistryError(document.report())
    return document.registry


def read_tree(source: Source) -> TreeBuilder:
    text = source.text or ""
    if (source.file or "").lower().endswith(".json"):
        return read_json(text)
    if source.file is None and text.lstrip().startswith("{"):
        try:
            return read_json(text)
        except Unreadable as refusal:  # a YAML flow mapping begins like this too
            if refusal.fault.diagnostic.code != "syntax":
                raise
    return read_yaml(text)


def read_document(given: Source | Mapping[Any, Any]) -> Document:
    source = given if isinstance(given, Source) else Source(None)
    try:
        if isinstance(given, Source):
            tree = read_tree(given)
        else:
            tree = TreeBuilder()
            tree.add_data(given)
    except Unreadable as refusal:
        return Document(source, Node({}, 0, 0), Registry(), [refusal.fault])
    root = tree.root if tree.root and not tree.root.is_empty else Node({}, 0, 0)
    if _holds_signatures(root):
        message = "this is a lock or a contract, where a registry is due"
        found = error("invalid-value", (), message, "name the registry, such as shapes.yaml")
        return Document(source, Node({}, 0, 0), Registry(), [Fault(found, root)])
    long_form = LongForm(root)
    faults, unread = tree.faults + long_form.faults, long_form.unread
    try:
        registry = Registry(subnets=root.plain())
    except ValidationError as invalid:
        problems = invalid.errors(include_url=False, include_input=False)
        faults += [_fault(root, problem) for problem in problems]
        unread += _prune(root, [_path(root, problem) for problem in problems])
        registry = Registry(subnets=root.plain())
    return Document(source, root, registry, faults, unread)


def _holds_signatures(root: Node) -> bool:
    version, subnets = root.child("version"), root.child("subnets")
    return version is not None and subnets is not None and isinstance(subnets.value, list)


def _path(root: Node, problem: ErrorDetails) -> KeyPath:
    """The problem's place in the tree, which pydantic spells lossily for a key that is no text."""
    path: list[str | int] = []
    node = root
    for step in problem["loc"][1:]:
        if node.child(step) is None and isinstance(node.value, dict):
            step = next((k for k in node.value if "\ufffd" in str(step) and not _is_text(k)), step)
        child = node.child(step)
        if child is None:
            break
        node = child
        path.append(step)
    return tuple(path)


def _is_text(key: str) -> bool:
    return key.encode(errors="ignore").decode() == key


def _fault(root: Node, problem: ErrorDetails) -> Fault:
    path = _path(root, problem)
    node = root.find(path)
    help = None
    if problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    else:
        wants_list = problem["type"] == "tuple_type"
        found = {dict: "a mapping", list: "a list"}.get(type(node.value)) or quoted(node.value)
        message = f"expected {'a list' if wants_list else 'a mapping'}, found {found}"
        if isinstance(node.value, str):
            as_list = f"write {quoted(f'[{node.value}]')}"
            help = as_list if wants_list else spacing_advice(node.value)
    help = help or _usual_form(path)
    on_key = problem["loc"][-1] == "[key]" and node.key is not None
    return Fault(
        error("invalid-value", path, message, help), node.key if on_key and node.key else node
    )


def _usual_form(path: KeyPath) -> str | None:
    """For the keys whose values are most often written in the form of another's."""
    match path[1:]:
        case ("inputs", _, "collapse_dims", _):
            return "an input's axes go by symbol, as in `[BATCH]`; an output's by index"
        case ("outputs", _, "collapse_dims", _):
            return "an output's axes go by index, as in `[0]`; an input's by symbol"
        case ("symbols", _):
            return "write `{min: 1, max: 100}` or `{values: [16, 32]}`; `eval_symbols` pins a size"
    return None


def _prune(root: Node, paths: list[KeyPath]) -> list[KeyPath]:
    """Drop what is invalid, so that the validators can still judge the rest."""
    dropped = list(dict.fromkeys(map(_what_to_drop, paths)))
    doomed = {root.find(path) for path in dropped}
    for parent in {root.find(path[:-1]) for path in dropped}:
        if parent is root and root in doomed:
            root.value = {}
        elif isinstance(parent.value, dict):
            parent.value = {k: child for k, child in parent.value.items() if child not in doomed}
        elif isinstance(parent.value, list):
            parent.value = [child for child in parent.value if child not in doomed]
    return dropped


def _what_to_drop(path: KeyPath) -> KeyPath:
    """A shape, a range or an enumeration says something else with a part gone, so it goes whole."""
    if len(path) > 2 and path[1] == "enumerated_sizes":
        return path[:2]
    if len(path) > 3 and path[1] == "symbols":
        return path[:3]
    return path[:-1] if len(path) == 5 and path[3] == "original_shape" else path
