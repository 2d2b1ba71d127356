"""Infers the outputs again once a registry has made some inputs constant."""

from __future__ import annotations

from remodeler.appliers.onnx.graph import remodel_graph
from remodeler.contracts.contract import Contract
from remodeler.model.errors import RemodelerError
from remodeler.model.plan import SubnetPlan
from remodeler.model.signature import TensorSignature
from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.shapes.infer import Inference, infer_shapes
from remodeler.onnxgraph.shapes.values import Tensor


def with_inferred_outputs(model: ModelProto, plan: SubnetPlan) -> SubnetPlan:
    """Only unknown dims change, so a registry means the same with a lock as with the model."""
    final = plan.final
    has_constant = any(own.fill and own.fill.size is None for own in plan.inputs)
    if not (has_constant and any(None in t.without_claims().shape for t in final.outputs)):
        return plan
    shapes = {t.name: [dim or 0 for dim in t.shape] for t in final.inputs if t.shape}
    ranges = {name: (r.least, r.greatest) for name, r in Contract(final).ranges.items()}
    try:
        inference = infer_shapes(remodel_graph(model, plan, inner_shapes=False), shapes, ranges)
    except RemodelerError:
        return plan  # the export meets the same fault, and reports it
    outputs = tuple(_filled(tensor, inference) for tensor in final.outputs)
    known = {tensor.name: tensor for tensor in outputs}
    plans = (
        own.model_copy(update={"outer": known[own.outer.name]}) if own.outer else own
        for own in plan.outputs
    )
    final = final.model_copy(update={"outputs": outputs})
    return plan.model_copy(update={"final": final, "outputs": tuple(plans)})


def _filled(tensor: TensorSignature, inference: Inference) -> TensorSignature:
    value, proven = inference.graph.values.get(tensor.name), tensor.without_claims().shape
    if not isinstance(value, Tensor) or value.shape is None or len(value.shape) != len(proven):
        return tensor
    learnt = {
        axis: dim
        for axis, dim in enumerate(value.shape)
        if proven[axis] is None and not inference.symbols.is_fresh(dim)
    }
    shape = tuple(learnt.get(axis, dim) for axis, dim in enumerate(tensor.shape))
    claimed = tuple(axis for axis in tensor.claimed if axis not in learnt)
    return tensor.model_copy(update={"shape": shape, "claimed": claimed})
