"""The rule for each ONNX op."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import NamedTuple, TypeAlias, TypeVar

from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.scope import Value
from remodeler.ir.lowering.source import Source

# A later revision of an op may mean something else, so the rules claim no opset past this one.
LATEST_OPSET = 29


Rule: TypeAlias = Callable[[Source], Tensor | Sequence[Value]]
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


_entries: dict[tuple[str, str], Entry] = {}


def lowers(
    *op_types: str, domain: str = "", since: int = 1, limits: str = ""
) -> Callable[[_RuleT], _RuleT]:
    """Register a rule. It gives one tensor, or a value for each output of the node."""

    def register(rule: _RuleT) -> _RuleT:
        _entries.update({(domain, name): Entry(rule, since, limits) for name in op_types})
        return rule

    return register


@cache
def entries() -> dict[tuple[str, str], Entry]:
    """By domain and op type."""
    rules = import_module("remodeler.ir.lowering.rules")
    for family in iter_modules(rules.__path__):
        import_module(f"{rules.__name__}.{family.name}")
    return _entries
