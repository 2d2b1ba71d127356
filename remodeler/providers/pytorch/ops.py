"""Classifies torch's calls, for both the tracer and the watcher."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

# Calls that hand a tensor's values to Python.
TESTS = frozenset(["__bool__", "is_nonzero", "equal", "allclose", "__contains__"])
NUMBERS = frozenset(["item", "__int__", "__float__", "__index__"])
READS = TESTS | NUMBERS | {"tolist", "numpy", "__array__"}

_FROM_SIZES = frozenset(["arange", "zeros", "ones", "empty"])
_TO_SIZES = frozenset(["view", "reshape", "expand", "repeat", "narrow", "new_zeros", "new_ones"])
_FACTS = frozenset(
    """__get__ __len__ size dim ndimension numel nelement is_floating_point is_complex element_size
    is_contiguous stride __hash__ __repr__ __format__ get_device data_ptr""".split()  # noqa: SIM905
)


def name_of_op(func: Any) -> str:
    name: str = getattr(func, "__name__", type(func).__name__)
    # `x.T` and `x.data` are attributes too, and give tensors.
    own = getattr(func.__self__, "__name__", "") if name == "__get__" else ""
    return own if own in ("T", "mT", "H", "mH", "data", "real", "imag") else name


def in_torchs_words(named: dict[str, Any]) -> dict[str, Any]:
    """Its ops take NumPy's keywords too."""
    words = {"axis": "dim", "keepdims": "keepdim"}
    return {words.get(key, key): value for key, value in named.items()}


def is_fact(name: str) -> bool:
    """Whether the call only tells of a tensor's shape or type."""
    return name in _FACTS


def flattened(value: Any) -> Iterator[Any]:
    """All that is within an op's arguments or results."""
    if isinstance(value, tuple | list):
        for item in value:
            yield from flattened(item)
    elif isinstance(value, Mapping):
        yield from flattened(list(value.values()))
    elif isinstance(value, slice):
        yield from (value.start, value.stop, value.step)
    else:
        yield value


def tensors_within(value: Any) -> list[torch.Tensor]:
    return [each for each in flattened(value) if isinstance(each, torch.Tensor)]


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """Arguments like these, with each part changed."""
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(mapped(each, change) for each in value)
    if isinstance(value, Mapping):
        return {key: mapped(item, change) for key, item in value.items()}
    if isinstance(value, slice):
        return slice(*map(change, (value.start, value.stop, value.step)))
    return change(value)


def with_sizes_read(name: str, args: Any, read: Callable[[torch.Tensor], Any]) -> Any:
    """The arguments, with each tensor that stands for a size read, as in `x[: lengths.max()]`."""

    def size(part: Any) -> Any:
        is_size = isinstance(part, torch.Tensor) and part.dtype in (torch.int32, torch.int64)
        return read(part) if is_size and part.ndim == 0 else part

    if name in ("__getitem__", "__setitem__"):
        keys = args[1] if isinstance(args[1], tuple) else (args[1],)
        if any(isinstance(key, slice) and tensors_within(key) for key in keys):
            return (
                args[0],
                tuple(mapped(k, size) if isinstance(k, slice) else k for k in keys),
                *args[2:],
            )
    elif name in _FROM_SIZES:
        return mapped(args, size)
    elif name in _TO_SIZES and args:
        return args[0], *mapped(args[1:], size)
    return args


def plain_cond(test: Any, if_true: Any, if_false: Any, operands: Any = ()) -> Any:
    """In place of `torch.cond`, which would compile. An export keeps both of its ways."""
    ways = if_true(*operands), if_false(*operands)
    if not isinstance(test, torch.Tensor):
        return ways[0 if test else 1]
    if isinstance(ways[0], torch.Tensor):
        return torch.where(test.reshape(()), *ways)
    return tuple(torch.where(test.reshape(()), a, b) for a, b in zip(*ways, strict=True))
