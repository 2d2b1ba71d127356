"""Applies a registry's `source` block to an ONNX file. Its runs go through the original."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np

from remodeler.appliers.examples import Array, Examples
from remodeler.dims import Dim, symbol
from remodeler.dims.assertion import asserted_symbols
from remodeler.model.dtypes import is_container
from remodeler.model.errors import RemodelerError, VerificationError
from remodeler.model.plan import SubnetPlan
from remodeler.model.signature import Shape, SubnetSignature, TensorSignature, checked_signature
from remodeler.model.source import SourceEdits
from remodeler.onnxgraph.editing.batching.inputs import BATCH
from remodeler.onnxgraph.editing.declarations import infer_past_gaps, infer_trusting
from remodeler.onnxgraph.editing.stages import Stages, apply_edits
from remodeler.onnxgraph.file.file import OnnxFile, open_model
from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.shapes.infer import Inference
from remodeler.onnxgraph.shapes.typeprotos import declared_dims
from remodeler.providers.assumptions import CannotRun
from remodeler.providers.onnx.boundary import dtype_of, input_signature
from remodeler.providers.onnx.inner import inner_tensors
from remodeler.providers.onnx.noise import write_with_fixed_draws
from remodeler.providers.onnx.oracle import Oracle
from remodeler.providers.onnx.outputs import Runs
from remodeler.providers.onnx.remodeled import RemodeledGraph
from remodeler.providers.onnx.source import OnnxSource
from remodeler.providers.onnx.whole_batch import WholeBatch
from remodeler.providers.source_edits import InnerTensor


class EditedSource(OnnxSource):
    def __init__(self, name: str, path: Path, edits: SourceEdits) -> None:
        super().__init__(name, path)
        self.edits = edits
        self._meetings: dict[object, str | None] = {}
        # The edited graph refers to the weights in this very file, so it stays open.
        stack = ExitStack()
        self._file = stack.enter_context(open_model(path))
        weakref.finalize(self._file, stack.close)

    @cached_property
    def stages(self) -> Stages:
        try:
            return apply_edits(self._file.model, self.edits, self._input_shapes)
        except RemodelerError as error:
            raise RemodelerError(f"{self.path}: {error}") from None

    def _input_shapes(self, model: ModelProto) -> dict[str, list[Dim]]:
        inputs = input_signature(self.name, model).inputs
        return {
            tensor.name: [dim or 0 for dim in tensor.shape] for tensor in inputs if tensor.shape
        }

    @contextmanager
    def opened(self) -> Iterator[OnnxFile]:
        file = copy.copy(self._file)
        file.model = self.stages.final
        yield file

    def infer(self, model: ModelProto, shapes: Mapping[str, Sequence[Dim]]) -> Inference:
        inference = infer_trusting(model, self.stages.trusted, shapes)
        is_free = BATCH not in {*inference.equalities, *inference.multiples}
        if self.stages.freed and not (
            is_free and inference.ranges.get(BATCH, (0, 2**62))[1] >= 2**62
        ):
            raise RemodelerError("the rewritten graph does not run at every batch; this is a bug")
        return inference

    def inner_tensors(self) -> Iterable[InnerTensor]:
        """Those of the original, which are what the block's keys name."""
        model = self.stages.exposed
        return inner_tensors(model.graph, infer_past_gaps(model, self.edits.shapes))

    @property
    def refused(self) -> Mapping[str, str]:
        """The outputs that are in the signature, but that no plan may keep, each with why."""
        return self.stages.freed.refused if self.stages.freed else {}

    @property
    def gets_inner_shapes(self) -> bool:
        """A freed file stands in for a dynamic export by the same exporter, and declares as much.

        onnxruntime fuses by declared shapes, and its SkipLayerNormalization is slow on a CPU.
        """
        return not self.stages.freed or bool(self._file.model.graph.value_info)

    @property
    def notes(self) -> list[str]:
        return list(self.stages.freed.notes if self.stages.freed else ())

    @property
    def likely_fault(self) -> str | None:
        rows = self.stages.freed.layout.baked if self.stages.freed else 1
        cause = f"the original's {rows} rows seem to depend on their position or on each other"
        return f"{cause}, and then that axis is no batch" if rows > 1 else None

    @cached_property
    def signature(self) -> SubnetSignature:
        found = super().signature
        outputs = {tensor.name: tensor for tensor in found.outputs}
        for info in self.stages.cut.graph.output:
            if info.name in self.refused:
                shape: Shape = (symbol(BATCH), *[None] * len(declared_dims(info.type) or ()))
                dtype = dtype_of(info, "output")
                shape = () if is_container(dtype) else shape
                outputs[info.name] = TensorSignature(name=info.name, dtype=dtype, shape=shape)
        ordered = [outputs[name] for name in self.stages.outputs]
        own = {"outputs": ordered, "source": self.edits, **self._stored_limits(found)}
        if states := self.stages.states:
            own["states"] = {**found.states, **{state.name: state.next for state in states}}
            own["stored_states"] = tuple(self.first_states)
        return checked_signature(dict(found) | own)

    def _stored_limits(self, edited: SubnetSignature) -> dict[str, object]:
        """Those of a contract in the file still hold, for the symbols that remain."""
        stored = input_signature(self.name, self.stages.declared)
        kept = set(edited.input_symbols) - ({BATCH} if self.stages.freed else set())
        rows = [
            {n: size for n, size in row.items() if n in kept} for row in stored.enumerated_sizes
        ]
        return {
            "symbols": {name: sizes for name, sizes in stored.symbols.items() if name in kept},
            "enumerated_sizes": [row for i, row in enumerate(rows) if row and row not in rows[:i]],
            "extensions": [
                text for text in stored.extensions if kept.issuperset(asserted_symbols(text))
            ],
        }

    def remodeled(self, plan: SubnetPlan) -> RemodeledGraph:
        for _, own in plan.kept:
            if own.inner.name in self.refused:
                raise RemodelerError(f"{self.path}: {self.refused[own.inner.name]}")
        if fault := self._meeting_of_rows(plan):
            raise VerificationError(fault)
        return super().remodeled(plan)

    @property
    def _as_spelt(self) -> ModelProto:
        return self.stages.declared

    def _meeting_of_rows(self, plan: SubnetPlan) -> str | None:
        """How a freed batch would change what the original gives on a batch that it takes."""
        freed = self.stages.freed
        if freed is None:
            return None
        lacked_shape = any(name in self.edits.shapes for name in freed.layout.inputs)
        if freed.layout.baked == 1 and not (freed.was_dynamic or lacked_shape):
            return None
        kept = tuple(own.inner.name for _, own in plan.kept)
        pins = {name: size for name, size in plan.sizes.items() if isinstance(size, int)}
        key = (kept, *pins.items())
        if key not in self._meetings:
            try:
                batch = WholeBatch(self._session.original(), freed, kept)
            except CannotRun:  # which verification reports
                return None
            counts = [pins[BATCH]] if BATCH in pins else []
            self._meetings[key] = batch.fault(self.examples, self.examples.sizes | pins, counts)
        return self._meetings[key]

    @cached_property
    def examples(self) -> Examples:
        """An inner tensor gets the values that the whole original gives it, where that runs."""
        guessed = super().examples
        if not self.edits.start_at or not self._real_inputs:
            return guessed
        real, random = dict(self._real_inputs), np.random.default_rng(0)
        for state in self.stages.states:  # zeros would show nothing
            first = real[state.name]
            real[state.name] = random.uniform(-1, 1, first.shape).astype(first.dtype)
        found = Examples(guessed.signature, [real[t.name] for t in guessed.signature.inputs])
        found.made_up = [name for name in guessed.made_up if name not in self.edits.start_at]
        return found

    @cached_property
    def _real_inputs(self) -> Mapping[str, Array]:
        return self._session.values_at_start(self._whole()) or {}

    @cached_property
    def first_states(self) -> dict[str, Array]:
        """The values that the original starts with, for one row where the batch is dynamic."""
        shapes = {tensor.name: tensor.shape for tensor in self._graph.inputs.inputs}
        first = {}
        for state in self.stages.states:
            if state.is_fixed and (value := self._real_inputs.get(state.name)) is not None:
                is_dynamic = not isinstance(shapes[state.name][state.batch_axis], int)
                first[state.name] = value.take([0], state.batch_axis) if is_dynamic else value
        return first

    @cached_property
    def runs(self) -> Runs:
        found = super().runs
        return found if found and self._session.is_whole else []

    def with_fixed_draws(self, folder: Path) -> OnnxSource:
        path = folder / "fixed_draws.onnx"
        inference = infer_past_gaps(self.stages.exposed, self.edits.shapes)
        write_with_fixed_draws(self.path, inference, path)
        twin = EditedSource(self.name, path, self.edits)
        twin.examples = self.examples
        return twin

    def _whole(self) -> Examples:
        inputs = {info.name for info in self._file.model.graph.input}
        shapes = {name: shape for name, shape in self.edits.shapes.items() if name in inputs}
        edits = SourceEdits(shapes=shapes)
        return EditedSource(self.name, self.path, edits).examples

    @cached_property
    def _session(self) -> Oracle:  # type: ignore[override]
        return Oracle(self._file, self.stages, lambda: self.examples.arrays)
