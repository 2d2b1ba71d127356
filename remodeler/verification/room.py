"""Makes room for an artifact's runtime, which holds a second copy of the weights."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from remodeler.appliers.examples import Array
from remodeler.providers.spill import (
    CAN_SPILL,
    LEAST_SPILLED,
    Spill,
    release_freed_memory,
    trim_heap,
)
from remodeler.verification.sampler import Sample, Sampler
from remodeler.verification.subjects import Artifact, Runtime

LARGE = 2**28  # bytes of weights and samples; less is not worth the time


@dataclass(frozen=True)
class Room:
    is_tight: bool

    def tidy(self) -> None:
        """Frees what an exporter or a runtime has left behind."""
        if self.is_tight:
            release_freed_memory()

    def tidied(self, artifact: Artifact) -> Artifact:
        """Its runtime also frees what the last call and its comparison have left."""

        def load() -> Runtime:
            self.tidy()
            runtime = artifact.load()

            def run(arrays: Sequence[Array]) -> Sequence[Array]:
                trim_heap()
                results = runtime(arrays)
                trim_heap()
                return results

            return run

        return replace(artifact, load=load) if self.is_tight else artifact


@contextmanager
def room_for_artifact(sampler: Sampler, folder: Path) -> Iterator[Room]:
    """A large source and its samples wait in files in `folder`, and still run and read as ever."""
    source = sampler.source
    _, weights = getattr(source, "bulk", (0, 0))
    size = weights + sum(array.nbytes for array in _large_arrays(sampler.samples).values())
    if not (CAN_SPILL and sampler.samples and size >= LARGE):
        yield Room(is_tight=False)
        return
    spill, set_aside = Spill(folder), getattr(source, "set_aside", nullcontext)
    with spill.kept_on_disk(), set_aside(spill):
        with suppress(OSError):  # with no room on the disk, they stay in memory
            _move_samples(sampler.samples, spill)
        release_freed_memory()
        yield Room(is_tight=True)


def _large_arrays(samples: Sequence[Sample]) -> dict[int, Array]:
    return {
        id(array): array
        for sample in samples
        for array in (*sample.boundary, *sample.inputs, *sample.seen.outputs)
        if array.nbytes >= LEAST_SPILLED and not array.dtype.hasobject
    }


def _move_samples(samples: Sequence[Sample], spill: Spill) -> None:
    arrays = _large_arrays(samples)
    copies = dict(zip(arrays, spill.copies(list(arrays.values())), strict=True))
    for sample in samples:
        for own in (sample.boundary, sample.inputs, sample.seen.outputs):
            own[:] = [copies.get(id(array), array) for array in own]
