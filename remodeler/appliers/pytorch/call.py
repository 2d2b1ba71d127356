"""Learns from one example how to call a module with a flat list of tensors."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

import torch

from remodeler.appliers.pytorch.nesting import refill, tensors_in
from remodeler.appliers.pytorch.tensors import META, require_dense
from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import full_listing
from remodeler.torch_internals import has_forward_hooks

_Kind = inspect.Parameter


class Call:
    """The example's tensors, in the order of `forward`'s parameters. All else in it is kept."""

    def __init__(self, module: torch.nn.Module, example: Any) -> None:
        signature = signature_of(module)
        try:
            self.args, self.kwargs = _arguments(signature, example)
            bound = signature.bind(*self.args, **self.kwargs)
        except TypeError as error:
            raise RemodelerError(
                f"the example does not fit `{type(module).__name__}.forward`: {error}; "
                f"its parameters are {full_listing(signature.parameters)}"
            ) from None
        named = []
        for name, value in bound.arguments.items():
            is_kwargs = signature.parameters[name].kind is _Kind.VAR_KEYWORD
            named += tensors_in(value, "" if is_kwargs else name)
        for name, tensor in named:
            require_dense("input", name, tensor)
        self.names = [name for name, _ in named]
        self.tensors = [tensor for _, tensor in named]
        # One tensor with no values leaves none to the outputs, so all go to the meta device.
        self.is_meta = any(
            t.is_meta for t in (*module.parameters(), *module.buffers(), *self.tensors)
        )
        self.devices = [META if self.is_meta else tensor.device for tensor in self.tensors]
        values = (*self.args, *self.kwargs.values())
        is_flat = all(isinstance(value, torch.Tensor) for value in values)
        self._is_positional = is_flat and not self.kwargs
        self._keywords = tuple(self.kwargs) if is_flat and not self.args else ()
        self._keywords_lead = bool(self._keywords) and _leads(self._keywords, module)

    def invoke(self, module: torch.nn.Module, tensors: Sequence[torch.Tensor]) -> Any:
        # By position is quicker, where nothing on the way to `forward` can tell the difference.
        if self._is_positional or (self._keywords_lead and not has_forward_hooks(module)):
            return module(*tensors)
        if self._keywords:
            return module(**dict(zip(self._keywords, tensors)))  # noqa: B905  # on the hot path
        args, kwargs = refill((self.args, self.kwargs), iter(tensors))
        return module(*args, **kwargs)


def _leads(names: tuple[str, ...], module: torch.nn.Module) -> bool:
    """Whether these are the first parameters of a `forward` that is called with no decorator."""
    function = getattr(module.forward, "__func__", None)
    if type(function) is not FunctionType or type(module).__call__ is not torch.nn.Module.__call__:
        return False
    code = function.__code__
    return not vars(function) and code.co_varnames[1 : code.co_argcount][: len(names)] == names


def signature_of(module: torch.nn.Module) -> inspect.Signature:
    schema = getattr(module.forward, "schema", None)
    if schema is None:
        return inspect.signature(module.forward)
    parameters = [  # TorchScript keeps no Python signature
        _Kind(
            argument.name,
            _Kind.POSITIONAL_OR_KEYWORD,
            default=argument.default_value if argument.has_default_value() else _Kind.empty,
        )
        for argument in schema.arguments[1:]
    ]
    return inspect.Signature(parameters)


class Arguments(tuple[tuple[Any, ...], dict[str, Any]]):
    """An example that is split into positional and keyword arguments already."""


def _arguments(
    signature: inspect.Signature, example: Any
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(example, Arguments):
        args, given = example[0], dict(example[1])
    elif not isinstance(example, Mapping):
        return tuple(example) if type(example) in (tuple, list) else (example,), {}
    else:
        args, given = (), dict(example)
        # By keyword where that is possible, since some frameworks take nothing else.
        parameters = list(signature.parameters.values())
        forced = (_Kind.POSITIONAL_ONLY, _Kind.VAR_POSITIONAL)
        ends = [i + 1 for i, p in enumerate(parameters) if p.kind in forced and p.name in given]
        for parameter in parameters[: max(ends, default=0)]:
            value = given.pop(parameter.name, parameter.default)
            if value is _Kind.empty:
                raise TypeError(f"missing a required argument: {parameter.name!r}")
            args += tuple(value) if parameter.kind is _Kind.VAR_POSITIONAL else (value,)
    ordered = {name: given.pop(name) for name in signature.parameters if name in given}
    return args, ordered | given
