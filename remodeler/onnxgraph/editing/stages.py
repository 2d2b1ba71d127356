"""Applies a `source` block to an ONNX graph: shapes, cuts, states and then the batch."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from remodeler.dims import Dim
from remodeler.model.patterns import expanded
from remodeler.model.source import SourceEdits
from remodeler.model.spelling import quoted
from remodeler.onnxgraph.editing import cuts, given_shapes
from remodeler.onnxgraph.editing.batching.model import Freed, free_batch
from remodeler.onnxgraph.editing.declarations import copy_of, infer_past_gaps
from remodeler.onnxgraph.editing.recurrence import State, name_states, take_states
from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.file.walk import initializer_names
from remodeler.onnxgraph.graph.unused import remove
from remodeler.onnxgraph.shapes.infer import Inference
from remodeler.onnxgraph.shapes.symbols import is_nameless
from remodeler.onnxgraph.shapes.typeprotos import write_type
from remodeler.onnxgraph.shapes.values import Tensor

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stages:
    """The model after each edit. None of them may be changed."""

    declared: ModelProto  # the original, with the shapes that were given for its inputs
    exposed: ModelProto  # all of it, with an output for each tensor at which it is cut
    cut: ModelProto
    freed: Freed | None
    added: Collection[str]  # the outputs that the block names
    trusted: Collection[str]  # the tensors whose declared shapes hold in `final`
    states: Sequence[State]

    @property
    def final(self) -> ModelProto:
        return self.freed.model if self.freed else self.cut

    @property
    def is_cut(self) -> bool:
        return self.exposed is not self.cut

    @property
    def outputs(self) -> list[str]:
        return list(dict.fromkeys(info.name for info in self.cut.graph.output))


def apply_edits(
    original: ModelProto,
    edits: SourceEdits,
    input_shapes: Callable[[ModelProto], Mapping[str, Sequence[Dim]]],
) -> Stages:
    """`input_shapes` spells the symbols of a model's inputs as a registry does."""
    added = list(edits.add_outputs)
    if any("*" in name for name in added):
        made = [name for node in original.graph.node for name in node.output if name]
        added = expanded(added, made)
    named = {"shapes": list(edits.shapes), "add_outputs": added, "start_at": list(edits.start_at)}
    for key, names in named.items():
        cuts.require_tensors(original.graph, key, names)
    frees = bool(edits.dynamic_batch)
    declared = copy_of(original)
    given_shapes.declare_inputs(declared.graph, edits.shapes, frees)
    cut = exposed = copy_of(declared)
    _respell(cut, input_shapes(declared))
    given_shapes.declare_inner(cut, edits.shapes, frees)
    states = name_states(cut.graph, edits.state) if edits.state else []
    if added or edits.start_at or states:
        inference = infer_past_gaps(cut, edits.shapes)
        if added:
            _drop_shapeless_outputs(cut, inference)
        cuts.add_outputs(cut.graph, [*added, *(state.next for state in states)], inference)
        exposed = copy_of(cut)
        cuts.add_outputs(exposed.graph, (each.name for each in states if each.is_given), inference)
        if edits.start_at:
            cuts.start_at(cut, edits.start_at, inference)
            cuts.add_outputs(exposed.graph, edits.start_at, inference)
        if states:
            inference = infer_past_gaps(cut, edits.shapes) if edits.start_at else inference
            take_states(cut.graph, states, inference)
    trusted, freed = set(edits.shapes), None
    if frees:
        axes = edits.dynamic_batch if isinstance(edits.dynamic_batch, Mapping) else None
        freed = free_batch(cut, _with_states(cut, axes, states) if states else axes, trusted)
        trusted = set(freed.layout.outputs)
    return Stages(declared, exposed, cut, freed, added, trusted, states)


def _with_states(
    model: ModelProto, axes: Mapping[str, int] | None, states: Sequence[State]
) -> dict[str, int]:
    """The batch axes of the inputs. Each row has states of its own."""
    own = {state.name: state.batch_axis for state in states}
    if axes is not None:
        return own | dict(axes)
    weights = set(initializer_names(model.graph))
    tensors = (info.name for info in model.graph.input if info.type.tensor_type.shape.dim)
    return {name: 0 for name in tensors if name not in weights} | own


def _respell(model: ModelProto, shapes: Mapping[str, Sequence[Dim]]) -> None:
    spellings: dict[str, str] = {}
    for info in model.graph.input:
        if info.name in shapes:
            dims = zip(info.type.tensor_type.shape.dim, shapes[info.name], strict=True)
            spellings |= {old.dim_param: str(new) for old, new in dims if old.dim_param}
            write_type(info.type, Tensor(0, tuple(shapes[info.name])), str)
    for info in (*model.graph.value_info, *model.graph.output):
        for dim in info.type.tensor_type.shape.dim:
            if dim.dim_param in spellings and not is_nameless(dim.dim_param):
                dim.dim_param = spellings[dim.dim_param]


def _drop_shapeless_outputs(model: ModelProto, inference: Inference) -> None:
    """An output of unknown rank has no signature, and must not stand in the way of a cut."""
    for name in [info.name for info in model.graph.output]:
        value = inference.graph.values[name]
        if isinstance(value, Tensor) and value.shape is None:
            _log.warning(
                "output %s is left out, as `source.shapes` gives no shape for it", quoted(name)
            )
            remove(model.graph.output, lambda info, name=name: info.name == name)  # type: ignore[misc]
