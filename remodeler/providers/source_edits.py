"""Applies a registry's `source` blocks to loaded subnets, whichever provider loaded them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from remodeler.model.errors import RemodelerError
from remodeler.model.registry import Registry, SubnetRules
from remodeler.model.signature import Shape
from remodeler.model.source import SourceEdits

_Subnet = TypeVar("_Subnet")


class InnerTensor(NamedTuple):
    name: str  # as `add_outputs` takes it
    maker: str  # an op, or a submodule's class
    dtype: str | None
    shape: Shape | None


@runtime_checkable
class Editor(Protocol):
    """A provider that takes a `source` block."""

    def edited(self, subnet: Any, edits: SourceEdits) -> Any:
        """The result keeps them as its `edits`, and as its signature's `source`."""

    def inner_tensors(self, subnet: Any) -> Iterable[InnerTensor]: ...


def editor(provider: object) -> Editor:
    if not isinstance(provider, Editor):
        raise RemodelerError(f"{type(provider).__name__} gives no way to look inside a model")
    return provider


def edited(
    provider: object, subnets: Mapping[str, _Subnet], registry: Registry | None
) -> dict[str, _Subnet]:
    blocks = registry.subnets if registry else {}
    return {name: _edited(provider, subnet, blocks.get(name)) for name, subnet in subnets.items()}


def _edited(provider: object, subnet: Any, rules: SubnetRules | None) -> Any:
    edits = rules.source.or_none() if rules and rules.source else None
    if rules is None or edits is None:
        return subnet
    is_done = getattr(subnet, "edits", None) == edits
    result = subnet if is_done else editor(provider).edited(subnet, edits)
    # Where it is plain from the registry, this is told before any other work. Else the export does.
    for output, reason in getattr(result, "refused", {}).items():
        is_kept = not rules.outputs_keep or output in rules.outputs_keep
        if is_kept and not getattr(rules, "variants", None):
            raise RemodelerError(reason)
    return result
