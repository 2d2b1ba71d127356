"""Lets a user's function write an ONNX node, which passes through the IR as an opaque op."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from remodeler.backends.nnef.emitter import Emitter
from remodeler.backends.nnef.registry import EmitFunction, Inexpressible, emits, from_users
from remodeler.dims import Dim
from remodeler.ir import ops
from remodeler.ir.builder import constant, literal
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.registry import Rule
from remodeler.ir.lowering.source import SourceNode
from remodeler.ir.lowering.weights import dtype_of
from remodeler.ir.ops import Type
from remodeler.model.errors import cause_of
from remodeler.onnxgraph.file.protos import AttributeProto
from remodeler.onnxgraph.graph.ops import canonical_domain

_REQUIRED: Any = object()


@dataclass(frozen=True)
class UserOp(ops.Op):
    op_type: str
    function: EmitFunction
    given: tuple[bool, ...]  # for each of the node's inputs, whether it is there
    types: tuple[Type, ...]
    attributes: Mapping[str, Any] = field(compare=False)
    # It may be random, so no two are merged.
    identity: object = field(default_factory=object)

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        return list(self.types)


class UserNode:
    """What a user's function writes with. All of it is public."""

    def __init__(self, build: Emitter, attributes: Mapping[str, Any]) -> None:
        self._build, self._attributes = build, attributes

    def attribute(self, name: str, default: Any = _REQUIRED) -> Any:
        if name not in self._attributes and default is _REQUIRED:
            raise Inexpressible(f"the attribute `{name}` is missing")
        return self._attributes.get(name, default)

    def call(
        self,
        operation: str,
        *inputs: object,
        like: Tensor | tuple[str, Sequence[Dim | None]] | None = None,
        **attributes: object,
    ) -> Tensor:
        """One operation. Its result is `like` a tensor, or a dtype and a shape."""
        _need_identifiers(operation, *attributes)
        model = Type(like[0], tuple(like[1])) if isinstance(like, tuple) else like
        named = {key: _stored(value) for key, value in attributes.items()}
        return self._build.call(operation, *map(_stored, inputs), like=model, **named)

    def map(self, operation: str, *operands: Any, dtype: str | None = None) -> Tensor:
        """An elementwise operation, which broadcasts as NumPy does."""
        _need_identifiers(operation)
        kind = [x.dtype for x in operands if isinstance(x, Tensor)][-1]
        tensors = (x if isinstance(x, Tensor) else literal(x, kind) for x in operands)
        return self._build.map(operation, *tensors, dtype=dtype)

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return self._build.cast(x, dtype)


def _need_identifiers(*names: str) -> None:
    for name in names:
        if not (name.isidentifier() and name.isascii()):
            raise Inexpressible(f"{name!r} is no identifier")


def _stored(value: object) -> object:
    return constant(value) if isinstance(value, np.ndarray) else value


def lowering_rules() -> dict[tuple[str, str], Rule]:
    return {
        (canonical_domain(domain), op_type): partial(_lower, function)
        for (domain, op_type), function in from_users.items()
    }


def _lower(function: EmitFunction, node: SourceNode) -> Sequence[Tensor]:
    types = []
    for index, name in enumerate(filter(None, node.step.outputs)):
        shape, code = node.inferred(index), getattr(node.scope.inferred.get(name), "dtype", 0)
        if shape is None or not code:
            raise Unsupported("an output has no known type; `shape_rule` can give it one")
        types.append(Type(dtype_of(code), shape))
    attributes = {
        name: node.stored(name) if proto.type == AttributeProto.TENSOR else node.attribute(name)
        for name, proto in node.attributes.items()
    }
    given = tuple(map(bool, node.step.inputs))
    op = UserOp(node.op_type, function, given, tuple(types), attributes)
    return node.build.node(op, *node.tensors()).outputs


@emits
def user_op(build: Emitter, op: UserOp, *inputs: Tensor) -> Sequence[Tensor]:
    present = iter(inputs)
    arguments = [next(present) if is_given else None for is_given in op.given]
    try:
        made = op.function(UserNode(build, op.attributes), *arguments)
    except Exception as error:
        cause = error if isinstance(error, Inexpressible) else cause_of(error)
        raise Inexpressible(f"its function failed: {cause}") from error
    results: list[Any] = list(made) if isinstance(made, list | tuple) else [made]
    if not all(isinstance(result, Tensor) for result in results):
        raise Inexpressible("its function must return tensors")
    # A result is cut to the form of its expected size, which must not hide another size.
    for result, due in zip(results, op.types, strict=False):
        for found, size in zip(result.shape, due.shape, strict=False):
            if isinstance(found, int) and isinstance(size, int) and found != size:
                raise Inexpressible(f"its function gave the size {found}, where {size} is expected")
    return results
