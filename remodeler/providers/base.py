"""The half of `Provider` that follows from `load`, for subnets that know their own signature."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, Protocol, TypeVar

from remodeler.appliers.binding import bind
from remodeler.appliers.stages import remodel_signatures
from remodeler.model.plan import Plan, SubnetPlan
from remodeler.model.signature import Stage, SubnetSignature

_Result = TypeVar("_Result", covariant=True)


class _Remodelable(Protocol[_Result]):
    @property
    def signature(self) -> SubnetSignature: ...

    def remodeled(self, plan: SubnetPlan) -> _Result: ...


class SourceProvider(ABC, Generic[_Result]):
    @abstractmethod
    def load(self, model: Any) -> Mapping[str, _Remodelable[_Result]]: ...

    def discover_signatures(
        self, model: Any, stage: Stage = Stage.RAW, *, plan: Plan | None = None
    ) -> list[SubnetSignature]:
        raw = [source.signature for source in self.load(model).values()]
        return remodel_signatures(raw, stage, plan)

    def apply(self, model: Any, plan: Plan) -> dict[str, _Result]:
        sources = self.load(model)
        bound = bind(plan, [source.signature for source in sources.values()])
        return {name: source.remodeled(bound[name]) for name, source in sources.items()}
