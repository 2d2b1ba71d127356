"""Cuts each form of call out of a run of a torch module."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode, redispatch_function

from remodeler.appliers.examples import Array
from remodeler.appliers.pytorch.tensors import dtype_name, to_array, to_tensor
from remodeler.backends.audit import kinds
from remodeler.backends.audit.case import Case, one_of_each_form, with_sweep
from remodeler.backends.audit.hard_values import has_hard_values
from remodeler.patches import patched, silenced
from remodeler.providers.pytorch.calls import restored
from remodeler.providers.pytorch.frames import model_frame, place_of
from remodeler.providers.pytorch.lineage import Lineage
from remodeler.providers.pytorch.noise import draws_noise
from remodeler.providers.pytorch.ops import (
    READS,
    flattened,
    is_fact,
    mapped,
    name_of_op,
    plain_cond,
    tensors_within,
)
from remodeler.providers.pytorch.python_draws import torch_draws
from remodeler.providers.pytorch.source import TorchSource

_CPU = torch.device("cpu")
_USUALLY_ON = frozenset(["largest", "sorted", "unbiased", "count_include_pad", "log_input"])
_MOST_TYPES = 4
_TINY = 1e-7  # an optimizer may take it for 0
_LAYERS = frozenset(["multi_head_attention_forward"])  # their own calls are audited
# These keywords say where an op works, or are numbers that every lowering takes alike.
_PLAIN_KEYWORDS = frozenset(
    """input dim dims axis keepdim keepdims inplace out device eps weight bias scale momentum size
    _stacklevel dropout_p""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class _Operand:
    slot: int
    is_complex: bool  # and passed as pairs, which every boundary can hold


@dataclass(frozen=True)
class Replay:
    """The call again, on other operands."""

    func: Any
    arguments: Any

    def results(self, operands: Sequence[Tensor]) -> list[Tensor]:
        def filled(part: Any) -> Any:
            if not isinstance(part, _Operand):
                return part
            tensor = operands[part.slot]
            return torch.complex(tensor[..., 0], tensor[..., 1]) if part.is_complex else tensor

        args, named = mapped(self.arguments, filled)
        if _writes(name_of_op(self.func)) or named.get("inplace"):
            args = (args[0].clone(), *args[1:])
        results = tensors_within(self.func(*args, **named)) or [args[0]]
        return [torch.view_as_real(each) if each.is_complex() else each for each in results]

    def __call__(self, operands: Sequence[Array]) -> list[Array]:
        with torch.no_grad(), silenced():
            return list(map(to_array, self.results([to_tensor(a, _CPU) for a in operands])))


def cases_in(source: TorchSource, runs: Iterator[Sequence[Array]]) -> list[Case]:
    """The first run gives the cases. Where an op turns on sizes, the others show which vary."""
    calls = _recorded(source, next(runs))
    sized = [call for call in calls if call.op in kinds.TURN_ON_SIZES]
    shapes = {call: [call.operands[0].shape] for call in sized}
    for arrays in runs if sized else ():
        again = [call for call in _recorded(source, arrays) if call.op in kinds.TURN_ON_SIZES]
        for call, other in zip(sized, again, strict=False):
            shapes[call].append(other.operands[0].shape)
    return one_of_each_form([_swept(call, shapes.get(call, ())) for call in calls])


def _swept(call: Case, shapes: Sequence[Sequence[int]]) -> Case:
    by_axis = enumerate(zip(*shapes, strict=False))
    varying = {axis: min(sizes) for axis, sizes in by_axis if len(set(sizes)) > 1}
    return with_sweep(call, varying, min((n for axis, n in varying.items() if axis > 1), default=1))


def _recorded(source: TorchSource, arrays: Sequence[Array]) -> list[Case]:
    tensors = source.tensors(arrays)
    recorder = Recorder(tensors)
    with (
        restored(source.module),
        patched(torch, "cond", plain_cond),
        torch_draws(0),
        silenced(),
        recorder,
    ):
        source.flat.named(tensors)
    return recorder.cases


class Recorder(TorchFunctionMode):
    """It keeps the first call of each form, and every call of an op that turns on sizes."""

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        super().__init__()
        self.cases: list[Case] = []
        self._forms: set[str] = set()
        self._lineage = Lineage(inputs)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, named = name_of_op(func), kwargs or {}
        if is_fact(name) or name in READS:
            return func(*args, **named)
        if name in _LAYERS:
            with self:
                return redispatch_function(func, types, args, named)  # type: ignore[no-untyped-call]
        given = tensors_within((args, named))
        case = None if draws_noise(name, args, named) else self._case(func, args, named, given)
        result = func(*args, **named)
        if case and (tensors_within(result) or name == "__setitem__"):
            self.cases.append(case)
            self._forms.add(case.form)
        self._lineage.enter(name, args, name, given, result)
        return result

    def _case(
        self, func: Any, args: Any, named: dict[str, Any], given: list[Tensor]
    ) -> Case | None:
        op = _name_of(func)
        if (
            op in kinds.ONLY_MOVE
            or op.startswith("higher_order::")
            or not all(map(_is_plain, given))
        ):
            return None
        if op in kinds.COUNT_FROM_THE_END and len(given) < 2:
            return None
        if op in kinds.RECURRENT and not all(each.is_floating_point() for each in given):
            return None  # a packed sequence exists only between its packing and its unpacking
        varies = any(self._is_operand(op, each) for each in given)
        named = {key: value for key, value in named.items() if key != "out"}
        form = _form_of(op, args, named)
        if not varies or (form in self._forms and op not in kinds.TURN_ON_SIZES):
            return None
        operands: list[Array] = []

        def kept(part: Any) -> Any:
            if not isinstance(part, Tensor):
                return part
            if not self._is_operand(op, part):
                return part.detach().cpu()
            is_complex = part.is_complex()
            operands.append(
                to_array(torch.view_as_real(part.resolve_conj()) if is_complex else part)
            )
            return _Operand(len(operands) - 1, is_complex)

        numbers = [n for n in flattened((args, {**named, "size": None})) if type(n) in (int, float)]
        replay = Replay(func, mapped((args, named), kept))
        return Case(op, form, place_of(model_frame()), operands, numbers, replay)

    def _is_operand(self, op: str, tensor: Tensor) -> bool:
        varies = self._lineage.origin_of(tensor) != 0 and tensor.numel() > 0
        return varies and has_hard_values(op, np.dtype(dtype_name(tensor.dtype)))


def _is_plain(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized)


def _writes(name: str) -> bool:
    op = name.partition(".")[0]
    return bool(re.fullmatch(r".*[^_]_|__setitem__|__i(?!nvert).*__", op))


def _name_of(func: Any) -> str:
    namespace = getattr(func, "namespace", "aten")
    name = name_of_op(func).strip("_")
    return name if namespace == "aten" else f"{namespace}::{name}"


def _form_of(op: str, args: Any, named: dict[str, Any]) -> str:
    types = [dtype_name(each.dtype) for each in tensors_within((args, named))][:_MOST_TYPES]
    parts = set()
    if op in kinds.DIVIDE and not any(each.ndim for each in tensors_within((args, named))):
        parts.add("no axes")  # TorchScript's tracer cannot tell it from a size
    for key, value in [*enumerate(args), *named.items()]:
        for part in flattened(value):
            if key in _PLAIN_KEYWORDS or isinstance(part, Tensor) or part is None or part is False:
                continue
            if isinstance(part, bool | str | torch.dtype):
                parts.add(f"{key}={part}")
            elif op in kinds.TURN_ON_NUMBERS:
                parts.add(f"{key}={part!r}")
            elif isinstance(key, str):
                parts.add(key)
            elif isinstance(part, float) or op in kinds.DO_ARITHMETIC:
                is_tiny = isinstance(part, float) and 0 < abs(part) < _TINY
                parts.add("tiny float" if is_tiny else type(part).__name__)
    parts |= {
        f"{key}=False" for key, value in named.items() if value is False and key in _USUALLY_ON
    }
    return f"{op}({', '.join([*types, *sorted(parts)])})"
