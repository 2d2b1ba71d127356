"""From a file's tree to a `Registry`, going on past each fault.

Pydantic judges the values. This follows the models' own types to apply their forms to the tree
first, so that a place in the long form still leads to what was typed.
"""

from __future__ import annotations

import re
from functools import cache
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Union, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from remodeler.model.diagnostic import KeyPath, error, unknown_word
from remodeler.model.forms import Flaw, Form, is_blank
from remodeler.model.keys import notes_on
from remodeler.model.registry import KEY_HOMES, Registry, Subnets
from remodeler.model.spelling import Vocabulary, quoted
from remodeler.schema.tree import Entries, Fault, Items, Node, Text, fault_of, first_node

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

# YAML reads `{TIME:100}` as one key with no value.
_RUN_TOGETHER = re.compile(r"(\w+)(?:\s*[:=]\s*|\s+(?=\d))(\S.*)")


class _Type(NamedTuple):
    """As much of a type as reading needs: a block's keys, or a list's or a mapping's values."""

    forms: tuple[Form, ...] = ()
    keys: dict[str, _Type] | None = None
    each: _Type | None = None
    container: type | None = None
    field: FieldInfo | None = None


class Structure:
    def __init__(self, root: Node) -> None:
        self.faults: list[Fault] = []
        self.unread: list[KeyPath] = []  # what had to be dropped
        self._flaws: list[Flaw] = []
        adapter, self._type = _subnets()
        self.root = self._long_form(root, self._type, ())
        self.faults += map(fault_of, self._flaws)
        try:
            subnets = adapter.validate_python(self.root)
        except ValidationError as invalid:
            self._drop(invalid.errors(include_url=False, include_input=False))
            subnets = adapter.validate_python(self.root)
        self.registry = Registry.model_construct(subnets=subnets)

    def _long_form(self, node: Node, kind: _Type, path: KeyPath) -> Node:
        for form in kind.forms:
            node = _placed(form.expand(node, self._flaws), node)
        if isinstance(node, Entries) and kind.keys is not None:
            for name in [name for name in node if name not in kind.keys]:
                self._unknown_key(node, name, Vocabulary(kind.keys, "keys here"), path)
        if isinstance(node, Entries) and kind.container is dict:
            for name, child in node.items():
                if not isinstance(child, Node):
                    child = _placed(child, first_node(child))
                    child.key = name if isinstance(name, Text) else child.key
                if inner := kind.keys[name] if kind.keys else kind.each:
                    node[name] = self._long_form(child, inner, (*path, str(name)))
        elif isinstance(node, Items) and kind.container is tuple and kind.each:
            node[:] = [self._long_form(n, kind.each, (*path, i)) for i, n in enumerate(node)]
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
        kind, hint, whole = self._type, None, path
        for depth, step in enumerate(path, 1):
            kind = (kind.keys[str(step)] if kind.keys else kind.each) or _Type()
            if kind.field:
                notes = notes_on(kind.field)
                hint = notes.hint
                if notes.whole_from is not None:
                    whole = min(whole, path[: depth + notes.whole_from], key=len)
        return hint, whole


@cache
def _subnets() -> tuple[TypeAdapter[Any], _Type]:
    return TypeAdapter(Subnets), _type_of(Subnets)


def _type_of(annotation: Any) -> _Type:
    origin, args = get_origin(annotation), get_args(annotation)
    if origin is Annotated:  # pydantic runs the last first
        forms = tuple(mark for mark in reversed(args) if isinstance(mark, Form))
        inner = _type_of(args[0])
        return inner._replace(forms=forms + inner.forms)
    if origin in (Union, UnionType):
        return _type_of(args[0])
    if origin in (dict, tuple):
        return _Type(each=_type_of(args[origin is dict]), container=origin)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields.items()
        keys = {name: _type_of(f.rebuild_annotation())._replace(field=f) for name, f in fields}
        return _Type(keys=keys, container=dict)
    return _Type()


def _placed(value: Any, like: Node) -> Node:
    """A mapping that a form has made stands in the place of what was written."""
    if isinstance(value, Node):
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


def _path(root: Node, problem: ErrorDetails) -> KeyPath:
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


def _fault(node: Node, path: KeyPath, problem: ErrorDetails, hint: str | None) -> Fault:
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
