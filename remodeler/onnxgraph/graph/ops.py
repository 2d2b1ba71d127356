"""Facts about ops and opsets, and the table in which a pass keeps its rule for each op."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Generic, TypeVar

from remodeler.onnxgraph.file.protos import ModelProto, NodeProto

LATEST_OPSET = 29  # a later revision of an op may mean something else
DRAWS = frozenset(["RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"])
_RANDOM = DRAWS | {"Bernoulli", "Multinomial"}

_Rule = TypeVar("_Rule")


def canonical_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def opset_of(model: ModelProto) -> int | None:
    """That of ONNX's own ops."""
    return next((e.version for e in model.opset_import if not canonical_domain(e.domain)), None)


def is_random(node: NodeProto) -> bool:
    """A Dropout is, where it has a `training_mode`."""
    return node.op_type in _RANDOM or (node.op_type == "Dropout" and any(node.input[2:]))


def was_revised(op_type: str, opset: int) -> bool:
    """Whether an op of ONNX's own changed after `LATEST_OPSET`, or may have."""
    if opset <= LATEST_OPSET:
        return False
    from onnx import defs

    if opset > defs.onnx_opset_version() or not defs.has(op_type, opset, ""):
        return True
    return defs.get_schema(op_type, opset).since_version > LATEST_OPSET


class RuleTable(Generic[_Rule]):
    """The `built_in` module registers first, on first use, so that a later rule overrides its."""

    def __init__(self, built_in: str) -> None:
        self.built_in = built_in
        self._rules: dict[tuple[str, str], list[tuple[int, _Rule]]] = {}

    def add(self, rule: _Rule, op_types: Iterable[str], domain: str = "", since: int = 1) -> None:
        self._load()
        for op_type in op_types:
            self._rules.setdefault((canonical_domain(domain), op_type), []).append((since, rule))

    def find(self, domain: str, op_type: str, opset: int = LATEST_OPSET) -> _Rule | None:
        self._load()
        rules = reversed(self._rules.get((domain, op_type), ()))
        return next((rule for since, rule in rules if since <= opset), None)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        """The domain and the type of each op that has a rule."""
        self._load()
        return iter(self._rules)

    def _load(self) -> None:
        import_module(self.built_in)
