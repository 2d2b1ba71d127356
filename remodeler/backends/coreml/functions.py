"""Joins several packages as the functions of one, which stores equal weights once.

coremltools' own `save_multifunction` holds every function's weights in memory at once.
"""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import coremltools as ct
from coremltools.libmilstoragepython import _BlobStorageWriter

from remodeler.backends.coreml import package
from remodeler.backends.coreml.mil.constants import WEIGHTS, blob_type, read_blob
from remodeler.backends.sharing import Family, Sharing
from remodeler.model.errors import RemodelerError
from remodeler.model.report import Exported
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import listing
from remodeler.schema.signature_file import CONTRACT_KEY, signatures_text
from remodeler.targets.coreml_platform import Platform

_FIRST_WITH_FUNCTIONS = 18


class OnePackage(Sharing):
    def __init__(self, family: Family, where: Platform) -> None:
        self._path = family.staging / f"{family.subnet}.mlpackage"
        self._joins = where.ios >= _FIRST_WITH_FUNCTIONS and family.is_whole
        if self._joins and len(family.names) > 1:
            family.check_room([self._path.name])

    def finish(self, results: list[Exported]) -> list[Exported]:
        if len(results) == 1:
            return results
        if not self._joins:
            note = (
                "each variant has its own copy of the weights; exported together with "
                "`--deployment-target iOS18`, they are the functions of one package"
            )
            return [
                *results[:-1],
                results[-1].model_copy(update={"notes": (*results[-1].notes, note)}),
            ]
        path = self._path
        names = [package.function_name(result.signature) for result in results]
        if twins := [
            r.signature.name for r, n in zip(results, names, strict=True) if names.count(n) > 1
        ]:
            raise RemodelerError(f"{listing(twins)} would be one function in Core ML: rename one")
        _join(results, path)
        for result in results:
            package.hold_to_contract(path, result.signature)
            shutil.rmtree(result.path)
        return [
            result.model_copy(update={"path": path, "function": name})
            for result, name in zip(results, names, strict=True)
        ]


def _join(results: Sequence[Exported], path: Path) -> None:
    joined = ct.proto.Model_pb2.Model()
    with TemporaryDirectory(dir=path.parent) as folder:
        writer, offsets = _BlobStorageWriter(str(Path(folder, "weight.bin"))), dict[object, int]()
        for result in results:
            spec, name = (
                ct.utils.load_spec(str(result.path)),
                package.function_name(result.signature),
            )
            function = spec.mlProgram.functions["main"]
            for value in _blobs(function.block_specializations.values()):
                _move(value, result.path / WEIGHTS, writer, offsets)
            if not joined.description.functions:
                joined.specificationVersion = spec.specificationVersion
                joined.mlProgram.CopyFrom(spec.mlProgram)
                joined.mlProgram.ClearField("functions")
                joined.description.defaultFunctionName = name
                joined.description.metadata.CopyFrom(spec.description.metadata)
            joined.mlProgram.functions[name].CopyFrom(function)
            own = spec.description
            joined.description.functions.add(name=name, input=own.input, output=own.output)
        del writer  # which closes its file
        _describe(joined.description.metadata.userDefined, [each.signature for each in results])
        ct.models.MLModel(joined, weights_dir=folder, skip_model_load=True).save(str(path))


def _blobs(blocks: Any) -> Iterator[Any]:
    for block in blocks:
        for operation in block.operations:
            bound = (each.value for own in operation.inputs.values() for each in own.arguments)
            values = (*operation.attributes.values(), *bound)
            yield from (value for value in values if value.HasField("blobFileValue"))
            yield from _blobs(operation.blocks)


def _move(value: Any, folder: Path, writer: Any, offsets: dict[object, int]) -> None:
    blob, kind, data = value.blobFileValue, blob_type(value), read_blob(value, folder)
    key = kind, hashlib.sha256(data).digest()
    if key not in offsets:
        offsets[key] = getattr(writer, f"write_{kind}_data")(data)
    blob.fileName, blob.offset = "@model_path/weights/weight.bin", offsets[key]


def _describe(metadata: Any, signatures: Sequence[SubnetSignature]) -> None:
    """A package has one metadata, so a key on which the functions differ is `function.key`."""
    for signature in signatures:
        for key, text in signature.metadata.items():
            if any(other.metadata.get(key) != text for other in signatures):
                metadata.pop(key, None)
                metadata[f"{package.function_name(signature)}.{key}"] = text
    metadata[CONTRACT_KEY] = signatures_text(signatures)
