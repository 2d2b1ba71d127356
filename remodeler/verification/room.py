"""Makes room for an artifact's runtime, which holds a second copy of the weights."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from remodeler.appliers.examples import Array
from remodeler.providers.spill import CAN_SPILL, LEAST_SPILLED, Spill, release_freed_memory
from remodeler.verification.sampler import Sample, Sampler

LARGE = 2**28  # bytes of weights and samples; less is not worth the time


@contextmanager
def room_for_artifact(sampler: Sampler, folder: Path) -> Iterator[Callable[[], None]]:
    """A large source and its samples wait in files in `folder`, and can be run and read as before.

    It gives a function that frees what an exporter or a runtime has left behind.
    """
    source, arrays = sampler.source, _large_arrays(sampler.samples)
    _, weights = getattr(source, "bulk", (0, 0))
    size = weights + sum(array.nbytes for array in arrays.values())
    del arrays
    if not (CAN_SPILL and sampler.samples and size >= LARGE):
        yield lambda: None
        return
    spill, set_aside = Spill(folder), getattr(source, "set_aside", nullcontext)
    with spill.kept_on_disk(), set_aside(spill):
        with suppress(OSError):  # with no room on the disk, they stay in memory
            _move_samples(sampler.samples, spill)
        release_freed_memory()
        yield release_freed_memory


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
