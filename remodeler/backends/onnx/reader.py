"""Opens an ONNX file on disk."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from remodeler.backends.reader import embedded
from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import declared_shapes, static_shape
from remodeler.model.errors import VerificationError
from remodeler.model.signature import SubnetSignature, shape_text
from remodeler.model.spelling import quoted
from remodeler.onnxgraph.file.file import open_model
from remodeler.onnxgraph.file.walk import initializer_names
from remodeler.onnxgraph.shapes.typeprotos import declared_dims, describe_type
from remodeler.schema.signature_file import CONTRACT_KEY

if TYPE_CHECKING:
    from remodeler.onnxgraph.file.protos import ValueInfoProto
    from remodeler.verification.subjects import Artifact, Runtime


def read_contract(path: Path) -> SubnetSignature | None:
    with open_model(path) as file:
        model = file.model
    texts = {entry.key: entry.value for entry in model.metadata_props}
    contract = embedded(texts.get(CONTRACT_KEY), path)
    if contract is None:
        return None
    # Other tools keep the metadata of a file whose boundary they change.
    stored = set(initializer_names(model.graph))
    infos = [*(info for info in model.graph.input if info.name not in stored), *model.graph.output]
    tensors = (*contract.inputs, *contract.outputs)
    if [info.name for info in infos] != [tensor.name for tensor in tensors]:
        return None
    sizes = Contract(contract)
    for info, tensor in zip(infos, tensors, strict=True):
        declared = info.type.tensor_type
        if not declared.elem_type:  # a sequence or a map
            continue
        found = [d.dim_value if d.HasField("dim_value") else None for d in declared.shape.dim]
        due = (
            [dim if isinstance(dim, int) else None for dim in shape]
            for shape in declared_shapes(sizes, tensor.shape)
        )
        if _dtype(info) != tensor.dtype or found not in due:
            return None
    return contract


def _dtype(info: ValueInfoProto) -> str:
    from onnx.helper import tensor_dtype_to_np_dtype

    return tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type).name


def open_artifact(path: Path, due: SubnetSignature) -> Artifact:
    from remodeler.backends.onnx.runtime import RUNTIME, invalidity, load
    from remodeler.verification.subjects import Artifact

    def checked() -> Runtime:
        runtime = load(path, due)
        _refuse_false_outputs(path, due)
        return runtime

    return Artifact(checked, format_fault=lambda: invalidity(path), runtime=RUNTIME, onnx_file=path)


def _refuse_false_outputs(path: Path, due: SubnetSignature) -> None:
    """onnxruntime runs the file all the same, but a caller may size its buffers by them."""
    with open_model(path) as file:
        infos = {info.name: info for info in file.model.graph.output}
    contract = Contract(due)
    for tensor in due.outputs:
        if (said := declared_dims(infos[tensor.name].type)) is None:
            continue
        shape = static_shape(contract, tensor.shape)
        if len(said) != len(shape) or any(
            isinstance(size, int) and dim not in (None, size)
            for size, dim in zip(said, shape, strict=True)
        ):
            raise VerificationError(
                f"it declares output {quoted(tensor.name)} as "
                f"{describe_type(infos[tensor.name].type)}, but its shape is {shape_text(shape)}"
            )
