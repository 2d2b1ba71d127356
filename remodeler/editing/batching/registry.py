"""The batching rule of each op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TypeAlias, TypeVar

from remodeler.editing.batching.node import Node
from remodeler.editing.batching.places import Operand

Rule: TypeAlias = Callable[[Node], Operand | Sequence[Operand]]
_RuleT = TypeVar("_RuleT", bound=Rule)

_NEWEST_OPSET = 29
_RULES: dict[tuple[str, str], Rule] = {}


def batch_rule(op_types: str, domain: str = "") -> Callable[[_RuleT], _RuleT]:
    """The rule is called where an input differs between rows, and may raise `NoRule`."""

    def register(rule: _RuleT) -> _RuleT:
        _RULES.update({(domain, op_type): rule for op_type in op_types.split()})
        return rule

    return register


def find_rule(domain: str, op_type: str, opset: int) -> Rule | None:
    """None for an op that was revised after the rules were written."""
    import_module("remodeler.editing.batching.rules")
    if not domain and opset > _NEWEST_OPSET:
        from onnx import defs

        is_known = opset <= defs.onnx_opset_version() and defs.has(op_type, opset, "")
        if not is_known or defs.get_schema(op_type, opset).since_version > _NEWEST_OPSET:
            return None
    return _RULES.get((domain, op_type))
