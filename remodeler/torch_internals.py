"""All that we use of torch's private API. tests/test_torch_internals.py has a test for each."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch.utils import _pytree

pytree = _pytree
is_jit_tracing: Callable[[], bool] = torch._C._is_tracing
assume: Callable[[Any], None] = torch._check


def write_count(tensor: torch.Tensor) -> int:
    """It grows with each change in place."""
    return 0 if tensor.is_inference() else int(tensor._version)


def viewed_tensor(tensor: torch.Tensor) -> torch.Tensor | None:
    return tensor._base


def without_compile(module: torch.nn.Module) -> torch.nn.Module:
    return getattr(module, "_orig_mod", module)


def has_forward_hooks(module: torch.nn.Module) -> bool:
    return bool(module._forward_pre_hooks or module._forward_hooks)


def children_of(module: torch.nn.Module) -> dict[str, Any]:
    """The module's own table of its children, to read quickly or to change."""
    return module._modules


def own_tables(module: torch.nn.Module) -> list[dict[str, Any]]:
    """The tables whose entries read as the module's attributes."""
    return [module._parameters, module._buffers, module._modules]


@contextmanager
def no_graph_dump() -> Iterator[None]:
    """TorchScript prints a graph that it fails on from C++, past `sys.stdout` and its own flag."""
    log = torch._C._jit_onnx_log
    torch._C._jit_onnx_log = lambda *args: None
    try:
        yield
    finally:
        torch._C._jit_onnx_log = log


@contextmanager
def recurrence_as_loops() -> Iterator[None]:
    """Without it, torch.export unrolls a recurrent layer to find its shapes, and freezes them."""
    from torch.export import _patches

    with (
        _patches.register_lstm_while_loop_decomposition(),
        _patches.register_gru_while_loop_decomposition(),
    ):
        yield


@contextmanager
def masks_as_given() -> Iterator[None]:
    """`nn.Transformer` tests whether a mask is causal, only to be quick. That stops an export."""
    with patch.object(
        torch.nn.modules.transformer,
        "_detect_is_causal_mask",
        lambda mask, is_causal=None, size=None: is_causal is True,
    ):
        yield


def expression_of(size: Any) -> Any:
    """A size, symbolic or not, as sympy takes it."""
    return size if isinstance(size, int | float) else size.node.expr


def example_of(size: Any) -> Any:
    """The value of a symbolic size in the call that is traced; None where the data decides."""
    return size.node.hint


def is_known(test: Any) -> bool:
    """Whether a test of symbolic sizes is true with no further assumption."""
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return statically_known_true(test)


def is_fake(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and hasattr(value, "fake_mode")


class SymbolicSizes:
    """Tensors with symbolic sizes and no values.

    `asked` hears each question about a size, with its answer, also where torch takes the answer
    for granted, as it does that no size is 1. Where it returns False, torch does not learn from it.
    """

    def __init__(self, asked: Callable[[Any, Any], bool]) -> None:
        from torch._subclasses.fake_tensor import FakeTensorMode
        from torch.fx.experimental.symbolic_shapes import ShapeEnv

        class Listening(ShapeEnv):
            def evaluate_sym_node(self, sym_node: Any, *args: Any, **named: Any) -> Any:
                if sym_node.hint is not None and not asked(sym_node.expr, sym_node.hint):
                    return sym_node.hint
                return super().evaluate_sym_node(sym_node, *args, **named)

        self._sizes = Listening(should_record_events=False)
        self._mode = FakeTensorMode(
            shape_env=self._sizes, allow_non_fake_inputs=True, static_shapes=True
        )

    @contextmanager
    def tracing(self) -> Iterator[None]:
        """Ops are taken apart in Python, where more of them keep sizes symbolic."""
        with self._mode, torch._C._EnablePythonDispatcher():
            yield

    def size(self, name: str, example: int, *, may_be_empty: bool) -> Any:
        """A new symbol. An example of 0 or 1 stays a number."""
        from torch._dynamo.source import ConstantSource
        from torch.fx.experimental.symbolic_shapes import DimDynamic

        if example < 2:
            return example
        # sympy itself answers `size > 0` for a symbol that it takes to be positive.
        made = self._sizes.create_symbol(
            example,
            ConstantSource(name),
            DimDynamic.DYNAMIC,
            positive=None if may_be_empty else True,
        )
        self._sizes.constrain_symbol_range(made, 2, 2**62)
        return self._sizes.create_symintnode(made, hint=example)

    @property
    def replacements(self) -> int:
        """How many symbols torch has come to take for other sizes."""
        return len(self._sizes.replacements)

    def settled(self, expression: Any) -> Any:
        return expression if isinstance(expression, int) else self._sizes.replace(expression)

    @property
    def guards(self) -> list[Any]:
        return [self.settled(guard.expr) for guard in self._sizes.guards]


def size_range(least: int, greatest: int | None) -> Any:
    """As an exported program states it."""
    from torch.utils._sympy.numbers import int_oo
    from torch.utils._sympy.value_ranges import ValueRanges

    return ValueRanges(least, int_oo if greatest is None else greatest)


def guards_behind(size: Any) -> list[Any]:
    """What the trace that made this symbolic size assumed."""
    sizes = size.node.shape_env
    return [sizes.replace(guard.expr) for guard in sizes.guards]


def is_question_about_values(error: BaseException) -> bool:
    """Whether a trace stopped at a size or a test that the data decides."""
    from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

    return isinstance(error, GuardOnDataDependentSymNode)
