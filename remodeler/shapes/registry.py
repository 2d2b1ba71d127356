"""The rule of each op, by domain and opset version."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, TypeAlias, TypeVar

if TYPE_CHECKING:
    from remodeler.shapes.node import Node
    from remodeler.shapes.values import Value

Rule: TypeAlias = Callable[["Node"], "Value | Sequence[Value]"]
_RuleT = TypeVar("_RuleT", bound=Rule)

MICROSOFT = "com.microsoft"
ML = "ai.onnx.ml"

_BUILT_IN = "remodeler.shapes.rules"
_NEWEST_OPSET = 29
_RULES: dict[tuple[str, str], list[tuple[int, Rule]]] = {}


def shape_rule(*op_types: str, domain: str = "", since: int = 1) -> Callable[[_RuleT], _RuleT]:
    """Register the decorated function as the shape rule of these ops, from opset `since` on.

    The function gets the node, and returns `node.output(shape, dtype)` or a list of them. Where
    several rules fit a model, the one registered last is used.
    """

    def register(rule: _RuleT) -> _RuleT:
        _load_built_in()
        for op_type in op_types:
            _RULES.setdefault((canonical_domain(domain), op_type), []).append((since, rule))
        return rule

    return register


def find_rule(domain: str, op_type: str, opset: int) -> Rule | None:
    _load_built_in()
    rules = reversed(_RULES.get((domain, op_type), ()))
    rule = next((rule for since, rule in rules if since <= opset), None)
    if rule and not domain and opset > _NEWEST_OPSET and rule.__module__.startswith(_BUILT_IN):
        return None if _was_revised(op_type, opset) else rule
    return rule


def _was_revised(op_type: str, opset: int) -> bool:
    """Whether the op changed after the built-in rules were written, or may have."""
    from onnx import defs

    if opset > defs.onnx_opset_version() or not defs.has(op_type, opset, ""):
        return True
    return defs.get_schema(op_type, opset).since_version > _NEWEST_OPSET


def canonical_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


@cache
def _load_built_in() -> None:
    """These register first, so that a user's rule overrides them."""
    import_module(_BUILT_IN)
