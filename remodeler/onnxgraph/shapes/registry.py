"""The rule of each op, by domain and opset version."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from remodeler.onnxgraph.graph.ops import RuleTable, was_revised

if TYPE_CHECKING:
    from remodeler.onnxgraph.shapes.node import ShapeNode
    from remodeler.onnxgraph.shapes.values import Value

Rule: TypeAlias = Callable[["ShapeNode"], "Value | Sequence[Value]"]
_RuleT = TypeVar("_RuleT", bound=Rule)

MICROSOFT = "com.microsoft"
ML = "ai.onnx.ml"

_RULES: RuleTable[Rule] = RuleTable("remodeler.onnxgraph.shapes.rules")
from_users: dict[object, Rule] = {}  # a build is stale once one of them has changed


def shape_rule(*op_types: str, domain: str = "", since: int = 1) -> Callable[[_RuleT], _RuleT]:
    """Register the decorated function as the shape rule of these ops, from opset `since` on.

    The function gets the node, and returns `node.output(shape, dtype)` or a list of them. Where
    several rules fit a model, the one registered last is used.
    """

    def register(rule: _RuleT) -> _RuleT:
        _RULES.add(rule, op_types, domain, since)
        if not getattr(rule, "__module__", "").startswith("remodeler."):
            from_users[domain, op_types, since] = rule
        return rule

    return register


def find_rule(domain: str, op_type: str, opset: int) -> Rule | None:
    rule = _RULES.find(domain, op_type, opset)
    is_built_in = rule is not None and rule.__module__.startswith(_RULES.built_in)
    return None if is_built_in and not domain and was_revised(op_type, opset) else rule
