"""Defines what the export needs of a back end, and what a back end needs of a source."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeGuard, cast

from remodeler.extras import require
from remodeler.model.errors import RemodelerError
from remodeler.model.plan import SubnetPlan
from remodeler.model.spelling import quoted
from remodeler.targets.table import FORMATS

if TYPE_CHECKING:
    from remodeler.providers.pytorch.source import TorchSource
    from remodeler.verification.subjects import Artifact, Source


_MAPS_HOLD_FILES = os.name == "nt"
WEIGHTS = ".data"  # after an artifact's name, that of its external weights
BUNDLED_WEIGHTS = "_data"  # as transformers.js calls them


class Route(NamedTuple):
    """One way to write an artifact. Files that belong to it begin with the artifact's name."""

    name: str
    write: Callable[[Path], Artifact]


class Backend(Protocol):
    """The module that a row of the targets' table names."""

    def routes(self, source: Source, plan: SubnetPlan, options: Any) -> Iterator[Route]:
        """Best first. The next is tried where one fails, or where its result does not verify."""


def release_mapped_files() -> None:
    """Garbage may map a file, which Windows would then not move. Collecting it is slow."""
    if _MAPS_HOLD_FILES:
        gc.collect()


def load_backend(target: str) -> Backend:
    require(FORMATS[target].extra, f"exporting to {target}")
    return cast("Backend", import_module(f"remodeler.{FORMATS[target].backend}"))


def is_torch(source: Source) -> TypeGuard[TorchSource]:
    if "remodeler.providers.pytorch.source" not in sys.modules:  # which would load torch
        return False
    from remodeler.providers.pytorch.source import TorchSource

    return isinstance(source, TorchSource)


def check_sources(target: str, sources: Mapping[str, Source]) -> None:
    """Raises for a subnet that no registry could make fit for the target."""
    for name, source in sources.items():
        if target in FORMATS and FORMATS[target].needs_torch and not is_torch(source):
            raise RemodelerError(
                f"{FORMATS[target].title} needs a torch model, and {quoted(name)} is none. "
                "Export from the module that it was made from, as `file.py:factory`"
            )
