"""Reads a registry's `$build`, and goes on after each error. It opens no model and no file."""

from __future__ import annotations

import glob
import json
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from remodeler.model.diagnostic import Diagnostic, KeyPath, error, unknown_word
from remodeler.model.errors import RemodelerError
from remodeler.model.fields import read_variant_name
from remodeler.model.forms import is_blank
from remodeler.model.frozen import Frozen
from remodeler.model.provider_flags import BUILT_IN_FLAGS
from remodeler.model.registry import BUILD, KEY_HOMES
from remodeler.model.spelling import Vocabulary, full_listing, quoted
from remodeler.schema.document import Document
from remodeler.schema.tree import Entries, Located, plain_value
from remodeler.targets.build_block import BuildKeys, TargetKeys
from remodeler.targets.common_options import CommonOptions
from remodeler.targets.options import Options
from remodeler.targets.table import FORMATS, TARGETS

_Keys = TypeVar("_Keys", bound=Frozen)
_EXPECTED = {"tuple_type": "a list", "dict_type": "a mapping", "string_type": "text"}
_HOMES: dict[Any, str] = {
    BuildKeys: f"directly under `{BUILD}`",
    TargetKeys: "under one target",
    **KEY_HOMES,
}


@dataclass(frozen=True)
class BuildTarget:
    name: str
    to: str
    output: Path  # like each of `inputs`, from the current folder
    inputs: Mapping[str, Path]
    common: CommonOptions
    settings: Options

    @property
    def path(self) -> KeyPath:
        return BUILD, "targets", self.name

    def options_in(self, folder: Path) -> dict[str, Any]:
        """As `export` takes them, for a registry in this folder."""
        data = self.common.data and Path(glob.escape(str(folder)), self.common.data)
        return {**dict(self.common), **dict(self.settings), "data": data}


@dataclass
class BuildBlock:
    """`targets` are those with no fault, and `names` all of them."""

    folder: Path
    model: str = ""  # with its revision
    args: Mapping[str, str] = field(default_factory=dict)  # as they would follow `--arg`
    flags: tuple[str, ...] = ()
    names: list[str] = field(default_factory=list)
    targets: dict[str, BuildTarget] = field(default_factory=dict)
    findings: list[Diagnostic] = field(default_factory=list)

    def findings_for(self, target: str | None) -> list[Diagnostic]:
        """Those that are not about another target."""
        return [
            each
            for each in self.findings
            if each.path[1:2] != ("targets",) or each.path[2:3] in ((), (target,))
        ]


def read_build(document: Document) -> BuildBlock | None:
    node = document.root.child(BUILD)
    if node is None:
        return None
    reader = _Reader(BuildBlock(Path(document.source.file or "").parent))
    reader.read_block(node)
    return reader.block


class _Reader:
    def __init__(self, block: BuildBlock) -> None:
        self.block, self.found = block, block.findings

    def read_block(self, node: Located) -> None:
        given = self._entries(node, (BUILD,), BuildKeys.model_fields)
        if given is None:
            return
        targets = given.pop("targets", Entries())
        if keys := self._typed(BuildKeys, given, (BUILD,)):
            self._read_model(keys)
        if not isinstance(targets, Entries):
            help = "write `{server: {to: onnx}}`"
            self._invalid((BUILD, "targets"), f"expected a mapping, found {_told(targets)}", help)
            return
        self.block.names = list(map(str, targets))
        for name, target in targets.items():
            self._read_target(str(name), target)

    def _read_model(self, keys: BuildKeys) -> None:
        block = self.block
        block.model, block.flags = keys.model, tuple(map(str, keys.flags))
        block.args = {name: _argument(value) for name, value in keys.args.items()}
        if keys.revision and not keys.model.startswith("hf:"):
            self._invalid((BUILD, "revision"), "only a hub model, `hf:NAME`, has a revision")
        elif keys.revision and "@" in keys.model:
            self._invalid((BUILD, "revision"), "`model` has a revision already", "remove one")
        elif keys.revision:
            block.model += f"@{keys.revision}"
        known = Vocabulary(BUILT_IN_FLAGS, "flags", in_full=True)
        for i, flag in enumerate(block.flags):
            # Any other word may be the flag of a provider from another package.
            if flag not in known and known.guess(flag):
                message = f"there is no flag {quoted(flag)}"
                found = unknown_word("invalid-value", (BUILD, "flags", i), message, flag, known)
                self.found.append(found)

    def _read_target(self, name: str, node: Located) -> None:
        path, before = (BUILD, "targets", name), len(self.found)
        try:
            read_variant_name(name)
        except ValueError:
            message = f"a target's name is letters, digits, `_` and `-`, and not {quoted(name)}"
            self.found.append(error("invalid-value", path, message, on_key=True))
        to = str(node.child("to") or "")
        kinds = [TARGETS[each].options for each in FORMATS if each == to or to not in FORMATS]
        groups: list[type[Frozen]] = [TargetKeys, CommonOptions, *kinds]
        given = self._entries(node, path, {key: 0 for each in groups for key in each.model_fields})
        if given is None:
            return
        keys = self._typed(TargetKeys, given, path)
        common = self._typed(CommonOptions, given, path)
        if keys and keys.to not in FORMATS:
            self._unknown_format(keys.to, (*path, "to"))
        settings = self._typed(kinds[0], given, path) if to in FORMATS else None
        if not (keys and common and settings):
            return
        folder = self.block.folder
        output = Path(os.path.normpath(folder / (keys.output or f"build/{name}")))
        for other in self.block.targets.values():
            if os.path.realpath(other.output) == os.path.realpath(output):
                message = f"the target {quoted(other.name)} is written to this folder too"
                self._invalid((*path, "output"), message, "give each an `output` of its own")
        if len(self.found) == before:
            inputs = {input: folder / file for input, file in keys.inputs.items()}
            self.block.targets[name] = BuildTarget(name, to, output, inputs, common, settings)

    def _unknown_format(self, to: str, path: KeyPath) -> None:
        known, message = Vocabulary(FORMATS, "formats", in_full=True), f"no format is {quoted(to)}"
        if to in TARGETS:
            self._invalid(path, message, f"{to} takes `onnx`; `remodeler profile` has its ranges")
        else:
            self.found.append(unknown_word("invalid-value", path, message, to, known))

    def _entries(
        self, node: Located, path: KeyPath, keys: Collection[str]
    ) -> dict[str, Located] | None:
        """Those with a known key and a value. A misspelt key is read as it was meant."""
        if not (isinstance(node, Entries) or is_blank(node)):
            self._invalid(path, f"expected a mapping, found {_told(node)}")
            return None
        known, entries = Vocabulary(keys, "keys here", in_full=True), {}
        for name, value in node.items() if isinstance(node, Entries) else ():
            if name not in known:
                found = _unknown_key(str(name), path, known)
                self.found.append(found)
                name = found.fix[1] if found.fix and not node.child(found.fix[1]) else ""
            if name and not is_blank(value):
                entries[str(name)] = value
        return entries

    def _typed(self, kind: type[_Keys], given: Mapping[str, Any], path: KeyPath) -> _Keys | None:
        own = {name: value for name, value in given.items() if name in kind.model_fields}
        try:
            return kind.model_validate(own)
        except ValidationError as invalid:
            for problem in invalid.errors():
                name, value = quoted(problem["loc"][0]), _told(problem["input"])
                if problem["type"] == "missing":
                    example = (kind.model_fields[str(problem["loc"][0])].examples or [""])[0]
                    help = f"add it, as in `{problem['loc'][0]}: {example}`"
                    self.found.append(
                        error("invalid-value", path, f"{name} is missing", help, on_key=True)
                    )
                    continue
                message = f"{name} cannot be {value}: {problem['msg'].replace('Input', 'it')}"
                if problem["type"] in _EXPECTED:
                    message = f"expected {_EXPECTED[problem['type']]}, found {value}"
                elif problem["type"] == "value_error":
                    message = str(problem["ctx"]["error"])
                self._invalid((*path, *problem["loc"]), message)
        except RemodelerError as refusal:
            self._invalid((*path, _blamed(kind, own, str(refusal))), str(refusal))
        return None

    def _invalid(self, path: KeyPath, message: str, help: str | None = None) -> None:
        self.found.append(error("invalid-value", path, message, help))


def _blamed(kind: type[Frozen], given: Mapping[str, Any], refusal: str) -> str:
    """The last key without which the options are not refused in these words."""
    for name in reversed(list(given)):
        try:
            kind.model_validate({other: given[other] for other in given if other != name})
        except RemodelerError as again:
            if str(again) == refusal:
                continue
        return name
    return next(iter(given), "")


def _unknown_key(name: str, path: KeyPath, known: Vocabulary) -> Diagnostic:
    message = f"unknown key {quoted(name)}"
    takers = [each for each in FORMATS if name in TARGETS[each].options.model_fields]
    homes = [home for model, home in _HOMES.items() if name in model.model_fields]
    if takers or name in CommonOptions.model_fields:
        formats = f" that is written to {full_listing(takers)}" if takers else ""
        homes = [f"under a target{formats}"]
    if homes:
        help = f"{quoted(name)} belongs {', or '.join(homes)}"
        return error("unknown-key", (*path, name), message, help, on_key=True)
    return unknown_word("unknown-key", (*path, name), message, name, known, on_key=True)


def _told(value: object) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return quoted(value)


def _argument(value: Located) -> str:
    if isinstance(value, str):
        return "null" if is_blank(value) else str(value)
    return json.dumps(_with_numbers(plain_value(value)))


def _with_numbers(value: object) -> object:
    """Within a list or a mapping, no parameter gives a text such as `1e-3` its type."""
    if isinstance(value, dict):
        return {name: _with_numbers(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_with_numbers, value))
    with suppress(ValueError, TypeError):
        return json.loads(value)  # type: ignore[arg-type]
    return value
