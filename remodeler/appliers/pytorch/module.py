"""Wraps a module so that its inputs and outputs are a plan's FINAL signature."""

from __future__ import annotations

import inspect
import keyword
import re
from collections.abc import Sequence
from functools import cache, partial
from types import FunctionType
from typing import Any

import torch

from remodeler.appliers.arrays import example_at_boundary, final_sizes
from remodeler.appliers.examples import Examples
from remodeler.appliers.pytorch.call import Call
from remodeler.appliers.pytorch.fills import Filler
from remodeler.appliers.pytorch.nesting import flat_outputs
from remodeler.appliers.pytorch.steps import Others, ops_for
from remodeler.appliers.pytorch.tensors import to_tensor
from remodeler.appliers.remodeled import Remodeled
from remodeler.contracts.allowed_sizes import default_sizes
from remodeler.contracts.contract import Contract
from remodeler.contracts.readings import AXIS_SIZE
from remodeler.dims import Expr, Sizes, evaluate
from remodeler.model.errors import ContractError
from remodeler.model.plan import SubnetPlan
from remodeler.model.signature import shape_text
from remodeler.model.spelling import counted, listing, quoted
from remodeler.torch_internals import children_of, is_jit_tracing

_REMEMBERED_SHAPES = 4096

_is_compiling = torch.compiler.is_compiling
_shape_of = torch.Tensor.size


class RemodeledModule(Remodeled, torch.nn.Module):
    """Takes the boundary's inputs, by position or name, and returns a tuple of its outputs.

    The user's module is its child `model`, shared and not copied.
    """

    def __init__(
        self, model: torch.nn.Module, call: Call, examples: Examples, plan: SubnetPlan
    ) -> None:
        super().__init__()
        self.model = model
        self.training = model.training
        self._invoke, self._examples, self._plan = call.invoke, examples, plan
        self._contract = Contract(plan.final)
        self._checked: dict[tuple[torch.Size, ...], Sizes] = {}
        self._devices = [call.devices[i] for i, _ in plan.passed]
        # For each of the model's inputs: its slot or its filler, and its ops when run and traced.
        self._inputs = [
            (
                own.slot or 0,
                self._filler(i, device),
                ops_for(own.steps, partial(self._store, device)),
            )
            for i, (own, device) in enumerate(zip(plan.inputs, call.devices, strict=True))
        ]
        self._outputs = [
            (i, ops_for(own.steps, partial(self._store, None)), len(outer.shape))
            for (i, own), outer in zip(plan.kept, plan.final.outputs, strict=True)
        ]

    def _store(self, device: torch.device | None, values: torch.Tensor) -> str:
        name = f"scaling_{len(self._buffers)}"
        self.register_buffer(name, values.to(device), persistent=False)
        return name

    def _filler(self, index: int, device: torch.device) -> Filler | None:
        own = self._plan.inputs[index]
        if own.fill is None:
            return None
        like = self._devices.index(device) if device in self._devices else None
        filler = Filler(own.fill, own.inner, device, like, f"constant_{index}")
        if filler.buffer:
            self.register_buffer(filler.buffer, filler.stored(), persistent=False)
        return filler

    @property
    def dynamic_axes(self) -> dict[str, dict[int, str]]:
        """The symbol on each dynamic axis, for the inputs that have one."""
        axes = {
            tensor.name: {
                i: str(dim) for i, dim in enumerate(tensor.shape) if isinstance(dim, Expr)
            }
            for tensor in self.signature.inputs
        }
        return {name: named for name, named in axes.items() if named}

    @property
    def extensions(self) -> list[str]:
        return list(self.signature.extensions)

    def input_example(self) -> tuple[torch.Tensor, ...]:
        """Inputs at the default sizes, but from 2 up, since tracers freeze a size of 0 or 1."""
        sizes = default_sizes(
            self._contract, final_sizes(self._plan, self._examples.sizes), floor=2
        )
        arrays = example_at_boundary(self._plan, self._examples, sizes)
        return tuple(map(to_tensor, arrays, self._devices))

    def forward(self, *inputs: torch.Tensor, **named: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if named:
            inputs = self._in_order(inputs, named)
        # This runs on every call, so it avoids Python calls and comprehensions where it can.
        is_traced = _is_compiling() or is_jit_tracing()
        try:
            sizes = None if is_traced else self._checked.get(tuple(map(_shape_of, inputs)))
        except TypeError:  # symbolic sizes have no hash, or an input is no tensor
            is_traced, sizes = True, None
        if sizes is None:
            sizes = self._read_sizes(inputs, is_traced)
        tensors = []
        for slot, filler, ops in self._inputs:
            tensor = inputs[slot] if filler is None else filler(self, inputs, sizes, is_traced)
            for function, argument, is_late in ops[is_traced]:
                tensor = function(tensor, argument.get(self, sizes, None) if is_late else argument)
            tensors.append(tensor)
        results = flat_outputs(self._invoke(children_of(self)["model"], tensors))
        outputs = []
        others: Others = (tensors, results, [])
        for index, ops, rank in self._outputs:
            tensor = results[index]
            for function, argument, is_late in ops[is_traced]:
                tensor = function(
                    tensor, argument.get(self, sizes, others) if is_late else argument
                )
            if ops[0] and tensor.ndim != rank:
                raise self._not_one(index, results[index])
            outputs.append(tensor)
        return tuple(outputs)

    def _read_sizes(self, inputs: Sequence[torch.Tensor], is_traced: bool) -> Sizes:
        expected = self.signature.inputs
        if len(inputs) != len(expected):
            raise ContractError(
                f"{quoted(self.signature.name)} takes {counted(len(expected), 'input')} "
                f"({listing(self.input_names)}), but got {len(inputs)}"
            )
        for tensor, given in zip(expected, inputs, strict=True):
            if not isinstance(given, torch.Tensor):
                kind = type(given).__name__
                raise ContractError(f"input {quoted(tensor.name)} must be a tensor, not a {kind}")
            self._contract.check_rank(tensor, given.ndim)
        sizes: Sizes = {}
        if is_traced:  # a check on a size would freeze it into the trace
            for each in self._plan.readings:
                axis = {AXIS_SIZE: inputs[each.slot].shape[each.axis]}
                sizes[each.symbol] = evaluate(each.formula, sizes | axis)
            return sizes
        shapes = tuple(given.shape for given in inputs)
        sizes = self._contract.solve(shapes)
        if len(self._checked) >= _REMEMBERED_SHAPES:
            self._checked.clear()
        self._checked[shapes] = sizes
        return sizes

    def _in_order(
        self, inputs: tuple[torch.Tensor, ...], named: dict[str, torch.Tensor]
    ) -> tuple[torch.Tensor, ...]:
        spellings = list(
            zip(self.input_names, _parameter_names(tuple(self.input_names)), strict=True)
        )
        rest = [name if name in named else spelt for name, spelt in spellings[len(inputs) :]]
        if set(rest) != set(named):
            raise ContractError(
                f"{quoted(self.signature.name)} takes {listing(self.input_names)}, but got "
                f"{len(inputs)} by position and {listing(named)} by name"
            )
        return (*inputs, *(named[name] for name in rest))

    def _not_one(self, index: int, result: torch.Tensor) -> ContractError:
        own = self._plan.outputs[index]
        return ContractError(
            f"output {quoted(own.inner.name)} of {quoted(self.signature.name)} has shape "
            f"{shape_text(result.shape)}, but the plan expects {shape_text(own.inner.shape)} "
            "with size 1 at each axis that it drops"
        )

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _blank, (tuple(self.input_names),), self.__getstate__()  # type: ignore[no-untyped-call]


def wrap(
    model: torch.nn.Module, call: Call, examples: Examples, plan: SubnetPlan
) -> RemodeledModule:
    return _class_for(tuple(t.name for t in plan.final.inputs))(model, call, examples, plan)


def _blank(names: tuple[str, ...]) -> RemodeledModule:
    return object.__new__(_class_for(names))


@cache
def _class_for(names: tuple[str, ...]) -> type[RemodeledModule]:
    """Exporters match dynamic shapes to `forward`'s parameters, so each boundary has its own."""
    shared = RemodeledModule.forward
    forward = FunctionType(shared.__code__, shared.__globals__)
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(name, kind) for name in ("self", *_parameter_names(names))]
    forward.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return type("RemodeledModule", (RemodeledModule,), {"forward": forward, "__module__": __name__})


def _parameter_names(names: tuple[str, ...]) -> list[str]:
    spelt: dict[str, None] = {}
    for name in names:
        word = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
        while (
            word in spelt
            or word == "self"
            or keyword.iskeyword(word)
            or (word != name and word in names)
        ):
            word += "_"
        spelt[word] = None
    return list(spelt)
