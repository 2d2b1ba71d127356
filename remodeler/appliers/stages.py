"""A plan's signature at each stage."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from remodeler.appliers.binding import bind
from remodeler.dims import Dim, substitute, symbol
from remodeler.model.plan import Plan, SubnetPlan, TensorPlan
from remodeler.model.signature import (
    Origin,
    Stage,
    SubnetSignature,
    TensorSignature,
    symbols_in,
    without_axes,
)


def remodel_signatures(
    signatures: Iterable[SubnetSignature], stage: Stage, plan: Plan | None = None
) -> list[SubnetSignature]:
    """RAW signatures at a later stage. Raises `RegistryError` where the plan does not fit them."""
    if plan is None and Stage(stage) is Stage.RAW:
        return list(signatures)
    return [signature_at(bound, Stage(stage)) for bound in bind(plan, signatures).values()]


def signature_at(plan: SubnetPlan, stage: Stage) -> SubnetSignature:
    if stage in (Stage.RAW, Stage.FINAL):
        return plan.raw if stage is Stage.RAW else plan.final
    pairs = zip(plan.raw.inputs, plan.inputs, strict=True)
    inputs = [(t, own) for t, own in pairs if stage is Stage.COLLAPSED or own.slot is not None]
    sizes = _sizes_before_final(plan, symbols_in(tensor.shape for tensor, _ in inputs))
    outputs = zip(plan.raw.outputs, plan.outputs, strict=True)
    signature = SubnetSignature(
        name=plan.raw.name,
        stage=stage,
        inputs=tuple(_collapsed(tensor, own, sizes) for tensor, own in inputs),
        outputs=tuple(_collapsed(tensor, own, sizes) for tensor, own in outputs),
    )
    input_names, output_names = (
        tuple(tensor.name for tensor in side) for side in (signature.inputs, signature.outputs)
    )
    return signature.with_origin(Origin(plan.raw, input_names, output_names))


def _sizes_before_final(plan: SubnetPlan, present: list[str]) -> dict[str, Dim]:
    """Symbols keep their RAW spelling. One that left with its input takes what gives its size."""
    spelling = {plan.sizes[name]: symbol(name) for name in reversed(present)}
    departed = {name: plan.sizes[name] for name in plan.sizes.keys() - set(present)}
    sizes = {n: size if isinstance(size, int) else spelling[size] for n, size in departed.items()}
    return sizes | dict.fromkeys(plan.collapsed_symbols, 1)


def _collapsed(
    tensor: TensorSignature, plan: TensorPlan, sizes: Mapping[str, Dim]
) -> TensorSignature:
    shape = without_axes(tensor.shape, plan.collapsed)
    dims = tuple(None if dim is None else substitute(dim, sizes) for dim in shape)
    return tensor.model_copy(update={"shape": dims})
