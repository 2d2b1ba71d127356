"""Defines a provider. Another package adds one under the entry point `remodeler.providers`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from remodeler.model.plan import Plan
from remodeler.model.signature import Stage, SubnetSignature

if TYPE_CHECKING:
    from remodeler.appliers.examples import Array, Examples


@runtime_checkable
class Runnable(Protocol):
    """A loaded subnet that can be run as it is, with no plan. Arrays are in the RAW order."""

    examples: Examples

    @property
    def signature(self) -> SubnetSignature: ...

    def run(self, arrays: Sequence[Array]) -> list[Array]: ...


@runtime_checkable
class Provider(Protocol):
    """Knows one kind of model. A `model` is a MODEL argument's text, or an object in memory."""

    def accepts(self, model: Any) -> bool:
        """Whether this is its kind of model. It is asked of every model, so it loads nothing."""

    def load(self, model: Any) -> Mapping[str, Any]:
        """The subnets by name. The mapping, or any part of it, is again a model for it."""

    def discover_signatures(
        self, model: Any, stage: Stage = Stage.RAW, *, plan: Plan | None = None
    ) -> list[SubnetSignature]:
        """A signature for each subnet. `remodel_signatures` gives the stages after RAW."""

    def apply(self, model: Any, plan: Plan) -> Mapping[str, Any]:
        """Each subnet, or `subnet.variant`, remodeled, with `input_names` and `output_names`.

        The model itself stays as it is. Raises `RegistryError` where the plan does not fit.
        """
