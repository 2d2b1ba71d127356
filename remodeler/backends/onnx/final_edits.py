"""Applies the last edits of an ONNX export, from any source."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from remodeler.backends.backend import Route
from remodeler.backends.onnx.ir_version import lowest_ir_version
from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import static_shape
from remodeler.model.errors import RemodelerError
from remodeler.model.plan import SubnetPlan
from remodeler.model.signature import SubnetSignature
from remodeler.onnxgraph.file.file import open_model
from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.folding.fold import fold_to_contract
from remodeler.onnxgraph.sinking.edits import sink_edits
from remodeler.verification.subjects import Artifact


def finish(
    model: ModelProto, signature: SubnetSignature, *, fold: bool, opset: int | None = None
) -> list[str]:
    """Gives notes for the user."""
    _declare_single_sizes(model, signature)
    try:
        notes = fold_to_contract(model, signature) if fold else []
    except RemodelerError as error:  # of inference, which a round runs before it changes anything
        notes = [f"the graph was not folded: {str(error).splitlines()[0]}"]
    if opset is not None:
        from remodeler.backends.onnx.opset_change import change_opset

        change_opset(model, opset)
    model.ir_version = lowest_ir_version(model)
    return notes


def finished(route: Route, plan: SubnetPlan, *, fold: bool) -> Route:
    """For an exporter that writes its own file. Its weights are copied, and not loaded."""

    def write(path: Path) -> Artifact:
        artifact = route.write(path)
        draft = path.rename(path.with_name(f"{path.name}.draft"))
        with open_model(draft) as file:
            if fold:
                sink_edits(file.model, plan)
            notes = finish(file.model, plan.final, fold=fold)
            file.save(path)
        draft.unlink()
        return replace(artifact, notes=[*artifact.notes, *notes])

    return route._replace(write=write)


def _declare_single_sizes(model: ModelProto, signature: SubnetSignature) -> None:
    """A dim with one possible size is a number, as in Triton's config, which must match."""
    contract, graph = Contract(signature), model.graph
    for infos, tensors in ((graph.input, signature.inputs), (graph.output, signature.outputs)):
        for info, tensor in zip(infos, tensors, strict=False):
            declared = info.type.tensor_type.shape.dim
            for dim, size in zip(declared, static_shape(contract, tensor.shape), strict=False):
                if isinstance(size, int):
                    dim.dim_value = size
