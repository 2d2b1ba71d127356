"""Reads from a trace's expressions where a size passes through floats."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from typing import Any

import numpy as np
import sympy

from remodeler.dims import Dim, Sizes, evaluate
from remodeler.dims.conditions import Comparison, Condition, any_of

_SWEPT = np.arange(1, 2**14)
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Add": operator.add,
    "Mul": operator.mul,
    "Min": np.minimum,
    "Max": np.maximum,
}
_OF_FLOATS: dict[str, Callable[..., Any]] = {
    "ToFloat": np.positive,
    "IntTrueDiv": operator.truediv,
    "FloatTrueDiv": operator.truediv,
    "FloatPow": operator.pow,
    "TruncToInt": np.trunc,
    "FloorToInt": np.floor,
    "CeilToInt": np.ceil,
    "RoundToInt": np.rint,
}


def _parts_named(expressions: Iterable[Any], ending: str | tuple[str, ...]) -> list[Any]:
    parts = (part for each in expressions for part in each.atoms(sympy.Function))
    return list(dict.fromkeys(part for part in parts if type(part).__name__.endswith(ending)))


def floated_sizes(expressions: Iterable[Any]) -> list[Any]:
    """The whole numbers that become floats."""
    casts = _parts_named(expressions, ("ToFloat", "IntTrueDiv"))
    return [size for cast in casts for size in cast.args if size.free_symbols]


def delicate_sizes(
    expressions: Iterable[Any], symbols: Mapping[Any, Dim], at: Sizes
) -> Iterator[Condition]:
    """For each rounding, sizes at which a graph that computes in float32 gives another number."""
    for rounding in sorted(_parts_named(expressions, "ToInt"), key=str):
        if not rounding.free_symbols <= symbols.keys():
            continue
        here = {each: evaluate(symbols[each], at) for each in rounding.free_symbols}
        for swept in sorted(here, key=str):
            try:
                with np.errstate(all="ignore"):
                    wide, narrow = (
                        _value(rounding, here | {swept: _SWEPT}, kind)
                        for kind in (np.float64, np.float32)
                    )
            except LookupError:
                break
            # A few of each magnitude, since the contract is not known here.
            differing = _SWEPT[np.abs(wide - narrow) > 0]
            picks = np.unique(np.log2(differing).round(1), return_index=True)[1]
            yield any_of(Comparison(symbols[swept] - int(n), "==") for n in differing[picks])


def _value(node: Any, sizes: Mapping[Any, Any], kind: type) -> Any:
    if node.is_Symbol:
        return sizes[node]
    if node.is_Number:
        return int(node) if node.is_Integer else kind(node)
    name, parts = type(node).__name__, [_value(part, sizes, kind) for part in node.args]
    if name in _FUNCTIONS:
        return reduce(_FUNCTIONS[name], parts)
    return _OF_FLOATS[name](*(np.asarray(part, kind) for part in parts))
