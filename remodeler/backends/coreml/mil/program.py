"""Runs one function of a saved ML program op by op, where Apple's runtime is missing."""

from __future__ import annotations

import inspect
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping
from pathlib import Path
from typing import Any, NamedTuple

import coremltools as ct
import numpy as np

from remodeler.appliers.examples import Array
from remodeler.backends.coreml.mil import elementwise, layers, recurrent, resizing, tensors
from remodeler.backends.coreml.mil.constants import WEIGHTS, dtype_of, is_readable, read_value
from remodeler.model.errors import RemodelerError, cause_of
from remodeler.model.spelling import quoted
from remodeler.providers.inner_values import GraphStep, Record, record_of_graph

OPS = {**elementwise.OPS, **tensors.OPS, **layers.OPS, **recurrent.OPS, **resizing.OPS}
_CHOICES = {**recurrent.CHOICES, **resizing.CHOICES}
_CONTROL = ("cond", "while_loop")
_LISTED = ("values", "loop_vars")  # the parameters that take any number of tensors


class _Op(NamedTuple):
    kind: str
    inputs: dict[str, list[str]]
    outputs: dict[str, str | None]  # with their dtypes
    blocks: list[_Block]

    def reads(self) -> Iterator[str]:
        for names in self.inputs.values():
            yield from names
        for block in self.blocks:
            yield from block.outputs
            yield from (name for op in block.ops for name in op.reads())


class _Block(NamedTuple):
    inputs: list[str]
    ops: list[_Op]
    outputs: list[str]


class Program:
    """`lacking` holds, for each output that cannot be computed, the ops that are in the way."""

    def __init__(self, function: Any, weights: Path) -> None:
        self._weights, self._constants = weights, dict[str, Any]()
        self._dtypes = {each.name: dtype_of(each.type) for each in function.inputs}
        self._block = self._read(function.block_specializations[function.opset])
        self._spoilt: dict[str, set[str]] = {}
        for op in self._block.ops:
            earlier = (self._spoilt.get(name, ()) for name in op.reads())
            if kinds := set(self._unknown(op)).union(*earlier):
                self._spoilt |= dict.fromkeys(op.outputs, kinds)
        self.lacking = {n: self._spoilt[n] for n in self._block.outputs if n in self._spoilt}

    @classmethod
    def saved(cls, path: Path, function: str = "main") -> Program:
        return cls(ct.utils.load_spec(str(path)).mlProgram.functions[function], path / WEIGHTS)

    def predict(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs that are not `lacking`."""
        values = {name: np.asarray(inputs[name], dtype) for name, dtype in self._dtypes.items()}
        ops = [op for op in self._block.ops if self._spoilt.keys().isdisjoint(op.outputs)]
        last_reads = {name: op for op in ops for name in op.reads()}
        scope = ChainMap(values, self._constants)
        with np.errstate(all="ignore"):
            for op in ops:
                self._apply(op, scope)
                for name in op.reads():
                    if last_reads[name] is op and name not in self._block.outputs:
                        values.pop(name, None)
        return {name: scope[name] for name in self._block.outputs if name not in self.lacking}

    def record(self, inputs: Mapping[str, Array]) -> Record:
        """The result of each op that the inputs reach."""
        values = {name: np.asarray(inputs[name], dtype) for name, dtype in self._dtypes.items()}
        scope, steps, varying = ChainMap(values, self._constants), [], set(values)
        with np.errstate(all="ignore"):
            for op in self._block.ops:
                if self._spoilt.keys().isdisjoint(op.outputs):
                    self._apply(op, scope)
                    if reads := [name for name in op.reads() if name in varying]:
                        steps.append(GraphStep("", op.kind, reads, list(op.outputs)))
                        varying.update(op.outputs)
        return record_of_graph(steps, self._dtypes, values)

    def _read(self, block: Any) -> _Block:
        ops = []
        for op in block.operations:
            outputs = {each.name: dtype_of(each.type) for each in op.outputs}
            stored = {key: value for key, value in op.attributes.items() if key != "name"}
            if op.type == "const" and is_readable(stored["val"]):
                self._constants[op.outputs[0].name] = read_value(stored["val"], self._weights)
                continue
            inputs = {key: [self._named(value)] for key, value in stored.items()}
            for key, own in op.inputs.items():
                inputs[key] = [each.name or self._named(each.value) for each in own.arguments]
            ops.append(_Op(op.type, inputs, outputs, list(map(self._read, op.blocks))))
        return _Block([each.name for each in block.inputs], ops, list(block.outputs))

    def _named(self, value: Any) -> str:
        """A name for a value that stands in an op itself; an empty one if it cannot be read."""
        if not is_readable(value):
            return ""
        self._constants[name := f"#{len(self._constants)}"] = read_value(value, self._weights)
        return name

    def _unknown(self, op: _Op) -> Iterator[str]:
        """An op is known only with the types, the parameters and the choices that it has here."""
        yield from (kind for b in op.blocks for inner in b.ops for kind in self._unknown(inner))
        if op.kind not in (*OPS, *_CONTROL) or any("" in names for names in op.inputs.values()):
            yield op.kind
        elif op.kind in OPS:
            taken = inspect.signature(OPS[op.kind]).parameters
            yield from (f"{op.kind} with {key}" for key in op.inputs if key not in taken)
            for key, (name, *_) in op.inputs.items():
                choices = _CHOICES.get(op.kind, {}).get(key)
                if choices and (choice := self._constants.get(name)) not in choices:
                    yield f"{op.kind} with {key}={choice}"

    def _run(self, block: _Block, arguments: list[Any], outer: Any) -> list[Any]:
        scope = outer.new_child(dict(zip(block.inputs, arguments, strict=True)))
        for op in block.ops:
            self._apply(op, scope)
        return [scope[name] for name in block.outputs]

    def _apply(self, op: _Op, scope: MutableMapping[str, Any]) -> None:
        given = {
            key: [_widened(scope[name]) for name in names]
            if key in _LISTED
            else _widened(scope[names[0]])
            for key, names in op.inputs.items()
        }
        if op.kind == "cond":
            results = self._run(op.blocks[0 if given["pred"] else 1], [], scope)
        elif op.kind == "while_loop":
            results = given["loop_vars"]
            while self._run(op.blocks[0], results, scope)[0]:
                results = self._run(op.blocks[1], results, scope)
        else:
            try:
                result = OPS[op.kind](**given)
            except (ValueError, IndexError, RuntimeError) as error:
                place = f"{quoted(op.kind)} op {quoted(next(iter(op.outputs)))}"
                raise RemodelerError(f"the program's {place}: {cause_of(error)}") from error
            results = result if isinstance(result, list) else [result]
        for (name, dtype), result in zip(op.outputs.items(), results, strict=False):
            scope[name] = np.asarray(result).astype(dtype, copy=False) if dtype else result


def _widened(value: Any) -> Any:
    """An op computes in float32, and only its result is rounded to float16."""
    return value.astype(np.float32) if getattr(value, "dtype", None) == np.float16 else value
