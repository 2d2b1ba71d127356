"""Moves large arrays from memory into files, from which they are read as they are needed."""

from __future__ import annotations

import ctypes
import gc
import mmap
import sys
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from remodeler.appliers.examples import Array
from remodeler.patches import watchdog

LEAST_SPILLED = 2**16  # bytes of one array
CAN_SPILL = hasattr(mmap, "MADV_DONTNEED")
_MADV_PAGEOUT = 21
_PAUSE = 0.01  # seconds, in which a run reads about 50 MiB


class Spill:
    """The files have no names, and last as long as their arrays."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._maps: list[mmap.mmap] = []

    def copies(self, arrays: Sequence[Array]) -> list[Array]:
        """Writable ones, in C order. Raises `OSError` where there is no room."""
        if not arrays:
            return []
        with TemporaryFile(dir=self._folder) as file:
            offsets = []
            for array in arrays:
                offsets.append(file.seek(-file.tell() % mmap.PAGESIZE, 1))
                file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            file.flush()
            mapped = mmap.mmap(file.fileno(), 0)
        self._maps.append(mapped)
        return [
            np.frombuffer(mapped, array.dtype, array.size, offset).reshape(array.shape)
            for array, offset in zip(arrays, offsets, strict=True)
        ]

    def kept_on_disk(self) -> AbstractContextManager[None]:
        """Hands back the pages that have been read, or one run would bring all the weights in."""
        is_over = threading.Event()

        def hand_back() -> None:
            while not is_over.wait(_PAUSE):
                for mapped in self._maps:
                    mapped.madvise(mmap.MADV_DONTNEED)  # a shared map loses nothing by it

        return watchdog("remodeler-spill", hand_back, is_over)


def page_out(address: int, size: int) -> None:
    """Asks Linux to take back the pages of a mapped file. No value changes, mapped or not."""
    if sys.platform == "linux":
        start = address - address % mmap.PAGESIZE
        length = ctypes.c_size_t(address + size - start)
        _libc().madvise(ctypes.c_void_p(start), length, _MADV_PAGEOUT)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def release_freed_memory() -> None:
    """Exporters and sessions end in cycles."""
    gc.collect()
    trim_heap()


def trim_heap() -> None:
    """glibc keeps what was freed between live blocks."""
    if sys.platform == "linux" and hasattr(_libc(), "malloc_trim"):
        _libc().malloc_trim(0)
