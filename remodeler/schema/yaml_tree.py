"""Parses YAML to a tree from events alone: nothing is constructed, and no scalar retyped."""

from __future__ import annotations

import re
from typing import cast

import yaml

from remodeler.model.diagnostic import error
from remodeler.model.spelling import quoted
from remodeler.schema.tree import (
    MAX_BYTES,
    MERGE_CONFLICT,
    Entries,
    Fault,
    Items,
    Located,
    Text,
    TreeBuilder,
    Unreadable,
    too_deep,
    unquoted,
)
from remodeler.schema.unseen import MISPLACED, UNSEEN, unseen_character

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_COMMENT = re.compile(r"(?:^|(?<=[ \t\r\n]))#[^\r\n]*")
_STAR_HELP = 'if it is a pattern, quote it, as in `"*_key"`'
_MERGE = "\ud800<<"  # no file can hold this key, so a quoted "<<" stays an ordinary one


def read_yaml(text: str) -> TreeBuilder:
    if found := _FORBIDDEN.search(text):
        message = f"the control character U+{ord(found[0]):04X} is not allowed in YAML"
        raise Unreadable("syntax", found.start(), message)
    # libyaml refuses a tab on a line that is blank or a comment, where it means nothing.
    text = (
        re.sub(r"(?m)^[ \t]+(?=[#\r\n]|\Z)", lambda m: " " * len(m[0]), text)
        if "\t" in text
        else text
    )
    builder, read, has_unseen = _YamlBuilder(), 0, not text.isascii() and re.search(UNSEEN, text)
    try:
        for event in yaml.parse(text, Loader=_LOADER):
            if has_unseen and isinstance(event, yaml.ScalarEvent):
                read = event.end_mark.index  # type: ignore[union-attr]
                if not event.style:
                    _refuse_unseen(text, event.start_mark.index, read)  # type: ignore[union-attr]
            builder.take(event)
    except yaml.MarkedYAMLError as problem:
        if has_unseen and problem.problem_mark:
            line_end = f"{text}\n".find("\n", problem.problem_mark.index)
            _refuse_unseen(text, read, line_end)
        raise _syntax_error(text, problem) from None
    except (yaml.YAMLError, UnicodeError) as problem:
        raise Unreadable("syntax", 0, f"this is not valid YAML: {quoted(problem)}") from None
    return builder


def _refuse_unseen(text: str, start: int, end: int) -> None:
    """YAML takes such a character for part of a word, so `key:` before one is no key."""
    part = _COMMENT.sub(lambda comment: " " * len(comment[0]), text[start:end])
    if found := re.search(MISPLACED, part):
        raise unseen_character(text, start + found.start(), ", or quote a text that should hold it")


class _YamlBuilder(TreeBuilder):
    def __init__(self) -> None:
        super().__init__()
        self.anchors: dict[str, Located] = {}
        self.documents = 0
        self.repeated_text = 0

    def take(self, event: yaml.Event) -> None:
        start, end = event.start_mark.index, event.end_mark.index  # type: ignore[union-attr]
        if isinstance(event, yaml.ScalarEvent):
            text = event.value
            if text == "<<" and not event.style and self.expects_key():
                text = _MERGE
            node: Located = Text(text) if event.style else unquoted(text)
            self.add(node.at(start, end))
        elif isinstance(event, yaml.CollectionStartEvent):
            node = Entries() if isinstance(event, yaml.MappingStartEvent) else Items()
            self.begin(node.at(start, end))
        else:
            if isinstance(event, yaml.CollectionEndEvent):
                self.merge(self.end(end))
            elif isinstance(event, yaml.AliasEvent):
                self.repeat(self.anchored(event.anchor or "", start))
            elif isinstance(event, yaml.DocumentStartEvent):
                self.documents += 1
                if self.documents > 1:
                    message = "a second YAML document begins here"
                    raise Unreadable("syntax", start, message, "keep all subnets in one document")
            return
        if event.anchor:
            self.anchors[event.anchor] = node
        if event.tag:
            message = f"tags are not allowed, and this value has {quoted(event.tag)}"
            self.faults.append(Fault(error("yaml-tag", (), message, "remove the tag"), node))

    def expects_key(self) -> bool:
        return self.key is None and bool(self.open) and isinstance(self.open[-1], Entries)

    def anchored(self, name: str, offset: int) -> Located:
        if name not in self.anchors:
            message = f"no anchor {quoted(name)} stands before this alias"
            raise Unreadable("syntax", offset, message, _STAR_HELP)
        if any(node is self.anchors[name] for node in self.open):
            raise Unreadable("syntax", offset, f"the anchor {quoted(name)} contains itself")
        return self.anchors[name]

    def repeat(self, node: Located) -> None:
        """Copy what an alias names, so that it counts against the limits like any other text."""
        copy: Located = type(node)(node) if isinstance(node, Text) else type(node)()
        node.shared = copy.at(node.start, node.end).shared = True
        if isinstance(node, Text):
            self.repeated_text += len(node)
            if self.repeated_text > MAX_BYTES:
                message = f"aliases expand the file past the limit of {MAX_BYTES >> 20} MiB"
                raise Unreadable("limit-exceeded", node.start, message)
            self.add(copy)
            return
        self.begin(copy)
        for child in node.values() if isinstance(node, Entries) else cast(Items, node):
            if child.key is not None:
                self.repeat(child.key)
            self.repeat(child)
        self.end(node.end)

    def merge(self, node: Located) -> None:
        if not isinstance(node, Entries) or _MERGE not in node:
            return
        merged = node.pop(_MERGE)
        for source in merged if isinstance(merged, Items) else [merged]:
            if not isinstance(source, Entries):
                raise Unreadable("syntax", source.start, "`<<` merges mappings, and this is none")
            for name, child in source.items():
                node.setdefault(name, child)


def _syntax_error(text: str, problem: yaml.MarkedYAMLError) -> Unreadable:
    offset = problem.problem_mark.index if problem.problem_mark else 0
    line_start = max(text.rfind("\n", 0, offset), text.rfind("\r", 0, offset)) + 1
    indent = re.compile(r"[ \t]*").match(text, line_start)
    if indent and "\t" in indent[0]:
        at = line_start + indent[0].index("\t")
        return Unreadable("syntax", at, "this line is indented with a tab", "indent with spaces")
    if conflict := re.search(r"(?m)^<{7} ", text):
        return Unreadable("syntax", conflict.start(), MERGE_CONFLICT)
    if fence := re.search(r"(?m)^```", text):
        return Unreadable("syntax", fence.start(), "this is a Markdown fence", "delete the line")
    if "nesting depth" in (problem.problem or ""):  # the scanner reads ahead of the events
        return too_deep(offset)
    if "alias" in (problem.context or "") and problem.context_mark:
        message = "this name begins with `*`, which YAML reads as an alias"
        return Unreadable("syntax", problem.context_mark.index, message, _STAR_HELP)
    context = f" {problem.context}" if problem.context else ""
    return Unreadable("syntax", offset, f"this is not valid YAML: {problem.problem}{context}")
