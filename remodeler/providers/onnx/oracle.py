"""Computes what an edited ONNX file must give, by running the original."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from remodeler.appliers.examples import Array, Examples
from remodeler.model.errors import CannotCompare
from remodeler.model.spelling import quoted
from remodeler.onnxgraph.editing.batching.layout import Arrays
from remodeler.onnxgraph.editing.declarations import copy_of
from remodeler.onnxgraph.editing.stages import Stages
from remodeler.onnxgraph.file.external_data import repack
from remodeler.onnxgraph.file.file import OnnxFile
from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.file.walk import initializer_names
from remodeler.onnxgraph.graph.nodes import ordered_nodes
from remodeler.onnxgraph.graph.ops import canonical_domain
from remodeler.onnxgraph.graph.unused import made_from, remove, remove_unused
from remodeler.providers.onnx.session import Session, load_failure


class Oracle:
    """The whole original where onnxruntime can run it, and else as much of it as it can."""

    def __init__(
        self, file: OnnxFile, stages: Stages, example: Callable[[], Sequence[Array]]
    ) -> None:
        self._file, self._stages, self._example = file, stages, example
        weights = set(initializer_names(stages.final.graph))
        self.inputs = [info.name for info in stages.final.graph.input if info.name not in weights]
        self.outputs = stages.outputs

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """An output that cannot be had is empty, so it matches nothing."""
        results = self._results(self._session, arrays)
        return [results.get(name, np.zeros(0)) for name in self.outputs]

    def original(self) -> Callable[[Arrays], Arrays]:
        """The original with its own batch. Raises `CannotRun`."""
        return partial(_run, self._session)

    @property
    def is_whole(self) -> bool:
        return self._session.outputs == self.outputs

    def _results(self, session: Session, arrays: Sequence[Array]) -> Arrays:
        feed = dict(zip(self.inputs, arrays, strict=True))
        if freed := self._stages.freed:
            way = freed.layout.group_by_group if freed.shares_scales else freed.layout.row_by_row
            return way(partial(_run, session), feed)
        return _run(session, feed)

    @cached_property
    def _session(self) -> Session:
        *larger, least = self._parts()
        for outputs in larger:
            with suppress(Exception):
                session = self._load(self._stages.cut, outputs)
                self._results(session, self._example())
                return session
        try:
            return self._load(self._stages.cut, least)
        except Exception as error:
            raise load_failure(self._file.path, error) from error

    def _parts(self) -> Iterator[list[str]]:
        """All outputs; those that need no vendor's op; those that the registry added."""
        yield self.outputs
        steps = ordered_nodes(self._stages.cut.graph.node)
        made = (name for step in steps if canonical_domain(step.domain) for name in step.outputs)
        foreign = made_from(steps, made, ())
        added = [name for name in self.outputs if name in self._stages.added]
        plain = [name for name in self.outputs if name not in foreign or name in added]
        if plain not in ([], self.outputs):
            yield plain
        if added not in ([], plain):
            yield added

    def _load(self, model: ModelProto, outputs: Collection[str]) -> Session:
        if not self._stages.is_cut and outputs == self.outputs:
            return Session(self._file.path, is_source=True)
        file = copy.copy(self._file)
        file.model = copy_of(model)
        remove(file.model.graph.output, lambda info: info.name not in outputs)
        remove_unused(file.model.graph)
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            repack(file.model, file.path.parent, Path(folder, "model.onnx.data"))
            file.save(Path(folder, "model.onnx"))
            return Session(Path(folder, "model.onnx"), is_source=True)

    def values_at_start(self, whole: Examples) -> Arrays | None:
        """The inputs of a model that starts later or takes states, from a run of the original.

        None if that does not run. Raises `CannotCompare` unless, given those, it ends as the whole.
        """
        feed = dict(zip([t.name for t in whole.signature.inputs], whole.arrays, strict=True))
        try:
            session = self._load(self._stages.exposed, {*self.outputs, *self.inputs})
            first, second = _run(session, feed), _run(session, feed)
        except Exception:
            return None
        zeros = {state.name: np.zeros_like(first[state.next]) for state in self._stages.states}
        values = {name: {**zeros, **feed, **first}[name] for name in self.inputs}
        for name, got in _run(self._load(self._stages.cut, self.outputs), values).items():
            if _agree(first[name], second[name]) and not _agree(got, first[name]):
                raise CannotCompare(
                    f"with its new inputs, the model gives another {quoted(name)} than the whole"
                )
        return values


def _run(session: Session, feed: Arrays) -> dict[str, Array]:
    results = session.run([feed[name] for name in session.inputs])
    return dict(zip(session.outputs, results, strict=True))


def _agree(a: Array, b: Array) -> bool:
    if a.shape != b.shape or a.dtype.kind != "f":
        return a.dtype.kind == "O" or np.array_equal(a, b)
    scale = float(np.abs(b[np.isfinite(b)]).max(initial=0))
    return bool(np.allclose(a, b, rtol=0, atol=1e-2 * scale, equal_nan=True))
