"""Defines how the artifacts of one subnet's variants share their weights."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from remodeler.backends.backend import Route
from remodeler.model.evidence import Record
from remodeler.model.report import Exported


class Folder(Protocol):
    """What earlier exports left."""

    @property
    def folder(self) -> Path: ...

    @property
    def records(self) -> Sequence[Record] | None: ...

    def is_ours(self, name: str) -> bool: ...


@dataclass(frozen=True)
class Family:
    """The variants of a subnet that one export writes."""

    subnet: str
    names: Sequence[str]  # each is `subnet.variant`
    is_whole: bool  # whether `--subnet` has left none out
    staging: Path
    earlier: Folder  # of the folder that they will go to
    check_room: Callable[[Iterable[str]], None]  # raises for files that are in the way there


class Sharing:
    """This shares nothing. A back end that can has a `sharing(family, options)` of its own."""

    def route(self, route: Route) -> Route:
        """The route, writing its artifact as that will be delivered."""
        return route

    def finish(self, results: list[Exported]) -> list[Exported]:
        """Once all are written and verified."""
        return results
