"""For each op, the function that turns its parameters into a kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar, cast

import torch

from remodeler.ir.graph import Node, Shape
from remodeler.ir.ops import Op

# Takes the node's inputs, and gives its one output or a sequence of them. Unless `buffers` lists
# the op as one that shares memory, the outputs are new.
Kernel: TypeAlias = Callable[..., Any]
_OpT = TypeVar("_OpT", bound=Op)


@dataclass
class Site:
    """Where a kernel runs."""

    node: Node
    constants: list[torch.Tensor | None]  # for each input
    reused: int | None  # an input that the result may be written over
    packed: torch.Tensor | None = None  # its weights, once a kernel has reordered them


_factories: dict[type[Op], Callable[[Any, Site], Kernel]] = {}


def kernel(
    op: type[_OpT],
) -> Callable[[Callable[[_OpT, Site], Kernel]], Callable[[_OpT, Site], Kernel]]:
    return lambda factory: _factories.setdefault(op, factory)


def prepare(op: Op, site: Site) -> Kernel:
    """Every dim among the op's parameters has been evaluated."""
    return _factories[type(op)](op, site)


def ints(dims: Shape) -> tuple[int, ...]:
    return cast("tuple[int, ...]", dims)
