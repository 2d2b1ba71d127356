"""What the export asks of a back end."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from remodeler.model.frozen import Frozen
from remodeler.model.plan import SubnetPlan
from remodeler.model.signature import SubnetSignature
from remodeler.validators.validate import Rule
from remodeler.verification.subjects import Artifact, Source


class Route(NamedTuple):
    """One way to write an artifact. Files that belong to it begin with the artifact's name."""

    name: str
    write: Callable[[Path], Artifact]


class TargetOptions(Frozen):
    """A target's own keywords of `export`, as fields of a subclass."""

    def rules(self) -> Sequence[Rule]:
        """What the target asks of a registry, beyond its being valid."""
        return ()

    def check_source(self, name: str, source: Source) -> None:
        """Raises for a subnet that no registry could make fit for the target."""

    def check_export(self, contracts: Sequence[SubnetSignature], verify: bool) -> None:
        """Raises for options that this export could not honour, before any work is done."""


class Backend(Protocol):
    """A module with these names."""

    SUFFIX: str
    Options: type[TargetOptions]

    def routes(self, source: Source, plan: SubnetPlan, options: Any) -> Iterator[Route]:
        """Best first. The next is tried where one fails, or where its result does not verify."""
