"""Computes a plan's signature at each stage."""

from __future__ import annotations

from collections.abc import Iterable

from remodeler.appliers.binding import resolve
from remodeler.dims import Dim, substitute, symbol
from remodeler.model.plan import Plan, SubnetPlan
from remodeler.model.signature import (
    Stage,
    SubnetSignature,
    TensorSignature,
    symbols_in,
    without_axes,
)
from remodeler.resolve.subnet import Resolved
from remodeler.resolve.tensor import ResolvedOutput


def remodel_signatures(
    signatures: Iterable[SubnetSignature], stage: Stage, plan: Plan | None = None
) -> list[SubnetSignature]:
    """RAW signatures at a later stage. Raises `RegistryError` where the plan does not fit them."""
    if plan is None and Stage(stage) is Stage.RAW:
        return list(signatures)
    return signatures_at(resolve(plan, signatures).values(), Stage(stage))


def signatures_at(boundaries: Iterable[Resolved], stage: Stage) -> list[SubnetSignature]:
    """A subnet's variants have one RAW signature."""
    found = (signature_at(each, stage) for each in boundaries)
    return list({signature.name: signature for signature in found}.values())


def signature_at(resolved: Resolved, stage: Stage) -> SubnetSignature:
    scope, plan = resolved.scope, resolved.plan
    if stage in (Stage.RAW, Stage.FINAL):
        return plan.raw if stage is Stage.RAW else plan.final
    inputs = [t for t in plan.raw.inputs if stage is Stage.COLLAPSED or t.name not in scope.leaving]
    sizes = _sizes_before_final(plan, symbols_in(tensor.shape for tensor in inputs))
    sizes |= {name: 1 for name in scope.raw_symbols if scope.canonical(name) in scope.collapsed}

    def without(tensor: TensorSignature, axes: tuple[int, ...]) -> TensorSignature:
        shape = without_axes(tensor.shape, axes)
        dims = tuple(None if dim is None else substitute(dim, sizes) for dim in shape)
        return tensor.model_copy(update={"shape": dims})

    def collapsed(output: ResolvedOutput) -> tuple[int, ...]:
        """Not an axis that only `select` brings to 1."""
        return tuple(a for a in output.collapsed if output.shape[a] == output.inner.shape[a])

    return SubnetSignature(
        name=plan.final.name,
        stage=stage,
        inputs=tuple(without(t, scope.collapsed_input_axes(t.name)) for t in inputs),
        outputs=tuple(
            without(t, collapsed(resolved.output(t.name))) for t in scope.outputs.values()
        ),
    ).derived_from(plan.raw)


def _sizes_before_final(plan: SubnetPlan, present: list[str]) -> dict[str, Dim]:
    """Symbols keep their RAW spelling. One that left with its input takes what gives its size."""
    spelling = {plan.sizes[name]: symbol(name) for name in reversed(present)}
    departed = {name: plan.sizes[name] for name in plan.sizes.keys() - set(present)}
    return {n: size if isinstance(size, int) else spelling[size] for n, size in departed.items()}
