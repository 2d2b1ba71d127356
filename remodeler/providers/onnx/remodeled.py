"""Gives an ONNX file a new boundary, at the moment that it is saved."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from remodeler.appliers.onnx.graph import remodel_graph
from remodeler.appliers.remodeled import Remodeled
from remodeler.model.errors import VerificationError
from remodeler.model.plan import SubnetPlan
from remodeler.onnxgraph.file.external_data import repack
from remodeler.onnxgraph.file.file import OnnxFile
from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.shapes.errors import ShapeConflictError
from remodeler.providers.onnx.spellings import Spellings
from remodeler.schema.atomic import refuse_to_replace


class RemodeledGraph(Remodeled):
    def __init__(
        self,
        source: Callable[[], AbstractContextManager[OnnxFile]],
        plan: SubnetPlan,
        spellings: Spellings,
    ) -> None:
        self._source, self._plan, self._spellings = source, plan, spellings

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        inner_shapes: bool = True,
        prepare: Callable[[ModelProto], object] | None = None,
        edit: Callable[[ModelProto], object] | None = None,
    ) -> None:
        """Write it, unverified, with `PATH.data` beside it if the source has external weights."""
        path = Path(path)
        data = path.with_name(f"{path.name}.data")
        with self._source() as file:
            refuse_to_replace([path, data], [file.path, *file.weight_files])
            if prepare:
                prepare(file.model)
            try:
                file.model = remodel_graph(file.model, self._plan, inner_shapes=inner_shapes)
            except ShapeConflictError as error:
                raise VerificationError(
                    f"under this registry the graph cannot run: {error}"
                ) from None
            if edit:
                edit(file.model)
            self._spellings.put_back(file.model, self._plan)
            repack(file.model, file.path.parent, data)
            file.save(path)
