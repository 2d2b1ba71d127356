"""A document holds a registry as it was read: its values, its errors and their positions."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from remodeler.model.diagnostic import Diagnostic, KeyPath, error
from remodeler.model.errors import RegistryError
from remodeler.model.labels import files_beside
from remodeler.model.registry import Registry
from remodeler.model.signature import SubnetSignature
from remodeler.schema.axis_indices import with_own_symbols
from remodeler.schema.comments import Acceptance, acceptances
from remodeler.schema.json_tree import read_json
from remodeler.schema.source import Source
from remodeler.schema.structure import Structure
from remodeler.schema.tree import BlankText, Entries, Fault, Located, TreeBuilder, Unreadable
from remodeler.schema.yaml_tree import read_yaml


@dataclass(frozen=True)
class Document:
    source: Source
    root: Located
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

    def _node(self, path: KeyPath, on_key: bool) -> Located:
        node = self.root.follow(path)
        if node.key is None:
            return node
        # A block that starts on the next line is better shown by its key.
        is_block = not isinstance(node, str) and not node.shared
        apart = self.source.line_of(node.start) != self.source.line_of(node.key.start)
        return node.key if on_key or (is_block and apart) else node

    @cached_property
    def acceptances(self) -> list[Acceptance]:
        return list(acceptances(self.source, self.root))

    def located(
        self, findings: Iterable[Diagnostic], signatures: Sequence[SubnetSignature] = ()
    ) -> list[Fault]:
        """The document's own faults, and the findings."""
        return [*with_own_symbols(self.faults, signatures), *map(self.locate, findings)]

    def to_report(self, faults: Iterable[Fault]) -> list[Fault]:
        """In the order of the file, without the warnings that a comment accepts."""
        accepted = {(each.code, each.line) for each in self.acceptances}
        # What an alias repeats has its faults again.
        distinct = {
            (f.at.start, f.diagnostic.message): f
            for f in sorted(faults, key=lambda f: f.at.start)
            if f.diagnostic.is_error
            or (f.diagnostic.code, self.source.line_of(f.at.start)) not in accepted
        }
        return list(distinct.values())

    def report(
        self, findings: Iterable[Diagnostic] = (), signatures: Sequence[SubnetSignature] = ()
    ) -> list[Diagnostic]:
        return list(map(self.source.place, self.to_report(self.located(findings, signatures))))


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
        return Document(source, Entries(), Registry(), [refusal.fault])
    root = Entries() if tree.root is None or isinstance(tree.root, BlankText) else tree.root
    if _holds_signatures(root):
        message = "this is a lock or a contract, where a registry is expected"
        found = error("invalid-value", (), message, "name the registry, such as shapes.yaml")
        return Document(source, Entries(), Registry(), [Fault(found, root)])
    with files_beside(source.file):
        read = Structure(root)
    return Document(source, read.root, read.registry, tree.faults + read.faults, read.unread)


def label_files(registry: Path) -> Iterator[str]:
    """The text of each `labels` in the file, whether or not there is a file of that name."""
    try:
        todo: list[object] = [read_tree(Source.read(registry)).root]
    except (Unreadable, RegistryError):
        return
    seen = set()  # an alias may repeat a block any number of times
    while todo:
        if isinstance(node := todo.pop(), Entries) and id(node) not in seen:
            seen.add(id(node))
            todo += node.values()
            if isinstance(file := node.get("labels"), str):
                yield file


def _holds_signatures(root: Located) -> bool:
    return root.child("version") is not None and isinstance(root.child("subnets"), list)
