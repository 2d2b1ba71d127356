"""The batching rule of each op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from remodeler.onnxgraph.editing.batching.node import BatchNode
from remodeler.onnxgraph.editing.batching.places import Operand
from remodeler.onnxgraph.graph.ops import RuleTable, was_revised

Rule: TypeAlias = Callable[[BatchNode], Operand | Sequence[Operand]]
_RuleT = TypeVar("_RuleT", bound=Rule)

_RULES: RuleTable[Rule] = RuleTable("remodeler.onnxgraph.editing.batching.rules")


def batch_rule(op_types: str, domain: str = "") -> Callable[[_RuleT], _RuleT]:
    """The rule is called where an input differs between rows, and may raise `NoRule`."""

    def register(rule: _RuleT) -> _RuleT:
        _RULES.add(rule, op_types.split(), domain)
        return rule

    return register


def find_rule(domain: str, op_type: str, opset: int) -> Rule | None:
    """None for an op that was revised after the rules were written."""
    return None if not domain and was_revised(op_type, opset) else _RULES.find(domain, op_type)
