"""Builds a `Registry` from a file's tree, and goes on after each error.

Pydantic judges the values. This follows the models' own types to apply their forms to the tree
first, so that a place in the long form still leads to what was typed.
"""

from __future__ import annotations

import re
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from remodeler.model.diagnostic import KeyPath, error, unknown_word
from remodeler.model.forms import Flaw, Form, is_blank
from remodeler.model.keys import notes_on
from remodeler.model.reader import Reader
from remodeler.model.registry import BUILD, KEY_HOMES, Registry, Subnets
from remodeler.model.spelling import Vocabulary, quoted
from remodeler.schema.tree import (
    Entries,
    Fault,
    Items,
    Located,
    Text,
    fault_of,
    first_node,
    plain_value,
)

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

_READER: Reader[Subnets] = Reader(Subnets)
# YAML reads `{TIME:100}` as one key with no value.
_RUN_TOGETHER = re.compile(r"(\w+)(?:\s*[:=]\s*|\s+(?=\d))(\S.*)")


class _Type:
    """As much of a type as reading needs. Its parts are looked at only when a file has them."""

    def __init__(self, annotation: Any = None, field: FieldInfo | None = None) -> None:
        self.field, self.forms = field, list[Form]()
        marks = field.metadata if field else []
        while True:  # pydantic runs the last form first
            self.forms += [mark for mark in reversed(marks) if isinstance(mark, Form)]
            origin = get_origin(annotation)
            if origin not in (Annotated, Union, UnionType):
                break
            annotation, *marks = get_args(annotation)
        self._annotation = annotation
        is_block = isinstance(annotation, type) and issubclass(annotation, BaseModel)
        self.container = dict if is_block else origin
        self.keys: dict[str, FieldInfo] | None = annotation.model_fields if is_block else None
        self._parts: dict[str | None, _Type] = {}

    def part(self, step: str | int) -> _Type:
        """The type of a block's key, or of each value of a list or a mapping."""
        key = str(step) if self.keys else None
        if key not in self._parts:
            if self.keys:
                field = self.keys[str(step)]
                self._parts[key] = _Type(field.annotation, field)
            elif self.container in (dict, tuple):
                self._parts[key] = _Type(get_args(self._annotation)[self.container is dict])
            else:
                self._parts[key] = _Type()
        return self._parts[key]


_SUBNETS = _Type(Subnets)


class Structure:
    def __init__(self, root: Located) -> None:
        self.faults: list[Fault] = []
        self.unread: list[KeyPath] = []  # what had to be dropped
        self._flaws: list[Flaw] = []
        self.root = self._long_form(root, _SUBNETS, ())
        self.faults += map(fault_of, self._flaws)
        try:
            subnets = _READER.read(self.root)
        except ValidationError as invalid:
            self._drop(invalid.errors(include_url=False, include_input=False))
            subnets = _READER.read(self.root)
        self.registry = Registry.model_construct(subnets=subnets)
        if (build := root.child(BUILD)) is not None and isinstance(self.root, Entries):
            self.root[BUILD] = build
            self.registry = self.registry.with_build(plain_value(build))

    def _long_form(self, node: Located, kind: _Type, path: KeyPath) -> Located:
        for form in kind.forms:
            node = _placed(form.expand(node, self._flaws), node)
        if isinstance(node, Entries) and kind.keys is not None:
            for name in [name for name in node if name not in kind.keys]:
                self._unknown_key(
                    node, name, Vocabulary(kind.keys, "keys here", in_full=True), path
                )
        if isinstance(node, Entries) and kind.container is dict:
            for name, child in node.items():
                if not isinstance(child, Located):
                    child = _placed(child, first_node(child))
                    child.key = name if isinstance(name, Text) else child.key
                node[name] = self._long_form(child, kind.part(name), (*path, str(name)))
        elif isinstance(node, Items) and kind.container is tuple:
            node[:] = [self._long_form(n, kind.part(i), (*path, i)) for i, n in enumerate(node)]
        return node

    def _unknown_key(self, block: Entries, name: str, known: Vocabulary, path: KeyPath) -> None:
        child, message = block.pop(name), f"unknown key {quoted(name)}"
        found = unknown_word("unknown-key", (*path, name), message, name, known, on_key=True)
        if homes := [home for model, home in KEY_HOMES.items() if name in model.model_fields]:
            help = f"{quoted(name)} belongs {', or '.join(homes)}"
            found = found.model_copy(update={"help": help, "fix": None})
        if is_blank(child) and (advice := _spacing_advice(name)):
            found = found.model_copy(update={"help": advice, "fix": None})
            self.unread.append((*path, re.split(r"\W", name)[0]))
        elif found.fix and found.fix[1] not in block:
            if not is_blank(child):
                block[found.fix[1]] = child  # read on as was meant, so that no error follows
        else:
            found = found.model_copy(update={"fix": None})
            guess = known.guess(name)
            self.unread.append((*path, guess.word if guess and not homes else str(name)))
        self.faults.append(Fault(found, first_node(child).head))

    def _drop(self, problems: list[ErrorDetails]) -> None:
        """Report what is invalid and drop it, so that the validators can still judge the rest."""
        by_path = {_path(self.root, problem): problem for problem in reversed(problems)}
        doomed: dict[KeyPath, set[str | int]] = {}
        for path, problem in reversed(by_path.items()):
            node, (hint, whole) = self.root.follow(path), self._about(path)
            self.faults.append(_fault(node, path, problem, hint))
            is_run_together = problem["loc"][-1:] == ("[key]",) and not node
            self.unread.append(path[:-1] if is_run_together and whole == path else whole)
            doomed.setdefault(whole[:-1], set()).update(whole[-1:])
        for parent, steps in [(self.root.follow(path), steps) for path, steps in doomed.items()]:
            if isinstance(parent, Entries):
                for step in steps:
                    del parent[str(step)]
            elif isinstance(parent, Items):
                parent[:] = [child for i, child in enumerate(parent) if i not in steps]
        if not isinstance(self.root, Entries):
            self.root = Entries()

    def _about(self, path: KeyPath) -> tuple[str | None, KeyPath]:
        """The hint of the key that holds this place, and how much must go with it."""
        kind, hint, whole = _SUBNETS, None, path
        for depth, step in enumerate(path, 1):
            kind = kind.part(step)
            if kind.field:
                notes = notes_on(kind.field)
                hint = notes.hint
                if notes.whole_from is not None:
                    whole = min(whole, path[: depth + notes.whole_from], key=len)
        return hint, whole


def _placed(value: Any, like: Located) -> Located:
    """A mapping that a form has made stands in the place of what was written."""
    if isinstance(value, Located):
        return value
    node = Entries(value).at(like.start, like.end)
    node.key, node.shared = like.key, like.shared
    return node


def _spacing_advice(text: str) -> str | None:
    """For a key and its value that YAML has read as one word."""
    found = _RUN_TOGETHER.fullmatch(text)
    if found is None:
        return None
    return f"a key ends in a colon and a space: write {quoted(f'{found[1]}: {found[2]}')}"


def _path(root: Located, problem: ErrorDetails) -> KeyPath:
    """The problem's place in the tree, which pydantic spells lossily for a key that is no text."""
    path: list[str | int] = []
    node = root
    for step in problem["loc"]:
        if node.child(step) is None and isinstance(node, dict) and "\ufffd" in str(step):
            step = next((str(k) for k in node if k.encode(errors="ignore").decode() != k), step)
        child = node.child(step)
        if child is None:
            break
        node = child
        path.append(step)
    return tuple(path)


def _fault(node: Located, path: KeyPath, problem: ErrorDetails, hint: str | None) -> Fault:
    on_key = problem["loc"][-1:] == ("[key]",)
    help = _spacing_advice(str(path[-1])) if on_key and not node else None
    if problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    else:
        wants_list = problem["type"] == "tuple_type"
        found = quoted(node) if isinstance(node, str) else "a mapping" if wants_list else "a list"
        message = f"expected {'a list' if wants_list else 'a mapping'}, found {found}"
        if isinstance(node, str):
            help = f"write {quoted(f'[{node}]')}" if wants_list else _spacing_advice(node)
    return Fault(error("invalid-value", path, message, help or hint), node.head if on_key else node)
