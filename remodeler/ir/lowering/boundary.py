"""Derives a contract for an ONNX file that comes with none."""

from __future__ import annotations

from collections.abc import Sequence

from remodeler.dims import Dim, substitute, symbol, symbols_of
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.errors import Unsupported, UnsupportedOps
from remodeler.ir.lowering.weights import dtype_of
from remodeler.model.signature import Stage, SubnetSignature, TensorSignature
from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.shapes import values
from remodeler.onnxgraph.shapes.infer import declared_inputs


def declared_contract(model: ModelProto) -> SubnetSignature:
    """The declared inputs, with their symbols in upper case. It has no outputs yet."""
    inputs, symbols = declared_inputs(model)
    spelt: dict[str, Dim] = {}
    for name in symbols.age:
        upper = name.upper()
        while symbol(upper) in spelt.values():
            upper += "_"
        spelt[name] = symbol(upper)
    tensors = []
    refusals: dict[tuple[str, str], list[str]] = {}
    for name, value in inputs.items():
        try:
            if not isinstance(value, values.Tensor) or value.shape is None:
                raise Unsupported("it is no tensor of a declared rank")
            shape = tuple(substitute(dim, spelt) for dim in value.shape)
            tensors.append(TensorSignature(name=name, dtype=dtype_of(value.dtype), shape=shape))
        except Unsupported as error:
            refusals.setdefault(("input", str(error)), []).append(name)
    if refusals:
        raise UnsupportedOps(refusals)
    return SubnetSignature(name="model", stage=Stage.FINAL, inputs=tuple(tensors), outputs=())


def with_outputs(
    contract: SubnetSignature, names: Sequence[str], tensors: Sequence[Tensor]
) -> SubnetSignature:
    known = set(contract.input_symbols)
    outputs = tuple(
        TensorSignature(
            name=name,
            dtype=tensor.dtype,
            shape=tuple(dim if symbols_of(dim) <= known else None for dim in tensor.shape),
        )
        for name, tensor in zip(names, tensors, strict=True)
    )
    return contract.model_copy(update={"outputs": outputs})
