"""Saves an `.mlpackage`, reads its boundary back, and runs it on macOS."""

from __future__ import annotations

import platform
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np

from remodeler.appliers.examples import Array
from remodeler.backends.coreml.boundary import identifier
from remodeler.backends.coreml.flexibility import Flexibility, flexibilities
from remodeler.backends.coreml.images import LAYOUTS, from_picture, to_picture
from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import Span, combinations, is_enumerated, span
from remodeler.dims import Dim, evaluate
from remodeler.model.errors import VerificationError
from remodeler.model.signature import SubnetSignature, shape_text
from remodeler.model.spelling import listing, quoted
from remodeler.schema.signature_file import CONTRACT_KEY, signatures_text
from remodeler.targets.coreml_images import is_image, program_shape
from remodeler.targets.coreml_platform import Platform
from remodeler.verification.subjects import Runtime

RUNTIME = f"Core ML on macOS {platform.mac_ver()[0]}"
_DATE_KEY = "com.github.apple.coremltools.conversion_date"


def save(model: Any, signature: SubnetSignature, path: Path) -> None:
    spec = model.get_spec()
    spec.description.metadata.userDefined.pop(_DATE_KEY, None)  # an artifact holds no time
    spec.description.metadata.userDefined.update(signature.artifact_metadata)
    spec.description.metadata.userDefined[CONTRACT_KEY] = signatures_text([signature])
    # coremltools moves every copy of an input's default shape to the front of its list, which
    # pairs the lists of several inputs wrongly.
    for feature, own in zip(
        spec.description.input, flexibilities(Contract(signature)), strict=True
    ):
        if own.listed and feature.type.HasField("imageType"):
            sizes = feature.type.imageType.enumeratedSizes.sizes
            del sizes[:]
            for _, _, height, width in own.listed:
                sizes.add(height=height, width=width)
        elif own.listed:
            listed = feature.type.multiArrayType.enumeratedShapes.shapes
            del listed[:]
            for shape in own.listed:
                listed.add(shape=shape)
    ct.models.MLModel(spec, weights_dir=model.weights_dir, skip_model_load=True).save(str(path))


def function_name(signature: SubnetSignature) -> str:
    """That of a variant, in a package of several."""
    return identifier(signature.name.rpartition(".")[2])


def hold_to_contract(path: Path, signature: SubnetSignature) -> None:
    spec = ct.utils.load_spec(str(path))
    if spec.description.functions:
        _keep_function(spec, function_name(signature))
    if fault := next(_faults(spec, Contract(signature)), None):
        raise VerificationError(f"in the saved package, {fault}")


def _keep_function(spec: Any, name: str) -> None:
    functions = {function.name: function for function in spec.description.functions}
    if name not in functions or name not in spec.mlProgram.functions:
        raise VerificationError(f"it has no function {quoted(name)}, but {listing(functions)}")
    spec.description.input.extend(functions[name].input)
    spec.description.output.extend(functions[name].output)
    for other in set(spec.mlProgram.functions) - {name}:
        del spec.mlProgram.functions[other]


def _faults(spec: Any, contract: Contract) -> Iterator[str]:
    inputs, outputs = spec.description.input, spec.description.output
    signature = contract.signature
    for features, due in ((inputs, signature.inputs), (outputs, signature.outputs)):
        names, wanted = [f.name for f in features], [tensor.name for tensor in due]
        if names != wanted:
            yield f"there are {listing(names)}, where {listing(wanted)} are expected"
        for feature, tensor in zip(features, due, strict=True):
            kind = (
                f"an image in {LAYOUTS[tensor.color or '']}" if is_image(tensor) else tensor.dtype
            )
            if (found := _kind(feature.type)) != kind:
                yield f"{quoted(tensor.name)} is {found}, but the contract has {kind}"
    for feature, own in zip(inputs, flexibilities(contract), strict=True):
        if (declared := declared_flexibility(feature)) != own:
            yield f"input {quoted(feature.name)} is {declared}, but the contract has {own}"
    computed = _computed_shapes(spec)
    for tensor in signature.outputs:
        shape, due_shape = computed.get(tensor.name), program_shape(tensor)
        if shape is not None and (
            len(shape) != len(due_shape)
            or any(
                size is not None and dim is not None and not _can_only_be(contract, dim, size)
                for size, dim in zip(shape, due_shape, strict=True)
            )
        ):
            yield (
                f"output {quoted(tensor.name)} is {shape_text(shape)}, "
                f"but the contract has {shape_text(due_shape)}"
            )


def _kind(declared: Any) -> str:
    array, image = declared.multiArrayType, declared.imageType
    if declared.HasField("imageType"):
        return f"an image in {image.ColorSpace.Name(image.colorSpace)}"
    return str(array.ArrayDataType.Name(array.dataType).lower())


def _can_only_be(contract: Contract, dim: Dim, size: int) -> bool:
    if is_enumerated(contract):
        return all(evaluate(dim, sizes) == size for sizes in combinations(contract))
    return span(contract, dim) == (size, size)


def declared_flexibility(feature: Any) -> Flexibility:
    if feature.type.HasField("imageType"):
        return _image_flexibility(feature.type.imageType)
    array = feature.type.multiArrayType
    return Flexibility(
        tuple(array.shape),
        tuple(map(_span, array.shapeRange.sizeRanges)),
        tuple(tuple(each.shape) for each in array.enumeratedShapes.shapes),
    )


def _image_flexibility(image: Any) -> Flexibility:
    planes, ranged = (1, 1 if image.colorSpace == image.GRAYSCALE else 3), image.imageSizeRange
    spans = (*(Span(n, n) for n in planes), _span(ranged.heightRange), _span(ranged.widthRange))
    return Flexibility(
        (*planes, image.height, image.width),
        spans if image.HasField("imageSizeRange") else (),
        tuple((*planes, each.height, each.width) for each in image.enumeratedSizes.sizes),
    )


def _span(sizes: Any) -> Span:
    return Span(sizes.lowerBound, None if sizes.upperBound < 0 else sizes.upperBound)


def _computed_shapes(spec: Any) -> dict[str, list[int | None]]:
    """The shape of each value of a program. A neural network states none."""
    return {
        value.name: [
            dim.constant.size if dim.HasField("constant") else None
            for dim in value.type.tensorType.dimensions
        ]
        for function in spec.mlProgram.functions.values()
        for block in function.block_specializations.values()
        for operation in block.operations
        for value in operation.outputs
    }


def why_it_cannot_run(where: Platform) -> str | None:
    release = platform.mac_ver()[0]
    if not release:
        return "it needs macOS"
    if int(release.partition(".")[0]) < where.macos:
        return f"the deployment target needs macOS {where.macos}, and this is {release}"
    return None


def apple_runtime(path: Path, signature: SubnetSignature) -> Runtime:
    # The GPU and the Neural Engine may round to float16, whatever the model's precision.
    name = function_name(signature) if ct.utils.load_spec(str(path)).description.functions else None
    model = ct.models.MLModel(str(path), compute_units=ct.ComputeUnit.CPU_ONLY, function_name=name)

    def run(arrays: Sequence[Array]) -> list[Array]:
        given = {
            t.name: to_picture(array, t.color or "") if is_image(t) else np.ascontiguousarray(array)
            for t, array in zip(signature.inputs, arrays, strict=True)
        }
        results = model.predict(given)
        return [
            from_picture(results[t.name], t.color or "")
            if is_image(t)
            else np.asarray(results[t.name])
            for t in signature.outputs
        ]

    return run
