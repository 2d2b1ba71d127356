"""Turns the registry that a command was given into a plan that is known to fit the model."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from remodeler.model.errors import RegistryError, RemodelerError
from remodeler.model.plan import Plan, SubnetPlan
from remodeler.model.registry import BUILD, Registry, SubnetRules
from remodeler.model.signature import SubnetSignature
from remodeler.model.source import SourceEdits
from remodeler.model.spelling import Vocabulary, quoted
from remodeler.resolve.subnet import Resolved
from remodeler.schema.document import Document, read_document
from remodeler.schema.source import Source
from remodeler.schema.tree import Located
from remodeler.validators.validate import TargetRules, require_raw, validate

Config: TypeAlias = str | os.PathLike[str] | Mapping[Any, Any] | Registry | Plan | None

_log = logging.getLogger(__name__)


class PendingPlan:
    """Made before the model is loaded, so that a file which cannot be parsed fails at once."""

    def __init__(
        self,
        config: Config,
        *,
        only: Collection[str] = (),
        dynamic_batch: bool = False,
        static: bool = False,
    ) -> None:
        """`only` is what `--subnet` names, of which the variants count here."""
        self.config = config
        self._only = [only] if isinstance(only, str) else only
        self._dynamic_batch, self._static = dynamic_batch, static
        if isinstance(config, str | os.PathLike):
            self.document = read_document(Source.read(Path(config)))
        elif isinstance(config, Mapping):
            self.document = read_document(config)
        else:
            registry = config.registry if isinstance(config, Plan) else config or Registry()
            self.document = Document(Source(None), Located(), registry)
        if self.document.faults and not self.document.registry.subnets:
            raise RegistryError(self.document.report())

    def registry_for(self, subnets: Collection[str]) -> Registry:
        """For its `source` blocks. With `dynamic_batch`, each of these subnets has that key."""
        document = self.document
        if any(path[1:2] == ("source",) and path[0] in subnets for path in document.unread):
            raise RegistryError(document.report())
        blocks = dict(document.registry.subnets)
        if self._dynamic_batch:
            for name in subnets:
                rules = blocks.get(name) or SubnetRules()
                source = rules.source or SourceEdits()
                source = source.model_copy(update={"dynamic_batch": source.dynamic_batch or True})
                blocks[name] = rules.model_copy(update={"source": source})
        return document.registry.model_copy(update={"subnets": blocks})

    def accepted_for(self, subnet: str) -> set[str]:
        """The codes of the `# remodeler: ignore[…]` comments in its block, or in no block."""
        document = self.document
        starts = {
            name: document.source.line_of(block.head.start)
            for name in (*document.registry.subnets, BUILD)
            if (block := document.root.child(name)) is not None
        }

        def owner(line: int) -> str:
            above = [name for name, start in starts.items() if start <= line]
            name = max(above, key=starts.__getitem__, default=subnet)
            return subnet if name == BUILD else name

        return {each.code for each in document.acceptances if owner(each.line) == subnet}

    def other_variants(self, subnets: Collection[str]) -> list[str]:
        """Those of these subnets that `only` leaves out. Raises for one that is not there."""
        blocks, others = self.document.registry.subnets, list[str]()
        for subnet in subnets:
            asked = [name for name in self._only if name.startswith(f"{subnet}.")]
            own = [f"{subnet}.{key}" for key in blocks[subnet].variants] if subnet in blocks else []
            known = Vocabulary(own, "variants", in_full=True)
            for name in (name for name in asked if name not in known):
                if self.document.faults:
                    raise RegistryError(self.document.report())
                advice = known.advice(known.guess(name)) if own else "a registry declares them"
                raise RemodelerError(f"there is no variant {quoted(name)}: {advice}")
            if asked and subnet not in self._only:
                others += [name for name in own if name not in asked]
        return others

    def resolve(
        self,
        signatures: Sequence[SubnetSignature],
        passed_over: Collection[str] = (),
        target_rules: TargetRules | None = None,
    ) -> dict[str, Resolved]:
        """These subnets, each with its `plan`. Raises `RegistryError`, and logs the warnings."""
        registry, unread = self.registry_for([s.name for s in signatures]), self.document.unread
        subnets, findings = validate(
            registry,
            require_raw(signatures),
            unread=unread,
            passed_over=[*passed_over, *self.other_variants([s.name for s in signatures])],
            target_rules=target_rules,
            static=self._static,
        )
        found = self.document.report(findings, signatures)
        if any(diagnostic.is_error for diagnostic in found):
            raise RegistryError(found)
        for diagnostic in found:
            _log.warning("%s", diagnostic)
        return subnets

    def bind(
        self,
        signatures: Sequence[SubnetSignature],
        passed_over: Collection[str] = (),
        target_rules: TargetRules | None = None,
    ) -> dict[str, SubnetPlan]:
        subnets = self.resolve(signatures, passed_over, target_rules)
        return {name: resolved.plan for name, resolved in subnets.items()}


def sources_in(registry: Path) -> Callable[[Collection[str]], Registry] | None:
    """For the commands that go on where a registry is missing, or cannot be parsed."""
    try:
        return PendingPlan(registry).registry_for
    except RegistryError:
        return None
