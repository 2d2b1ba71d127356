"""An ONNX file on disk."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from remodeler.backends.reader import embedded
from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import declared_shapes
from remodeler.model.signature import SubnetSignature
from remodeler.onnxfile.file import open_model
from remodeler.onnxfile.walk import initializer_names
from remodeler.schema.signature_file import CONTRACT_KEY

if TYPE_CHECKING:
    from remodeler.onnxfile.protos import ValueInfoProto
    from remodeler.verification.subjects import Artifact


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
    from remodeler.backends.onnx.runtime import RUNTIME, load
    from remodeler.verification.subjects import Artifact

    return Artifact(lambda: load(path, due), runtime=RUNTIME)
