"""From a registry to a plan, and from a plan to each subnet's axes, sizes and slots."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from remodeler.dims import never_below, symbols_of
from remodeler.dims.assertion import parse_assertion, respell
from remodeler.model.plan import InputPlan, Plan, SizeReading, SubnetPlan, TensorPlan
from remodeler.model.registry import Registry, SubnetRules
from remodeler.model.signature import Origin, Stage, SubnetSignature, TensorSignature, without_axes
from remodeler.model.sizes import SymbolRange
from remodeler.resolve.limits import Limits
from remodeler.resolve.scope import Scope
from remodeler.validators.validate import validate_registry_against_signatures


def plan_from_registry(registry: Registry) -> Plan:
    """The plan that a provider applies. It is validated when it meets the model."""
    return Plan(registry=registry)


def bind(plan: Plan | None, signatures: Iterable[SubnetSignature]) -> dict[str, SubnetPlan]:
    """Resolve every name, once. Raises `RegistryError` where the plan does not fit."""
    if not isinstance(plan, Plan | None):
        raise TypeError(f"a {type(plan).__name__} is no Plan; `plan_from_registry` makes one")
    registry, listed = plan.registry if plan else Registry(), list(signatures)
    validate_registry_against_signatures(listed, registry)
    return {raw.name: _bind(registry.subnets.get(raw.name) or SubnetRules(), raw) for raw in listed}


def _bind(rules: SubnetRules, raw: SubnetSignature) -> SubnetPlan:
    scope = Scope(raw.name, rules, raw)
    limits = Limits(scope)
    input_slots = {name: slot for slot, name in enumerate(scope.staying)}
    output_slots = {name: slot for slot, name in enumerate(scope.kept)}

    def inner(tensor: TensorSignature) -> TensorSignature:
        return tensor.model_copy(update={"shape": tuple(map(limits.simplified, tensor.shape))})

    inputs = {
        t.name: InputPlan(
            inner=inner(t),
            collapsed=scope.collapsed_input_axes(t.name),
            slot=input_slots.get(t.name),
            bound=scope.size_of(scope.bindings[t.name].symbol)
            if t.name in scope.bindings
            else None,
            constant=scope.input_rules(t.name).constant,
        )
        for t in raw.inputs
    }
    outputs = {
        t.name: TensorPlan(
            inner=inner(t), collapsed=scope.collapsed_output_axes(t), slot=output_slots.get(t.name)
        )
        for t in raw.outputs
    }
    rows = [row for row in limits.remaining_rows() if row]
    final = SubnetSignature(
        name=raw.name,
        stage=Stage.FINAL,
        inputs=tuple(
            _outer(inputs[n], name, scope.input_rules(n).dtype)
            for n, name in scope.input_names.items()
        ),
        outputs=tuple(
            _outer(outputs[n], name, scope.output_rules(n).dtype)
            for n, name in scope.output_names.items()
        ),
        extensions=tuple(_extensions(limits)),
        symbols=dict(_ranges(limits)),
        enumerated_sizes=tuple(rows),
    )
    readings = (
        SizeReading(
            symbol=symbol,
            slot=input_slots[name],
            axis=axis - sum(gone < axis for gone in inputs[name].collapsed),
            formula=formula,
        )
        for symbol, name, axis, formula in scope.readings.values()
    )
    return SubnetPlan(
        raw=raw,
        final=final.with_origin(Origin(raw, tuple(scope.staying), tuple(scope.kept))),
        inputs=tuple(inputs.values()),
        outputs=tuple(outputs.values()),
        sizes={name: scope.size_of(name) for name in scope.raw_symbols},
        collapsed_symbols=frozenset(
            name for name in scope.raw_symbols if scope.canonical(name) in scope.collapsed
        ),
        readings=tuple(readings),
    )


def _outer(plan: TensorPlan, name: str, dtype: str | None) -> TensorSignature:
    shape = without_axes(plan.inner.shape, plan.collapsed)
    return TensorSignature(name=name, dtype=dtype or plan.inner.dtype, shape=shape)


def _extensions(limits: Limits) -> Iterator[str]:
    scope = limits.scope
    for text in limits.extensions:
        assertion = parse_assertion(text)
        if assertion is None:
            yield respell(text, scope.canonical)
            continue
        is_pinned = any(scope.canonical(n) in scope.fixed for n in symbols_of(assertion.margin))
        margins = map(scope.resolved, assertion.margins)
        # What divides by zero under the pins says nothing either.
        if not (is_pinned and all(m is None or never_below(m, 0) for m in margins)):
            yield respell(text, scope.size_of)


def _ranges(limits: Limits) -> Iterator[tuple[str, SymbolRange]]:
    for name in limits.scope.symbols:
        if name in limits.ranges and name not in limits.scope.fixed:
            first, *others = limits.statements[name]
            sizes = limits.ranges[name] if others or first.path else first.sizes
            if sizes.default is not None and not sizes.allows(sizes.default):
                sizes = sizes.model_copy(update={"default": None})  # the model's, narrowed away
            yield name, sizes
