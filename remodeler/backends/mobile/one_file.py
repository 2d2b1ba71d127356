"""Joins the files of a subnet's variants, each verified alone, into one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from remodeler.appliers.examples import Array
from remodeler.backends.backend import Route
from remodeler.backends.mobile.entries import entry_name
from remodeler.backends.reader import open_artifact
from remodeler.backends.sharing import Family, Sharing
from remodeler.model.errors import VerificationError
from remodeler.model.report import Exported
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import quoted
from remodeler.verification.comparison import agree
from remodeler.verification.subjects import Artifact, Runtime

# Writes files of one entry point each as one, with their contracts, and equal weights once.
Pack: TypeAlias = Callable[[Sequence[tuple[Path, SubnetSignature]], Path], None]


class OneFile(Sharing):
    def __init__(self, family: Family, suffix: str, pack: Pack) -> None:
        self._path, self._pack = family.staging / f"{family.subnet}{suffix}", pack
        self._joins = family.is_whole
        self._calls: dict[Path, Sequence[Array]] = {}  # the first that each file was verified on
        if self._joins:
            family.check_room([self._path.name])

    def route(self, route: Route) -> Route:
        def write(path: Path) -> Artifact:
            artifact = route.write(path)
            return replace(artifact, load=lambda: self._noting(artifact.load(), path))

        return Route(route.name, write)

    def _noting(self, runtime: Runtime, path: Path) -> Runtime:
        def run(arrays: Sequence[Array]) -> Sequence[Array]:
            self._calls.setdefault(path, arrays)
            return runtime(arrays)

        return run

    def finish(self, results: list[Exported]) -> list[Exported]:
        if not self._joins:
            return results
        self._pack([(result.path, result.signature) for result in results], self._path)
        joined = []
        for result in results:
            if result.path in self._calls:
                self._compare(result, self._calls[result.path])
            result.path.unlink()
            name = entry_name(result.signature, "")
            joined.append(result.model_copy(update={"path": self._path, "function": name}))
        return joined

    def _compare(self, part: Exported, arrays: Sequence[Array]) -> None:
        """The joined file is the one that ships. A random model differs from itself too."""
        verified, joined = (
            open_artifact(path, part.signature, trust=False).load()
            for path in (part.path, self._path)
        )
        due = verified(arrays)
        if not agree(joined(arrays), due) and agree(verified(arrays), due):
            raise VerificationError(
                f"{quoted(part.signature.name)} gives other results in {self._path.name} than by "
                "itself, so nothing was written; `--subnet` exports it to a file of its own"
            )
