"""Stores inputs and the model's outputs, so that an artifact can be checked without the model.

The file is an `.npz` with no pickles: `N/input/I` and `N/output/I` for sample N and tensor I of the
contract, and `dtypes`, the model's own types, which set the tolerance.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import ml_dtypes  # noqa: F401  # gives NumPy the name `bfloat16`
import numpy as np

from remodeler.appliers.examples import Array
from remodeler.contracts.contract import Contract, sizes_text
from remodeler.dims import Sizes
from remodeler.ir.runtime.numpy_files import save_arrays
from remodeler.model.errors import ContractError, RemodelerError, VerificationError, cause_of
from remodeler.model.plan import SubnetPlan
from remodeler.model.report import Doubt
from remodeler.model.signature import SubnetSignature, TensorSignature, shape_text
from remodeler.model.spelling import listing, quoted
from remodeler.verification.comparison import Difference, compare, layout_fault, tolerance_for
from remodeler.verification.subjects import Artifact, Runtime

Sample = tuple[Sizes, Sequence[Array], Sequence[Array]]

_MOST_BYTES = 64 * 2**20  # of one artifact's samples, but for the first

_log = logging.getLogger(__name__)


class Replay(NamedTuple):
    sizes: tuple[Sizes, ...]
    largest_error: float
    doubts: tuple[Doubt, ...]


def store_samples(
    path: Path,
    samples: Iterable[Sample],
    plan: SubnetPlan,
    artifact: Artifact | None,
    tolerance: float | None,
) -> None:
    """With a verified artifact, an output that noise or a tie makes differ is left out."""
    contract, runtime = (
        (artifact and artifact.signature) or plan.final,
        artifact and artifact.load(),
    )
    dtypes = sorted({tensor.dtype for tensor in plan.raw.inputs})
    narrowest = [*dtypes, artifact.precision] if artifact and artifact.precision else dtypes
    arrays: dict[str, Array] = {"dtypes": np.array(dtypes, dtype=str)}
    stored, room, too_large = 0, _MOST_BYTES, []
    for sizes, inputs, expected in samples:
        if not all(map(_can_be_stored, inputs)):
            _log.warning("%s has no samples, since an input is no tensor", quoted(contract.name))
            return
        needed = sum(array.nbytes for array in (*inputs, *expected))
        if stored and needed > room:
            too_large.append(sizes_text(sizes))
            continue
        for i, (array, tensor) in enumerate(zip(inputs, contract.inputs, strict=True)):
            arrays[f"{stored}/input/{i}"] = _plain(array, tensor)
        outputs = zip(
            runtime(inputs) if runtime else expected, expected, contract.outputs, strict=True
        )
        for i, (got, array, tensor) in enumerate(outputs):
            if _can_be_stored(array) and not _difference(got, array, tolerance, narrowest).fault:
                arrays[f"{stored}/output/{i}"] = _plain(array, tensor)
        stored, room = stored + 1, room - needed
    arrays["too_large"] = np.array(list(dict.fromkeys(too_large)), dtype=str)
    save_arrays(path, arrays)


def own_results(samples: Iterable[Sample], artifact: Artifact) -> Iterator[Sample]:
    """A lossy artifact is not the model, so a replay holds it to what it gave when measured."""
    runtime = artifact.load()
    return ((sizes, inputs, runtime(inputs)) for sizes, inputs, _ in samples)


def _can_be_stored(array: Array) -> bool:
    return array.dtype != object or all(isinstance(item, str) for item in array.flat)


def _plain(array: Array, tensor: TensorSignature) -> Array:
    """In a type that the format can name, and of the rank that the artifact has."""
    if array.dtype.kind in "OV":  # strings, and floats such as bfloat16
        array = array.astype(str if array.dtype == object else "float32")
    return array.reshape(1) if tensor.shape and not array.shape else array


def _difference(
    got: Array, expected: Array, tolerance: float | None, dtypes: Sequence[str]
) -> Difference:
    if got.shape != expected.shape:
        shapes = shape_text(got.shape), shape_text(expected.shape)
        return Difference(0, f"has shape {shapes[0]}, and the source's {shapes[1]}")
    narrowest = [got.dtype.name, expected.dtype.name, *dtypes]
    return compare(got, expected, tolerance or tolerance_for(narrowest))


def replay_samples(
    path: Path,
    contract: SubnetSignature,
    runtime: Runtime,
    tolerance: float | None,
    precision: str | None,
) -> Replay:
    """Raises `VerificationError` where the runtime does not give what the model gave."""
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        dtypes = [*arrays["dtypes"].tolist(), *filter(None, [precision])]
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise RemodelerError(f"{path} holds no samples: {cause_of(error)}") from None
    numbers = {name.partition("/")[0] for name in arrays}
    seen, largest, compared = [], 0.0, set()
    for n in takewhile(lambda n: str(n) in numbers, count()):
        try:
            inputs = [
                arrays[f"{n}/input/{i}"].astype(t.dtype) for i, t in enumerate(contract.inputs)
            ]
            seen.append(sizes := Contract(contract).solve([each.shape for each in inputs]))
        except (KeyError, ContractError) as error:
            raise VerificationError(f"its samples do not fit the contract: {error}") from None
        for i, (got, tensor) in enumerate(_outputs(runtime, inputs, contract, sizes)):
            fault = layout_fault(tensor, got, sizes)
            if not fault and (expected := arrays.get(f"{n}/output/{i}")) is not None:
                error_here, fault, _ = _difference(got, expected, tolerance, dtypes)
                largest = max(largest, error_here)
                compared.add(tensor.name)
            if fault:
                where = f"at {sizes_text(sizes)}, output {quoted(tensor.name)}"
                raise VerificationError(f"{where} {fault}")
    gaps = [f"no sample holds {quoted(t.name)}" for t in contract.outputs if t.name not in compared]
    if too_large := list(arrays.get("too_large", ())):
        gaps.append(f"the samples at {listing(too_large)} were too large to store")
    return Replay(tuple(seen), largest, tuple(Doubt(code="no-sample", message=gap) for gap in gaps))


def _outputs(
    runtime: Runtime, inputs: Sequence[Array], contract: SubnetSignature, sizes: Sizes
) -> Iterable[tuple[Array, TensorSignature]]:
    try:
        return list(zip(runtime(inputs), contract.outputs, strict=True))
    except Exception as error:  # each runtime has its own kinds
        raise VerificationError(f"at {sizes_text(sizes)} it fails: {cause_of(error)}") from error
