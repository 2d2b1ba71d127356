"""Checks a provider against the protocol, as a test that its author can call."""

from __future__ import annotations

from typing import Any

from hypothesis import HealthCheck, given, settings

from remodeler.appliers.binding import plan_from_registry
from remodeler.appliers.stages import remodel_signatures
from remodeler.model.errors import RegistryError
from remodeler.model.registry import Registry
from remodeler.model.signature import Stage
from remodeler.providers.protocol import Provider
from remodeler.testing.random_registries import registries


def check_provider(provider: Provider, model: Any, *, max_examples: int = 25) -> None:
    """Raises `AssertionError` where the provider breaks the protocol on this model."""
    _require(isinstance(provider, Provider), "it lacks a method of `Provider`")
    _require(provider.accepts(model), "`accepts` refuses the model")
    _require(
        not provider.accepts(object()), "`accepts` takes any object, so it hides other providers"
    )
    subnets = provider.load(model)
    raw = list(provider.discover_signatures(subnets, Stage.RAW))
    _require(
        [s.name for s in raw] == list(subnets), "the signatures are not those of `load`, in order"
    )
    _require(all(s.stage is Stage.RAW for s in raw), "a RAW signature names another stage")
    for signature in raw:
        alone = provider.discover_signatures({signature.name: subnets[signature.name]}, Stage.RAW)
        _require(list(alone) == [signature], f"{signature.name} has another signature by itself")

    @settings(
        max_examples=max_examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(registries(raw, variants=False))
    def honours(registry: Registry) -> None:
        plan = plan_from_registry(registry)
        for stage in Stage:
            found = list(provider.discover_signatures(subnets, stage, plan=plan))
            _require(
                found == remodel_signatures(raw, stage, plan), f"stage {stage} is not the plan's"
            )
        applied = provider.apply(subnets, plan)
        _require(list(applied) == list(subnets), "`apply` does not give every subnet, in order")
        for final in remodel_signatures(raw, Stage.FINAL, plan):
            for key, tensors in (("input_names", final.inputs), ("output_names", final.outputs)):
                names = list(getattr(applied[final.name], key, ()))
                _require(names == [tensor.name for tensor in tensors], f"`{key}` is not the plan's")

    honours()
    stray = Registry.model_validate({raw[0].name: {"outputs_keep": ["no such output"]}})
    try:
        provider.apply(subnets, plan_from_registry(stray))
    except RegistryError:
        pass
    else:
        _require(False, "`apply` takes a plan that does not fit, where `RegistryError` is expected")
    again = list(provider.discover_signatures(model, Stage.RAW))
    _require(again == raw, "the signatures change from one discovery to the next")


def _require(condition: bool, breach: str) -> None:
    if not condition:
        raise AssertionError(f"the provider breaks the protocol: {breach}")
