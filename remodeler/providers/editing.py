"""Loaded subnets as a registry's `source` blocks make them, whichever provider loaded them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from remodeler.model.errors import RemodelerError
from remodeler.model.registry import Registry, SubnetRules
from remodeler.model.signature import Shape
from remodeler.model.source import SourceEdits
from remodeler.model.spelling import quoted

_Subnet = TypeVar("_Subnet")


class InnerTensor(NamedTuple):
    name: str  # as `add_outputs` takes it
    maker: str  # an op, or a submodule's class
    dtype: str | None
    shape: Shape | None


@runtime_checkable
class Editable(Protocol):
    """A subnet that takes a `source` block. Its edited self records that in its signature."""

    edits: SourceEdits | None

    def edited(self, edits: SourceEdits) -> Any: ...

    def inner_tensors(self) -> Iterable[InnerTensor]: ...


def edited(subnets: Mapping[str, _Subnet], registry: Registry | None) -> dict[str, _Subnet]:
    blocks = registry.subnets if registry else {}
    return {name: _edited(name, subnet, blocks.get(name)) for name, subnet in subnets.items()}


def editable(name: str, subnet: object) -> Editable:
    if not isinstance(subnet, Editable):
        raise RemodelerError(f"the provider of {quoted(name)} gives no way to look inside it")
    return subnet


def _edited(name: str, subnet: Any, rules: SubnetRules | None) -> Any:
    edits = rules.source.or_none() if rules and rules.source else None
    if rules is None or edits is None:
        return subnet
    result = subnet if editable(name, subnet).edits == edits else subnet.edited(edits)
    # Where it is plain from the registry, this is told before any other work. Else the export does.
    for output, reason in getattr(result, "refused", {}).items():
        is_kept = not rules.outputs_keep or output in rules.outputs_keep
        if is_kept and not getattr(rules, "variants", None):
            raise RemodelerError(reason)
    return result
