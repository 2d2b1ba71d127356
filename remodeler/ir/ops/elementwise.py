"""Ops on each element. Operands have one rank, or are scalars; an axis of size 1 stretches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from remodeler.ir.dtypes import is_float
from remodeler.ir.graph import Op, Tensor, Type
from remodeler.ir.ops.base import broadcast, common_dtype, need, operands

UnaryFunction: TypeAlias = Literal[
    "abs", "neg", "sign", "not", "floor", "ceil", "round", "sqrt", "exp", "log", "erf",
    "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh",
]  # fmt: skip
BinaryFunction: TypeAlias = Literal[
    "add", "sub", "mul", "div", "pow", "min", "max", "mod", "fmod",
    "equal", "less", "less_equal", "and", "or", "xor", "shift_left", "shift_right",
]  # fmt: skip
ActivationFunction: TypeAlias = Literal[
    "relu", "leaky_relu", "clip", "sigmoid", "tanh", "hard_sigmoid", "hard_swish", "silu",
    "gelu", "gelu_tanh", "elu", "softplus",
]  # fmt: skip

COMPARISONS = frozenset({"equal", "less", "less_equal"})
COMMUTATIVE = frozenset({"add", "mul", "min", "max", "equal", "and", "or", "xor"})


@dataclass(frozen=True)
class Unary(Op):
    """A function of one tensor. `round` takes a tie to even; `not` inverts an integer's bits."""

    function: UnaryFunction
    keeps_axes = True

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        (x,) = operands(inputs, 1)
        if self.function not in ("abs", "neg", "sign"):
            fits = is_float(x.dtype) != (self.function == "not")
            need(fits, f"`{self.function}` does not take {x.dtype}")
        return [Type(x.dtype, x.shape)]


@dataclass(frozen=True)
class Binary(Op):
    """A function of two tensors of one dtype.

    `div` of integers truncates. `mod` has the sign of the divisor, and `fmod` of the dividend.
    `and`, `or` and `xor` work on bits. `min` and `max` pass a NaN on.
    """

    function: BinaryFunction
    keeps_axes = True

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        dtype = common_dtype(operands(inputs, 2))
        shape = broadcast(x.shape for x in inputs)
        return [Type("bool" if self.function in COMPARISONS else dtype, shape)]


@dataclass(frozen=True)
class Activation(Op):
    """A nonlinearity of floats.

    `alpha` is the slope of `leaky_relu` and the scale of `elu`. `clip` bounds by `alpha` and
    `beta`. `hard_sigmoid` is `clip(alpha*x + beta, 0, 1)`, and `hard_swish` is
    `x*clip(x/6 + 1/2, 0, 1)`.
    """

    function: ActivationFunction
    alpha: float = 0.0
    beta: float = 0.0
    keeps_axes = True

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        (x,) = operands(inputs, 1)
        need(is_float(x.dtype), f"`{self.function}` does not take {x.dtype}")
        return [Type(x.dtype, x.shape)]


@dataclass(frozen=True)
class Select(Op):
    """`(condition, a, b)`: `a` where the condition holds, and else `b`."""

    keeps_axes = True

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        condition, *choices = operands(inputs, 3)
        need(condition.dtype == "bool", "the condition must be bool")
        return [Type(common_dtype(choices), broadcast(x.shape for x in inputs))]


@dataclass(frozen=True)
class Cast(Op):
    """To another dtype. A float is truncated to an integer, and only 0 becomes false."""

    dtype: str
    keeps_axes = True

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        (x,) = operands(inputs, 1)
        return [Type(self.dtype, x.shape)]
