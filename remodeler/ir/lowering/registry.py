"""The rule for each ONNX op."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.scope import Value
from remodeler.ir.lowering.source import SourceNode
from remodeler.onnxgraph.graph.ops import RuleTable

Rule: TypeAlias = Callable[[SourceNode], Tensor | Sequence[Value]]
# A back end's own rules, by domain and op type. They go before the built-in ones.
ExtraRules: TypeAlias = Mapping[tuple[str, str], Rule]
_RuleT = TypeVar("_RuleT", bound=Rule)


class Entry(NamedTuple):
    rule: Rule
    since: int
    limits: str  # what the rule refuses, for the documentation

    @property
    def family(self) -> str:
        return self.rule.__module__.rpartition(".")[2]


RULES: RuleTable[Entry] = RuleTable("remodeler.ir.lowering.rules")


def lowers(
    *op_types: str, domain: str = "", since: int = 1, limits: str = ""
) -> Callable[[_RuleT], _RuleT]:
    """Register a rule. It gives one tensor, or a value for each output of the node."""

    def register(rule: _RuleT) -> _RuleT:
        RULES.add(Entry(rule, since, limits), op_types, domain)
        return rule

    return register
