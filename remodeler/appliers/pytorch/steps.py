"""Turns a tensor's steps into torch calls once, so that `forward` only has to make them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, assert_never

import torch
from torch import Tensor

from remodeler.appliers.pytorch.boxes import detected
from remodeler.appliers.pytorch.pixels import Pass, fixed_passes, resized
from remodeler.appliers.pytorch.tensors import torch_dtype
from remodeler.dims import Dim, Sizes, evaluate
from remodeler.model.dtypes import INTEGER_RANGES
from remodeler.model.steps import (
    AddAxes,
    Apply,
    Arithmetic,
    Cast,
    Clip,
    Detect,
    DropAxes,
    Mean,
    Normalize,
    Operand,
    Pick,
    Resize,
    Reverse,
    Slice,
    Step,
    TopK,
    Transpose,
)

# `function(tensor, argument)`. A late argument is `argument.get(module, sizes, others)`.
Op: TypeAlias = tuple[Callable[[Tensor, Any], Tensor], Any, bool]
Store: TypeAlias = Callable[[Tensor], str]  # keeps a tensor in the module, and gives its name
# The model's inputs and results in one call, and what its steps have computed for each other.
Others: TypeAlias = tuple[Sequence[Tensor], Sequence[Tensor], list[Tensor]]


@dataclass(frozen=True)
class _Buffer:
    name: str

    def get(self, module: torch.nn.Module, sizes: Sizes, others: Others | None) -> Any:
        return module._buffers[self.name]


@dataclass(frozen=True)
class _Index:
    """One place on an axis, or the two ends of a slice."""

    axis: int
    ends: tuple[Dim | None, ...]

    def get(
        self, module: torch.nn.Module | None, sizes: Sizes, others: Others | None = None
    ) -> Any:
        ends = [None if end is None else evaluate(end, sizes) for end in self.ends]
        return (slice(None),) * self.axis + (ends[0] if len(ends) == 1 else slice(*ends),)


@dataclass(frozen=True)
class _Sized:
    step: Resize
    passes: Sequence[Sequence[str]]  # the names of their buffers, where the sizes are fixed

    def get(self, module: torch.nn.Module, sizes: Sizes, others: Others | None) -> Any:
        return self.step, sizes, [Pass(*map(module.get_buffer, names)) for names in self.passes]


@dataclass(frozen=True)
class _Operand:
    """Another of the model's tensors. None of its ops is late."""

    position: int
    ops: tuple[Op, ...]

    @classmethod
    def of(cls, operand: Operand, store: Store) -> _Operand:
        return cls(operand.position, ops_for(operand.steps, store)[1])

    def among(self, tensors: Sequence[Tensor]) -> Tensor:
        tensor = tensors[self.position]
        for function, argument, _ in self.ops:
            tensor = function(tensor, argument)
        return tensor


@dataclass(frozen=True)
class _Mask:
    axis: int
    mask: _Operand

    def get(self, module: torch.nn.Module, sizes: Sizes, others: Others) -> Any:
        return self.axis, self.mask.among(others[0])


@dataclass(frozen=True)
class _Detection:
    """One of four results, which are computed together."""

    step: Detect
    operands: tuple[_Operand, ...]

    def get(self, module: torch.nn.Module, sizes: Sizes, others: Others) -> Any:
        _, results, found = others
        if not found:
            found += detected(self.step.decoding, sizes, *(o.among(results) for o in self.operands))
        return found[self.step.part]


def ops_for(steps: Iterable[Step], store: Store) -> tuple[tuple[Op, ...], tuple[Op, ...]]:
    """For a plain call, and for one that is traced."""
    ops = tuple(op for step in steps for op in _ops(step, store))
    # Exporters turn `squeeze` into a branch on the size. `select` hides an axis that is not 1,
    # which verification finds, since it runs the unwrapped model.
    return ops, tuple((_first, *op[1:]) if op[0] is Tensor.squeeze else op for op in ops)


def _ops(step: Step, store: Store) -> Iterator[Op]:
    match step:
        case Cast(_, target) if step.saturates:
            yield saturated, target, False
        case Cast(_, target):
            yield Tensor.to, torch_dtype(target), False
        case AddAxes(axes):
            yield from ((Tensor.unsqueeze, axis, False) for axis in axes)
        case DropAxes(axes):
            yield from ((Tensor.squeeze, axis, False) for axis in reversed(axes))
        case Transpose(order):
            yield _permuted, order, False
        case Reverse(axis):
            yield Tensor.flip, (axis,), False
        case Normalize():
            for op, numbers in step.by.operations:
                function = Tensor.mul if op == "Mul" else Tensor.add
                if len(numbers) > 1:
                    values = torch.tensor(numbers, dtype=torch_dtype(step.dtype))
                    yield function, _Buffer(store(values.reshape(step.shape_of(numbers)))), True
                else:
                    yield function, float(numbers[0]), False
        case Pick(axis, index):
            yield _indexing(_Index(axis, (index,)))
        case Slice(axis, start, stop):
            yield _indexing(_Index(axis, (start, stop)))
        case Apply(function, axis):
            yield _FUNCTIONS[function], axis, False
        case Resize():
            passes = [list(map(store, each)) for each in fixed_passes(step)]
            yield _resized, _Sized(step, passes), True
        case Arithmetic(op, number):
            yield Tensor.mul if op == "Mul" else Tensor.add, float(number), False
        case Clip(least, greatest):
            yield _clipped, (float(least), float(greatest)), False
        case Mean(axis, _, None):
            yield Tensor.mean, axis, False
        case Mean(axis, _, mask):
            assert mask
            yield _masked_mean, _Mask(axis, _Operand.of(mask, store)), True
        case TopK():
            yield _top, step, False
        case Detect(how):
            operands = filter(None, (how.boxes, how.scores, how.objectness))
            yield _given, _Detection(step, tuple(_Operand.of(o, store) for o in operands)), True
        case _:
            assert_never(step)


def _indexing(index: _Index) -> Op:
    is_late = not all(isinstance(end, int | None) for end in index.ends)
    return operator.getitem, index if is_late else index.get(None, {}), is_late


def saturated(tensor: Tensor, dtype: str, stored_as: str | None = None) -> Tensor:
    """Floats within the range of the integer type, and of the one that they are stored as.

    Each float here is exact in float32, to which exporters round constants.
    """
    lows, highs = zip(INTEGER_RANGES[dtype], INTEGER_RANGES[stored_as or dtype], strict=True)
    least, greatest, dtype = max(lows), min(highs), stored_as or dtype
    target = torch_dtype(dtype)
    x = tensor if tensor.dtype is torch.float64 else tensor.float()
    x = torch.where((x.abs() if least else x) > 0, x, 0.0)  # the test is false for NaN
    if greatest < 2**24:
        return x.clamp(float(least), float(greatest)).to(target)
    fits = x < float(greatest + 1)
    x = torch.where(fits, x.clamp(min=float(least)), 0.0)
    if dtype == "uint64":  # few ops take it, so it passes through int64 with its bits
        return torch.where(fits, x.to(target).long(), -1).to(target)
    return torch.where(fits, x.int() if dtype == "int32" else x.long(), greatest).to(target)


def _first(tensor: Tensor, axis: int) -> Tensor:
    return tensor.select(axis, 0)


def _permuted(tensor: Tensor, order: tuple[int, ...]) -> Tensor:
    return tensor.permute(order).contiguous()  # a model may call `view` on it


def _sigmoid(tensor: Tensor, axis: int) -> Tensor:
    return tensor.sigmoid()


def _rounded(tensor: Tensor, axis: int) -> Tensor:
    return tensor.round()


def _l2_normalized(tensor: Tensor, axis: int) -> Tensor:
    norm = torch.linalg.vector_norm(tensor, dim=axis, keepdim=True).clamp(min=1e-12)
    return tensor / torch.where(norm > 0, norm, 1.0)  # a runtime may round that floor to float16


def _resized(tensor: Tensor, sized: tuple[Resize, Sizes, list[Pass]]) -> Tensor:
    return resized(tensor, *sized)


def _clipped(tensor: Tensor, ends: tuple[float, float]) -> Tensor:
    return tensor.clamp(*ends)


def _masked_mean(tensor: Tensor, masked: tuple[int, Tensor]) -> Tensor:
    axis, counted = masked
    count = counted.to(tensor.dtype).sum(axis, keepdim=True).clamp(min=1.0)
    return (torch.where(counted, tensor, 0.0) / count).sum(axis)  # in this order no sum overflows


def _top(tensor: Tensor, step: TopK) -> Tensor:
    return tensor.topk(step.count, step.axis)[step.part]


def _given(tensor: Tensor, other: Tensor) -> Tensor:
    return other


_FUNCTIONS: dict[str, Callable[[Tensor, int], Tensor]] = {
    "softmax": Tensor.softmax,
    "log_softmax": Tensor.log_softmax,
    "sigmoid": _sigmoid,
    "l2_normalize": _l2_normalized,
    "argmax": Tensor.argmax,
    "round": _rounded,
}
