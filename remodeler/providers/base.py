"""Implements most of `Provider` on top of `load`, for subnets that know their own signature."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, Protocol, TypeVar, runtime_checkable

from remodeler.appliers.binding import bind
from remodeler.appliers.stages import remodel_signatures
from remodeler.model.plan import Plan, SubnetPlan
from remodeler.model.signature import Stage, SubnetSignature
from remodeler.providers.source_edits import edited

_Result = TypeVar("_Result", covariant=True)


@runtime_checkable
class _Refining(Protocol):
    def refined(self, plan: SubnetPlan) -> SubnetPlan: ...


class _Remodelable(Protocol[_Result]):
    @property
    def signature(self) -> SubnetSignature: ...

    def remodeled(self, plan: SubnetPlan) -> _Result: ...


def refined(source: object, plan: SubnetPlan) -> SubnetPlan:
    """The plan, with the output dims that only its source can tell under it."""
    return source.refined(plan) if isinstance(source, _Refining) else plan


class SourceProvider(ABC, Generic[_Result]):
    """Any provider may declare these attributes, and none has to."""

    kind: ClassVar[str] = "another kind of model"  # as a message names what it takes
    forms: ClassVar[tuple[str, ...]] = ()  # the spellings of a MODEL, for `--help`
    # The help of each flag, by the constructor's keyword. Every command that takes a MODEL has it.
    flags: ClassVar[Mapping[str, str]] = {}
    noisy_loggers: ClassVar[tuple[str, ...]] = ()  # of its library: commands show only errors
    left_out: tuple[str, ...] = ()  # subnets that `load` omits, and that a registry may cover

    @abstractmethod
    def load(self, model: Any) -> Mapping[str, _Remodelable[_Result]]: ...

    def discover_signatures(
        self, model: Any, stage: Stage = Stage.RAW, *, plan: Plan | None = None
    ) -> list[SubnetSignature]:
        sources = edited(self, self.load(model), plan.registry if isinstance(plan, Plan) else None)
        raw = [source.signature for source in sources.values()]
        if plan is None or Stage(stage) is not Stage.FINAL:
            return remodel_signatures(raw, stage, plan)
        return [refined(sources[own.raw.name], own).final for own in bind(plan, raw).values()]

    def apply(self, model: Any, plan: Plan) -> dict[str, _Result]:
        sources = edited(self, self.load(model), plan.registry if isinstance(plan, Plan) else None)
        bound = bind(plan, [source.signature for source in sources.values()])
        return {
            name: sources[own.raw.name].remodeled(refined(sources[own.raw.name], own))
            for name, own in bound.items()
        }
