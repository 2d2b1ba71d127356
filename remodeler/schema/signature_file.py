"""Reads locks and contracts, and writes them the same way every time."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from remodeler.model.diagnostic import error
from remodeler.model.errors import RegistryError
from remodeler.model.reader import Reader
from remodeler.model.signature import FORMAT_VERSION, SignatureFile, SubnetSignature
from remodeler.model.spelling import printable, quoted
from remodeler.schema.json_tree import read_json
from remodeler.schema.source import Source
from remodeler.schema.tree import Fault, Located, Unreadable

CONTRACT_KEY = "remodeler.contract"  # where an ONNX file's metadata holds its signature file

_READER: Reader[SignatureFile] = Reader(SignatureFile)
_REWRITE = "restore it from version control, or write it again with `remodeler lock MODEL`"


def load_signatures(path: str | os.PathLike[str]) -> list[SubnetSignature]:
    """Read a lock or a contract. Raises `RegistryError` for one that is damaged or too new."""
    try:
        source = Source.read(Path(path))
    except RegistryError as refusal:
        (found,) = refusal.diagnostics
        if found.code == "encoding":
            found = found.model_copy(update={"code": "damaged-lock"})
        raise RegistryError([found]) from None
    return parse_signatures(source)


def parse_signatures(source: Source) -> list[SubnetSignature]:
    def damaged(cause: str, at: Located) -> RegistryError:
        found = error("damaged-lock", (), f"the signature file is damaged: {cause}", _REWRITE)
        return RegistryError([source.place(Fault(found, at))])

    try:
        tree = read_json(source.text or "")
    except Unreadable as refusal:
        if refusal.fault.diagnostic.code != "syntax":
            raise RegistryError([source.place(refusal.fault)]) from None
        raise damaged(refusal.fault.diagnostic.message, refusal.fault.at) from None
    assert tree.root is not None
    if tree.faults:
        raise damaged(tree.faults[0].diagnostic.message, tree.faults[0].at)
    version = tree.root.follow(("version",))
    if isinstance(version, str) and version.isdecimal():
        number = int(version[:18])
        if number > FORMAT_VERSION:
            message = (
                f"the signature file has version {number}; this release reads {FORMAT_VERSION}"
            )
            found = error("newer-lock", (), message, "upgrade shape-remodeler to a newer release")
            raise RegistryError([source.place(Fault(found, version))])
    data = json.loads(source.text or "", parse_int=lambda text: int(text[:30]))
    if isinstance(data, dict):
        data.pop("$schema", None)
    try:
        return list(_READER.read(data).subnets)
    except ValidationError as invalid:
        problem = invalid.errors(include_url=False, include_input=False)[0]
        where = ".".join(map(str, problem["loc"]))
        cause = printable(str(problem.get("ctx", {}).get("error", problem["msg"].lower())))
        cause += f", at {quoted(where)}" if where else ""
        raise damaged(cause, tree.root.follow(problem["loc"])) from None


def signatures_text(signatures: Iterable[SubnetSignature]) -> str:
    """The signature file, with a line for each tensor so that its diffs read well."""
    subnets = tuple(signatures)
    data = SignatureFile(version=1, subnets=subnets).model_dump(mode="json", exclude_defaults=True)
    return _indented(data, 0) + "\n"


def _indented(value: Any, depth: int) -> str:
    if depth > 3 or not isinstance(value, dict | list) or not value:
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        ends = "{}"
        items = [f"{json.dumps(key)}: {_indented(item, depth + 1)}" for key, item in value.items()]
    else:
        ends, items = "[]", [_indented(item, depth + 1) for item in value]
    margin = "\n" + "  " * depth
    return ends[0] + ",".join(f"{margin}  {item}" for item in items) + margin + ends[1]


def merged(old: Iterable[SubnetSignature], new: Iterable[SubnetSignature]) -> list[SubnetSignature]:
    """The old signatures in their order, with the new ones in place of those of the same name."""
    return list({signature.name: signature for signature in (*old, *new)}.values())
