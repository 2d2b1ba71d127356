"""`check` returns every finding about one registry. It raises nothing and loads no model."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from remodeler.checking.files import REGISTRY_SUFFIXES, lock_of
from remodeler.model.diagnostic import Diagnostic
from remodeler.model.errors import RegistryError, RemodelerError
from remodeler.model.registry import BUILD, Registry
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import listing
from remodeler.resolve.subnet import Resolved
from remodeler.schema.document import Document, read_document
from remodeler.schema.signature_file import load_signatures
from remodeler.schema.source import Source
from remodeler.schema.tree import Fault
from remodeler.validators.validate import TargetRules, require_raw, validate

if TYPE_CHECKING:
    from remodeler.checking.team_schema import TeamSchema
    from remodeler.validators.codes import Code

# With one of these, the registry was not checked in full, and the fault is not in it.
COULD_NOT_RUN = ("unreadable-file", "damaged-lock", "newer-lock")


class Examined(NamedTuple):
    subnets: dict[str, Resolved]
    faults: list[Fault]


@dataclass(frozen=True)
class Checker:
    """What a registry is checked against."""

    signatures: Sequence[SubnetSignature] | None = None
    passed_over: Collection[str] = ()
    team_schema: TeamSchema | None = None
    try_on_model: Callable[[Registry], Iterable[Diagnostic]] | None = None
    target_rules: TargetRules | None = None
    target: str | None = None

    def examine(self, document: Document) -> Examined:
        subnets, found = validate(
            document.registry,
            self.signatures,
            unread=document.unread,
            passed_over=self.passed_over,
            target_rules=self.target_rules,
        )
        targets = {None, self.target}
        if document.root.child(BUILD) is not None:  # only such a registry pays for the targets
            from remodeler.checking.build_reader import read_build
            from remodeler.checking.build_rules import build_findings

            block = read_build(document)
            assert block is not None
            found += list(build_findings(block, document, self.signatures, self.passed_over, found))
            targets |= {each.to for each in block.targets.values() if not each.common.subnets}
        if self.team_schema and not document.faults:
            found += self.team_schema.findings(document.registry)
        faults = document.located(found, self.signatures or ())
        is_valid = not any(fault.diagnostic.is_error for fault in faults)
        if is_valid and self.try_on_model:
            faults += map(document.locate, self.try_on_model(document.registry))
        if document.acceptances:
            from remodeler.checking.ignore_comments import unused_ignores

            def was_tried(code: Code) -> bool:
                return is_valid and self._tries(code) and code.target in targets

            faults += list(unused_ignores(document, faults, was_tried))
        return Examined(subnets, document.to_report(faults))

    def _tries(self, code: Code) -> bool:
        is_whole = self.signatures is not None and not self.passed_over
        has_model = self.try_on_model is not None or not code.needs_model
        return is_whole and has_model

    def report(self, given: Source | Mapping[Any, Any]) -> list[Diagnostic]:
        document = read_document(given)
        return list(map(document.source.place, self.examine(document).faults))


def check(
    registry: str | os.PathLike[str] | Mapping[Any, Any] | Registry,
    signatures: str | os.PathLike[str] | Iterable[SubnetSignature] | None = None,
    *,
    target: str | None = None,
    **options: object,
) -> list[Diagnostic]:
    """Every error and warning, in the order of the file. Bad input raises nothing.

    `registry` is a path, YAML or JSON text, or a mapping. A string is a path where it is one line
    that names a file or ends in `.yaml`, `.yml` or `.json`. `signatures` are a lock's path or
    discovered ones; for a path, they default to the lock beside it. `target` adds that runtime's
    rules, and `options` are its own; one that does not exist raises `RemodelerError`.
    """
    from remodeler.targets.table import rules_for  # the command has no need of it

    if options and target is None:
        raise RemodelerError(f"{listing(options)} can only be given with a `target`")
    rules = None if target is None else rules_for(target, **options)
    path = _as_path(registry)
    if signatures is None and path is not None and has_lock(path):
        signatures = lock_of(path)
    known, found = raw_signatures(signatures)
    if isinstance(registry, Registry):
        if BUILD not in (values := registry.to_dict()):
            return found + validate(registry, known, target_rules=rules).findings
        registry = values
    try:
        if path is not None:
            given: Source | Mapping[Any, Any] = Source.read(path)
        elif isinstance(registry, str):
            given = Source.decode(registry.encode(errors="surrogatepass"))
        else:
            given = registry  # type: ignore[assignment]  # the reader reports what is no mapping
    except RegistryError as refusal:
        return [*found, *refusal.diagnostics]
    return found + Checker(known, target_rules=rules, target=target).report(given)


def has_lock(registry: Path) -> bool:
    return bool(registry.name) and os.path.lexists(lock_of(registry))


def raw_signatures(
    given: str | os.PathLike[str] | Iterable[SubnetSignature] | None,
) -> tuple[list[SubnetSignature] | None, list[Diagnostic]]:
    """The signatures, or else why they cannot be used."""
    if given is None:
        return None, []
    file = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    try:
        return require_raw(
            load_signatures(given) if isinstance(given, str | os.PathLike) else given
        ), []
    except RegistryError as refusal:
        return None, list(refusal.diagnostics)
    except RemodelerError as error:
        help = "write the lock with `remodeler lock MODEL`"
        start = 1 if file else None
        return None, [
            Diagnostic(
                file=file,
                line=start,
                column=start,
                code="damaged-lock",
                message=str(error),
                help=help,
            )
        ]


def _as_path(registry: object) -> Path | None:
    if isinstance(registry, os.PathLike):
        return Path(registry)
    if not isinstance(registry, str) or not registry.isprintable():
        return None
    looks_like_one = registry.lower().endswith(REGISTRY_SUFFIXES) and ": " not in registry
    return Path(registry) if looks_like_one or os.path.isfile(registry) else None  # noqa: PTH113
