"""Finds the outputs of an ONNX graph's signature: as inferred, or else as the file declares."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from remodeler.dims import Dim, Sizes, evaluate, symbols_of
from remodeler.model.dtypes import is_container
from remodeler.model.errors import RemodelerError
from remodeler.model.signature import SubnetSignature, TensorSignature, shape_text
from remodeler.model.spelling import quoted
from remodeler.onnxgraph.file.protos import GraphProto, ValueInfoProto
from remodeler.onnxgraph.shapes.infer import Inference
from remodeler.onnxgraph.shapes.node import ON_DATA
from remodeler.onnxgraph.shapes.typeprotos import declared_dims, describe_type
from remodeler.onnxgraph.shapes.values import Tensor
from remodeler.providers.onnx.boundary import dtype_of

# The sizes of each run that could be made, with each output's shape.
Runs = Sequence[tuple[Sizes, Mapping[str, tuple[int, ...]]]]


class Samples(Protocol):
    @property
    def sample_sizes(self) -> Sequence[Sizes]: ...
    @property
    def runs(self) -> Runs: ...


_log = logging.getLogger(__name__)


def output_signatures(
    graph: GraphProto, inputs: SubnetSignature, inference: Inference, samples: Samples
) -> Iterator[TensorSignature]:
    """The model is run only where inference leaves a rank open, or a dim that the file declares."""
    declared = {info.name: declared_dims(info.type) or [] for info in graph.input}
    meanings = {
        spelling: dim
        for tensor in inputs.inputs
        for spelling, dim in zip(declared[tensor.name], tensor.shape, strict=False)
        if isinstance(spelling, str) and dim is not None
    }
    for info in {info.name: info for info in graph.output}.values():  # one may be listed twice
        dtype = dtype_of(info, "output")
        if is_container(dtype):
            yield TensorSignature(name=info.name, dtype=dtype, shape=())
        else:
            shape, claimed = _shape(info, inference, meanings, samples)
            yield TensorSignature(name=info.name, dtype=dtype, shape=shape, claimed=claimed)


def _shape(
    info: ValueInfoProto,
    inference: Inference,
    meanings: Mapping[str, Dim],
    samples: Samples,
) -> tuple[tuple[Dim | None, ...], tuple[int, ...]]:
    value, spelt = inference.graph.values.get(info.name), declared_dims(info.type)
    said = None if spelt is None else [meanings.get(d) if isinstance(d, str) else d for d in spelt]
    inferred: Sequence[Dim | None]
    if isinstance(value, Tensor) and value.shape is not None:
        inferred = value.shape
    else:
        inferred = [None] * _rank(info, said, samples.runs)
    shape = [None if dim is None or inference.symbols.is_fresh(dim) else dim for dim in inferred]
    claims, is_wrong = {}, said is not None and len(said) != len(shape)
    for axis, claim in enumerate(() if is_wrong else said or ()):
        known = shape[axis]
        if claim is None:
            continue
        if known is not None:
            is_wrong |= claim != known and any(
                evaluate(claim, sizes) != evaluate(known, sizes) for sizes in samples.sample_sizes
            )
        elif _depends_on_data(inferred[axis], inference):
            continue  # an exporter writes what its example happened to give
        elif all(_agrees(claim, sizes, shapes[info.name], axis) for sizes, shapes in samples.runs):
            claims[axis] = claim
        else:
            is_wrong = True
    if is_wrong:
        message = "output %s is declared as %s, but its shape is %s"
        _log.warning(message, quoted(info.name), describe_type(info.type), shape_text(shape))
    return tuple(claims.get(axis, dim) for axis, dim in enumerate(shape)), tuple(claims)


def _agrees(claim: Dim, sizes: Sizes, shape: tuple[int, ...], axis: int) -> bool:
    return axis < len(shape) and evaluate(claim, sizes) == shape[axis]


def _depends_on_data(dim: Dim | None, inference: Inference) -> bool:
    origins = (inference.symbols.origins.get(name) for name in symbols_of(dim))
    return any(origin and origin.reason.startswith(ON_DATA) for origin in origins)


def _rank(info: ValueInfoProto, said: Sequence[object] | None, runs: Runs) -> int:
    if runs:
        return len(runs[0][1][info.name])
    if said is None:
        raise RemodelerError(
            f"the rank of output {quoted(info.name)} is unknown: it is neither declared nor "
            "inferred, and onnxruntime cannot run the model"
        )
    _log.warning("the rank of output %s is as the file claims it, unconfirmed", quoted(info.name))
    return len(said)
