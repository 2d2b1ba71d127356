"""Sinks each `select` and each input's cast of a plan, in a graph that has the plan's boundary."""

from __future__ import annotations

from contextlib import suppress

from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import static_shape
from remodeler.model.errors import RemodelerError
from remodeler.model.plan import SubnetPlan
from remodeler.model.steps import Cast, Pick, Slice
from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.graph.ops import LATEST_OPSET, opset_of
from remodeler.onnxgraph.sinking.casts import sink_cast
from remodeler.onnxgraph.sinking.selections import sink_selections

_OLDEST_OPSET = 10  # the first in which a slice's ends may be computed


def sink_edits(model: ModelProto, plan: SubnetPlan) -> None:
    """In place. With no such edit, it does not look at the graph."""
    final, opset = plan.final, opset_of(model) or 0
    if model.training_info or opset > LATEST_OPSET:
        return
    for (_, own), outer in zip(plan.passed, final.inputs, strict=True):
        if cast := next((step for step in own.steps if isinstance(step, Cast)), None):
            sink_cast(model, outer.name, cast)
    counts = {
        outer.name: sum(isinstance(step, Pick | Slice) for step in own.steps)
        for (_, own), outer in zip(plan.kept, final.outputs, strict=True)
    }
    if any(counts.values()) and opset >= _OLDEST_OPSET:
        contract = Contract(final)
        shapes = {t.name: static_shape(contract, t.shape) for t in final.inputs}
        known = {name: shape for name, shape in shapes.items() if shape and None not in shape}
        ranges = {name: (own.least, own.greatest) for name, own in contract.ranges.items()}
        with suppress(RemodelerError):  # of inference, which folding then reports
            sink_selections(model, counts, known, ranges)  # type: ignore[arg-type]
