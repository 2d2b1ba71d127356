"""Makes a plan from a registry, and binds it to each subnet's signature."""

from __future__ import annotations

from collections.abc import Iterable

from remodeler.model.plan import Plan, SubnetPlan
from remodeler.model.registry import Registry
from remodeler.model.signature import SubnetSignature
from remodeler.resolve.subnet import Resolved
from remodeler.validators.validate import require_valid


def plan_from_registry(registry: Registry) -> Plan:
    """The plan that a provider applies. It is validated when it meets the model."""
    return Plan(registry=registry)


def resolve(plan: Plan | None, signatures: Iterable[SubnetSignature]) -> dict[str, Resolved]:
    """Raises `RegistryError` where the plan does not fit."""
    if not isinstance(plan, Plan | None):
        raise TypeError(f"expected a Plan, not a {type(plan).__name__}: use `plan_from_registry`")
    return require_valid(plan.registry if plan else Registry(), signatures).subnets


def bind(plan: Plan | None, signatures: Iterable[SubnetSignature]) -> dict[str, SubnetPlan]:
    return {name: resolved.plan for name, resolved in resolve(plan, signatures).items()}
