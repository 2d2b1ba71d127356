"""Opens a saved program on disk. Its contract is read without torch."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile, ZipFile

from remodeler.backends.reader import embedded
from remodeler.model.errors import RemodelerError, VerificationError
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import counted
from remodeler.schema.signature_file import CONTRACT_KEY

if TYPE_CHECKING:
    from remodeler.appliers.examples import Array
    from remodeler.providers.inner_values import Record
    from remodeler.verification.subjects import Artifact, Runtime


def read_contract(path: Path) -> SubnetSignature | None:
    try:
        with ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith(f"/{CONTRACT_KEY}")]
            text = archive.read(names[0]).decode(errors="replace") if names else None
    except OSError as error:
        raise RemodelerError(f"cannot read {path}: {error.strerror}") from None
    except BadZipFile:
        raise RemodelerError(f"{path} is no program saved by `torch.export.save`") from None
    return embedded(text, path)


def open_artifact(path: Path, due: SubnetSignature, *, trust: bool = False) -> Artifact:
    import torch

    from remodeler.verification.subjects import Artifact

    def record(arrays: Sequence[Array]) -> Record:
        from remodeler.backends.pt2.inner_values import record_of_program
        from remodeler.providers.pytorch.programs import load_program

        return record_of_program(load_program(path, trust=trust), arrays)

    runtime = f"torch {torch.__version__}"
    return Artifact(lambda: _load(path, due, trust), runtime=runtime, record=record)


def open_trusted(path: Path, due: SubnetSignature) -> Artifact:
    return open_artifact(path, due, trust=True)


def _load(path: Path, due: SubnetSignature, trust: bool) -> Runtime:
    from remodeler.appliers.pytorch.tensors import to_array, to_tensor
    from remodeler.patches import silenced
    from remodeler.providers.pytorch.calls import restored
    from remodeler.providers.pytorch.programs import load_program
    from remodeler.torch_internals import pytree

    program = load_program(path, trust=trust)
    with silenced():
        module = program.module()
    if program.example_inputs is None:
        raise RemodelerError(f"{path} was saved without its example inputs")
    taken = sum(hasattr(leaf, "device") for leaf in pytree.tree_leaves(program.example_inputs))
    if taken != len(due.inputs):
        raise VerificationError(f"it takes {counted(taken, 'tensor')}, and not {len(due.inputs)}")

    def run(arrays: Sequence[Array]) -> list[Array]:
        given = iter(arrays)
        args, kwargs = pytree.tree_map(
            lambda leaf: to_tensor(next(given), leaf.device) if hasattr(leaf, "device") else leaf,
            program.example_inputs,
        )
        with restored(module):
            results = pytree.tree_leaves(module(*args, **kwargs))
        return [to_array(leaf) for leaf in results if hasattr(leaf, "device")]

    return run
