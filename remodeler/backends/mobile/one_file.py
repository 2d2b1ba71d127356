"""Joins the files of a subnet's variants, each verified alone, into one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

from remodeler.backends.mobile.entries import entry_name
from remodeler.backends.reader import open_artifact
from remodeler.backends.sharing import Family, Sharing
from remodeler.model.report import Exported
from remodeler.model.signature import SubnetSignature

# Writes files of one entry point each as one, with their contracts, and equal weights once.
Pack: TypeAlias = Callable[[Sequence[tuple[Path, SubnetSignature]], Path], None]


class OneFile(Sharing):
    def __init__(self, family: Family, suffix: str, pack: Pack) -> None:
        self._path, self._pack = family.staging / f"{family.subnet}{suffix}", pack
        self._joins = family.is_whole
        if self._joins:
            family.check_room([self._path.name])

    def finish(self, results: list[Exported]) -> list[Exported]:
        if not self._joins:
            return results
        self._pack([(result.path, result.signature) for result in results], self._path)
        joined = []
        for result in results:
            result.path.unlink()
            if result.verification and result.verification.sizes:
                open_artifact(self._path, result.signature, trust=False).load()
            name = entry_name(result.signature, "")
            joined.append(result.model_copy(update={"path": self._path, "function": name}))
        return joined
