"""The function that emits each op: ours by the IR's names, and users' by ONNX's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, TypeAlias, TypeVar, overload

if TYPE_CHECKING:
    from remodeler.ir.graph import Tensor

EmitFunction: TypeAlias = Callable[..., "Tensor | Sequence[Tensor]"]
_F = TypeVar("_F", bound=EmitFunction)

_built_in: dict[str, EmitFunction] = {}
from_users: dict[tuple[str, str], EmitFunction] = {}  # by domain and op type


class Inexpressible(Exception):
    """Raised in an emitter, with the reason. The walk names the op and the node."""


@overload
def nnef_op(function: _F, /) -> _F: ...
@overload
def nnef_op(*op_types: str, domain: str = "") -> Callable[[_F], _F]: ...
def nnef_op(*op_types: _F | str, domain: str = "") -> _F | Callable[[_F], _F]:
    """Register a function `(node, *inputs)` that writes these ONNX ops in NNEF.

    Without a name, it serves the op of its own name. It takes the place of a built-in translation.
    """
    return _decorator(
        op_types, lambda name, function: from_users.update({(domain, name): function})
    )


@overload
def emits(function: _F, /) -> _F: ...
@overload
def emits(*names: str) -> Callable[[_F], _F]: ...
def emits(*names: _F | str) -> _F | Callable[[_F], _F]:
    """Register a function `(build, op, *inputs)` for these ops of the IR, or for its own name."""
    return _decorator(names, _built_in.__setitem__)


def _decorator(
    arguments: Sequence[_F | str], record: Callable[[str, _F], None]
) -> _F | Callable[[_F], _F]:
    def register(function: _F) -> _F:
        names = [name for name in arguments if isinstance(name, str)]
        for name in names or [function.__name__.rstrip("_")]:
            record(name, function)
        return function

    return register(arguments[0]) if arguments and callable(arguments[0]) else register


@cache
def built_in() -> dict[str, EmitFunction]:
    import_module(f"{__package__}.ops")
    return _built_in


def emit_function(name: str) -> EmitFunction:
    if name not in built_in():
        raise Inexpressible("it has no emitter")
    return built_in()[name]
