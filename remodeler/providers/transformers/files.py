"""Finds the files of a checkpoint, whether it is a folder or a name on the hub."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from transformers.utils.hub import cached_file

from remodeler.model.errors import RemodelerError


@dataclass(frozen=True)
class Files:
    name: str
    subfolder: str = ""
    revision: str | None = None

    def under(self, subfolder: str) -> Files:
        path = PurePosixPath(subfolder)
        if path.is_absolute() or ".." in path.parts:
            raise RemodelerError(f"{self.name} names the folder {subfolder}, which is outside it")
        return Files(self.name, "/".join(path.parts), self.revision)

    def find(self, *names: str) -> Path | None:
        """The first of these files that is there."""
        for name in names:
            found = cached_file(
                self.name,
                name,
                subfolder=self.subfolder,
                revision=self.revision,
                _raise_exceptions_for_missing_entries=False,
            )
            if found:
                return Path(found)
        return None

    def json(self, name: str) -> Any:
        """None where there is no such file."""
        path = self.find(name)
        try:
            return json.loads(path.read_bytes()) if path else None
        except ValueError as error:
            raise RemodelerError(f"{self.spelled(name)} is not valid JSON: {error}") from None

    def spelled(self, name: str) -> str:
        return str(PurePosixPath(self.name, self.subfolder, name))
