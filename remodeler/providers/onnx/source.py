"""Wraps one ONNX file as a source, which gives its signature and runs at any size."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from remodeler.appliers.examples import Array, Examples
from remodeler.contracts.contract import Contract
from remodeler.dims import Dim, Sizes
from remodeler.dims.conditions import Condition, holds, rewritten, symbols_in_condition
from remodeler.model.errors import RemodelerError
from remodeler.model.frozen import EMPTY
from remodeler.model.plan import SubnetPlan
from remodeler.model.signature import SubnetSignature, checked_signature
from remodeler.model.spelling import quoted
from remodeler.onnxgraph.file.file import OnnxFile, open_model
from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.file.walk import all_graphs
from remodeler.onnxgraph.graph.nodes import ordered_nodes
from remodeler.onnxgraph.graph.ops import is_random
from remodeler.onnxgraph.shapes.infer import Inference, infer_shapes
from remodeler.providers import assumptions
from remodeler.providers.assumptions import Observation, Origin, Reads
from remodeler.providers.inner_values import Record
from remodeler.providers.onnx.boundary import input_signature
from remodeler.providers.onnx.constants import with_inferred_outputs
from remodeler.providers.onnx.examples import guess_examples, guess_sizes
from remodeler.providers.onnx.inner import inner_tensors
from remodeler.providers.onnx.noise import write_with_fixed_draws
from remodeler.providers.onnx.outputs import Runs, output_signatures
from remodeler.providers.onnx.paths import path_of
from remodeler.providers.onnx.remodeled import RemodeledGraph
from remodeler.providers.onnx.session import Session, load_failure
from remodeler.providers.onnx.spellings import Spellings
from remodeler.providers.onnx.taps import origins_in, record_of_file
from remodeler.providers.onnx.yolo import yolo_recipe
from remodeler.providers.source_edits import InnerTensor
from remodeler.providers.timekeeping import allow_for, on_the_clock, plain_run

_OTHERS = ((1, 1), (2, 0))  # a scale and an offset that lead from the example to other sizes

_SATURATING = frozenset(["Sigmoid", "Tanh", "Erf", "Gelu", "Elu", "Softplus", "LSTM", "GRU"])

_log = logging.getLogger(__name__)


class _Graph(NamedTuple):
    model: ModelProto  # without its weights
    inputs: SubnetSignature
    inference: Inference
    files: list[Path]


class OnnxSource:
    def __init__(self, name: str, path: Path) -> None:
        self.name, self.path = name, path

    def __fspath__(self) -> str:
        return str(self.path)

    def opened(self) -> AbstractContextManager[OnnxFile]:
        return open_model(self.path)

    def infer(self, model: ModelProto, shapes: Mapping[str, Sequence[Dim]]) -> Inference:
        return infer_shapes(model, shapes)

    def inner_tensors(self) -> Iterable[InnerTensor]:
        return inner_tensors(self._graph.model.graph, self._graph.inference)

    @property
    def recipe(self) -> dict[str, Any]:
        metadata = {entry.key: entry.value for entry in self._graph.model.metadata_props}
        return yolo_recipe(self.signature, metadata)

    @property
    def gets_inner_shapes(self) -> bool:
        return True

    @property
    def notes(self) -> list[str]:
        """What a user should know of how the graph was edited."""
        return []

    @property
    def likely_fault(self) -> str | None:
        """What an edit of the graph takes for granted, and only a comparison shows."""
        return None

    @cached_property
    def _graph(self) -> _Graph:
        _log.info("inferring the shapes of %s", quoted(self.name))
        with on_the_clock(self.name, "inferring its shapes"), self.opened() as file:
            allow_for(self)
            try:
                inputs = input_signature(self.name, file.model)
                shapes = {t.name: [dim or 0 for dim in t.shape] for t in inputs.inputs if t.shape}
                inference = self.infer(file.model, shapes)
            except RemodelerError as error:
                raise RemodelerError(f"{self.path}: {error}") from None
            return _Graph(file.model, inputs, inference, [self.path, *file.weight_files])

    @cached_property
    def bulk(self) -> tuple[int, int]:
        """The nodes, and the bytes of the files."""
        with self.opened() as file:
            files = (self.path, *file.weight_files)
            nodes = sum(len(graph.node) for graph in all_graphs(file.model.graph))
            return nodes, sum(each.stat().st_size for each in files)

    def set_aside(self, spill: object) -> AbstractContextManager[None]:
        """Its weights are in files already. A later run loads them again."""
        vars(self).pop("_session", None)
        return nullcontext()

    @cached_property
    def signature(self) -> SubnetSignature:
        graph = self._graph
        try:
            outputs = list(
                output_signatures(graph.model.graph, graph.inputs, graph.inference, self)
            )
            return checked_signature({**dict(graph.inputs), "outputs": outputs})
        except RemodelerError as error:
            raise RemodelerError(f"{self.path}: {error}") from None

    @property
    def files(self) -> list[Path]:
        return self._graph.files

    @cached_property
    def examples(self) -> Examples:
        graph = self._graph
        return guess_examples(graph.inputs, self.sample_sizes[0], graph.model.graph)

    @cached_property
    def requirements(self) -> dict[Condition, str]:
        """What the nodes demand of the inputs' sizes, as far as inference sees, each with why."""
        known, found = set(self._graph.inputs.input_symbols), dict[Condition, str]()
        for constraint in self._graph.inference.constraints:
            condition = rewritten(constraint.condition, {})
            if not constraint.assumed and symbols_in_condition(condition) <= known:
                found.setdefault(condition, constraint.describe())
        return found

    def objection(self, sizes: Sizes) -> str | None:
        """Why the graph cannot run at these sizes, where that shows without running it."""
        for condition, reason in self.requirements.items():
            if symbols_in_condition(condition) <= sizes.keys() and not holds(condition, sizes):
                return reason
        return None

    def refined(self, plan: SubnetPlan) -> SubnetPlan:
        return with_inferred_outputs(self._graph.model, plan)

    def remodeled(self, plan: SubnetPlan) -> RemodeledGraph:
        return RemodeledGraph(
            self.opened, plan, Spellings.of(self._as_spelt, self._graph.inference)
        )

    @property
    def _as_spelt(self) -> ModelProto:
        """The model with the file's own names of dims."""
        return self._graph.model

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        with plain_run():
            return self._session.run(arrays)

    def record(self, arrays: Sequence[Array], fed: Mapping[str | int, Array]) -> Record:
        inputs = {t.name: array for t, array in zip(self.signature.inputs, arrays, strict=True)}
        named = {str(name): array for name, array in fed.items()}
        return record_of_file(self.path, inputs, named, (t.name for t in self.signature.outputs))

    def runs_at_extreme_draws(self, arrays: Sequence[Array]) -> list[list[Array]]:
        """A graph has no Python."""
        return []

    def observe(
        self, arrays: Sequence[Array], forced: Reads = EMPTY, rounding: int = 0
    ) -> Observation:
        noise, saturates = self._noise_and_saturation
        outputs, origins = self.run(arrays), self._output_origins
        return Observation(outputs, noise=noise, saturates=saturates, output_origins=origins)

    @cached_property
    def _output_origins(self) -> list[Origin]:
        inputs = (tensor.name for tensor in self.signature.inputs)
        origins = origins_in(ordered_nodes(self._graph.model.graph.node), inputs)
        return [origins.get(tensor.name, 0) for tensor in self.signature.outputs]

    @cached_property
    def known_paths(self) -> list[assumptions.Path]:
        model, inputs, inference, _ = self._graph
        return [path_of(model.graph, inference, set(inputs.input_symbols), self.requirements)]

    def path_at(self, sizes: Sizes, reads: Reads) -> assumptions.Path:
        return self.known_paths[0]

    def lasting_state(
        self, calls: Sequence[Sequence[Array]], agree: Callable[..., bool]
    ) -> list[str]:
        """A graph has none."""
        return []

    def with_fixed_draws(self, folder: Path) -> OnnxSource | None:
        twin = OnnxSource(self.name, folder / "fixed_draws.onnx")
        write_with_fixed_draws(self.path, self._graph.inference, twin.path)
        twin.examples = self.examples
        return twin

    @cached_property
    def _noise_and_saturation(self) -> tuple[str | None, bool]:
        model = self._graph.model
        bodies = (*all_graphs(model.graph), *model.functions)
        nodes = [node for body in bodies for node in body.node]
        noise = min((node.op_type for node in nodes if is_random(node)), default=None)
        return noise, any(node.op_type in _SATURATING for node in nodes)

    @cached_property
    def _session(self) -> Session:
        try:
            return Session(self.path, is_source=True)
        except Exception as error:
            raise load_failure(self.path, error) from error

    @cached_property
    def sample_sizes(self) -> list[Sizes]:
        """Two that the graph allows, where two are near."""
        sizes = guess_sizes(self._graph.inputs, self._graph.inference, self.objection)
        ranges = Contract(self._graph.inputs).ranges  # an earlier export may have stored some
        others = (
            {n: ranges[n].nearest(scale * size + more) for n, size in sizes.items()}
            for scale, more in _OTHERS
        )
        return [sizes, *islice((other for other in others if not self.objection(other)), 1)]

    @cached_property
    def runs(self) -> Runs:
        """At those sizes, as far as onnxruntime can run it."""
        found = []
        for sizes in self.sample_sizes:
            with suppress(Exception):
                shapes = [array.shape for array in self.run(self.examples.resized(sizes))]
                found.append((sizes, dict(zip(self._session.outputs, shapes, strict=True))))
        return found
