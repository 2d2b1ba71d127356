"""The variants of a subnet have one data file, `SUBNET.data`."""

from __future__ import annotations

import shutil
from pathlib import Path

from remodeler.backends.backend import WEIGHTS, Route
from remodeler.backends.sharing import Family, Sharing
from remodeler.model.report import Exported
from remodeler.onnxgraph.file.shared_weights import DataFile
from remodeler.verification.subjects import Artifact


class OneDataFile(Sharing):
    def __init__(self, family: Family) -> None:
        self._data = DataFile(family.staging / f"{family.subnet}{WEIGHTS}")
        self._sizes: dict[Path, int] = {}  # of the data, before each artifact
        earlier, name = family.earlier, self._data.path.name
        family.check_room([name])
        staying = [
            earlier.folder / record.file
            for record in earlier.records or ()
            if name in record.companions and record.subnet not in family.names
        ]
        staying = [path for path in staying if path.exists()]
        # Variants that this export does not replace must find their weights where they were.
        if staying and (earlier.folder / name).is_file() and earlier.is_ours(name):
            shutil.copyfile(earlier.folder / name, self._data.path)
            for path in staying:
                if earlier.is_ours(path.name):
                    self._data.learn(path)

    def route(self, route: Route) -> Route:
        def write(path: Path) -> Artifact:
            self._data.cut_to(self._sizes.setdefault(path, self._data.size))  # after a failed route
            artifact = route.write(path)
            self._data.take_weights(path)
            path.with_name(path.name + WEIGHTS).unlink(missing_ok=True)
            return artifact

        return route._replace(write=write)

    def finish(self, results: list[Exported]) -> list[Exported]:
        if not self._data.size:
            self._data.path.unlink()
            return results
        return [
            r.model_copy(update={"companions": (self._data.path, *r.companions)}) for r in results
        ]
