"""Defines the place in which a build keeps traces, so that the back end need not know the build."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Protocol

KEPT = "a kept trace by "  # before an exporter's name, that of the route which reuses its work


class TraceStore(Protocol):
    def key(self, source: object, details: object) -> str | None:
        """For a trace of this source. None where the store does not know what the source is."""

    def find(self, key: str) -> Path | None:
        """A folder that is just as it was kept."""

    def keep(self, key: str, folder: Path) -> None:
        """It may take the folder away. It raises nothing."""


current: ContextVar[TraceStore | None] = ContextVar("trace_store", default=None)


@contextmanager
def keeping_traces(store: TraceStore | None) -> Iterator[None]:
    token = current.set(store)
    try:
        yield
    finally:
        current.reset(token)
