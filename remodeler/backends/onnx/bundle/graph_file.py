"""Gives an ONNX file the names that transformers.js looks for, before it is verified."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from remodeler.backends.backend import BUNDLED_WEIGHTS, WEIGHTS, Route
from remodeler.backends.sharing import Sharing
from remodeler.onnxgraph.file.file import open_model
from remodeler.onnxgraph.file.walk import all_tensors
from remodeler.onnxgraph.graph.dim_names import respell_dims
from remodeler.verification.subjects import Artifact


class LibraryNames(Sharing):
    def __init__(self, spellings: Mapping[str, str]) -> None:
        self._spellings = spellings

    def route(self, route: Route) -> Route:
        def write(path: Path) -> Artifact:
            artifact = route.write(path)
            ours, theirs = (path.with_name(path.name + end) for end in (WEIGHTS, BUNDLED_WEIGHTS))
            with open_model(path) as file:
                respell_dims(file.model, self._spellings)
                entries = (e for tensor in all_tensors(file.model) for e in tensor.external_data)
                for entry in (each for each in entries if each.key == "location"):
                    entry.value = theirs.name
                if ours in file.weight_files:
                    ours.replace(theirs)
                elif not file.weight_files:  # an earlier form of it may have had some
                    theirs.unlink(missing_ok=True)
                file.save(path)
            return artifact

        return route._replace(write=write)
