"""Rewrites a TorchScript trace so that no op writes through a view.

coremltools reads an op in place as one that makes a new tensor, so the tensors that share its
memory would keep their old values. Here each write becomes a scatter into the tensor that owns the
memory, and the other views are taken again from the result. The real tensors change as they always
do: only what they stand for in the trace is replaced.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from remodeler.model.errors import RemodelerError
from remodeler.torch_internals import pytree, shares_memory, stand_for, untraced, writes_to_views

_OPERATORS = frozenset(
    f"__i{name}__"
    for name in "add sub mul div truediv floordiv mod pow and or xor".split()  # noqa: SIM905
)
_RESHAPING = ("squeeze_", "unsqueeze_", "transpose_", "t_", "swapaxes_", "swapdims_")
_NO_WRITES = ("requires_grad_", "detach_", "share_memory_")


@dataclass
class _Alias:
    """A tensor that shares memory with another. `take` makes it from its parent's values."""

    tensor: Tensor
    parent: _Alias | None = None
    take: Callable[[Tensor], Tensor] = Tensor.clone
    writes: int = 0  # how many of those to its memory the trace has for it

    @property
    def owner(self) -> _Alias:
        return self.parent.owner if self.parent else self

    def taken_from(self, whole: Tensor) -> Tensor:
        """The same view of another tensor of the owner's shape."""
        return self.take(self.parent.taken_from(whole)) if self.parent else whole


class PlainWrites(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._aliases: dict[int, _Alias] = {}
        self._unwritten: list[tuple[Tensor, Tensor]] = []

    def __exit__(self, *error: Any) -> None:
        """A constant of the trace shares its memory too, and must hold what it began with."""
        super().__exit__(*error)  # type: ignore[no-untyped-call]
        with untraced(), torch.no_grad():
            for tensor, values in reversed(self._unwritten):
                tensor.copy_(values)

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        tensors = _tensors_in((args, kwargs))
        for tensor in tensors:
            self._refresh(tensor)
        if func == Tensor.data.__get__:  # type: ignore[attr-defined]
            func = Tensor.detach  # which, unlike that, the tracer follows
        name = getattr(func, "__name__", "").partition(".")[0]
        if isinstance(kwargs.get("out"), Tensor):
            target = kwargs.pop("out")
            result = func(*args, **kwargs).to(target.dtype)
            with untraced():
                target.resize_(result.shape)
            return self._write(target, result)
        if name in _RESHAPING:
            return self._reshape(name, args, kwargs)
        is_in_place = name.endswith("_") and not name.endswith("__") and name not in _NO_WRITES
        is_in_place |= name in (*_OPERATORS, "__setitem__") or bool(kwargs.get("inplace"))
        if is_in_place and args and isinstance(args[0], Tensor):
            return self._in_place(func, name, args, kwargs)
        if name == "diagonal":
            with untraced():
                result = func(*args, **kwargs)
            func = _diagonal
            stand_for(result, func(*args, **kwargs))
        else:
            result = func(*args, **kwargs)
        for position, made in enumerate(_tensors_in(result)):
            if id(made) not in self._aliases and all(made is not each for each in tensors):
                viewed = next((each for each in tensors if shares_memory(made, each)), None)
                if viewed is not None:
                    self._add_view(made, viewed, _repeat(func, args, kwargs, viewed, position))
        return result

    def _alias(self, tensor: Tensor) -> _Alias:
        return self._aliases.setdefault(id(tensor), _Alias(tensor))

    def _add_view(self, view: Tensor, viewed: Tensor, take: Callable[[Tensor], Tensor]) -> None:
        parent = self._alias(viewed)
        self._aliases[id(view)] = _Alias(view, parent, take, parent.owner.writes)

    def _refresh(self, tensor: Tensor) -> None:
        alias = self._aliases.get(id(tensor))
        if alias and alias.writes != alias.owner.writes:
            stand_for(tensor, alias.taken_from(alias.owner.tensor))
            alias.writes = alias.owner.writes

    def _reshape(self, name: str, args: Any, kwargs: dict[str, Any]) -> Tensor:
        """The tensor becomes a view of what it was."""
        tensor: Tensor = args[0]
        before = self._alias(tensor)
        with untraced():
            before.tensor = tensor.detach()
        stand_for(before.tensor, tensor)
        self._aliases[id(before.tensor)] = before

        def take(whole: Tensor) -> Tensor:
            view: Tensor = getattr(whole, name[:-1])(*args[1:], **kwargs)
            return view

        view = take(before.tensor)
        with untraced():
            tensor.as_strided_(view.shape, view.stride(), view.storage_offset())
        stand_for(tensor, view)
        self._add_view(tensor, before.tensor, take)
        return tensor

    def _in_place(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        target, *rest = args
        if name == "__setitem__":
            key, value = rest
            places = _places(target)[key]
            self._write(target, _scattered(target, places, _spread(value, target, places)))
            return None
        if name in ("copy_", "fill_", "zero_"):
            value = next(iter((*rest, *kwargs.values())), 0)
            return self._write(target, _spread(value, target, target))
        return self._write(target, func(target.clone(), *rest, **kwargs))

    def _write(self, target: Tensor, values: Tensor) -> Tensor:
        alias = self._alias(target)
        owner = alias.owner
        if alias is not owner:
            places = alias.taken_from(_places(owner.tensor))
            stand_for(owner.tensor, _scattered(owner.tensor, places, values))
        stand_for(target, values)
        with untraced(), torch.no_grad():
            self._unwritten.append((target.detach(), target.clone()))
            target.copy_(values.clone())
        alias.writes = owner.writes = owner.writes + 1
        return target


def refuse_writes_to_views(traced: Any) -> None:
    """For those in a scripted part of the model, which no mode sees."""
    if ops := writes_to_views(traced):
        raise RemodelerError(f"coremltools would drop what `{ops[0]}` writes through a view")


def _tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]


def _repeat(
    func: Any, args: Any, kwargs: dict[str, Any], viewed: Tensor, position: int
) -> Callable[[Tensor], Tensor]:
    """The call that made a view, on another tensor, whose strides may not allow a `view`."""
    func = {Tensor.view: Tensor.reshape, Tensor.view_as: Tensor.reshape_as}.get(func, func)

    def take(other: Tensor) -> Tensor:
        own, named = pytree.tree_map(lambda x: other if x is viewed else x, (args, kwargs))
        return _tensors_in(func(*own, **named))[position]

    return take


def _diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """The same values as torch's view, which coremltools lacks."""
    pair = dim1 % input.ndim, dim2 % input.ndim
    last = input.permute(*(axis for axis in range(input.ndim) if axis not in pair), *pair)
    matrices = last[..., max(-offset, 0) :, max(offset, 0) :]
    width = matrices.shape[-1]
    return matrices.flatten(-2)[..., :: width + 1][..., :width]


def _places(tensor: Tensor) -> Tensor:
    """For each value, its place in the flattened tensor."""
    return torch.arange(tensor.numel(), device=tensor.device).reshape_as(tensor)


def _spread(value: Any, target: Tensor, like: Tensor) -> Tensor:
    """A value as it is assigned: in the target's type, and broadcast to the shape of `like`."""
    if not isinstance(value, Tensor):
        value = torch.tensor(value, device=target.device)
    while value.ndim > like.ndim:
        value = value.select(0, 0)
    spread: Tensor = value.to(target.dtype)
    return spread.expand_as(like) if like.ndim else spread


def _scattered(whole: Tensor, places: Tensor, values: Tensor) -> Tensor:
    if whole.dtype is torch.bool:  # which Core ML cannot scatter
        return _scattered(whole.int(), places, values.int()).bool()
    return whole.reshape(-1).scatter(0, places.reshape(-1), values.reshape(-1)).reshape_as(whole)
