"""Records the batch axis of each input and output, and runs the original row by row."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Arrays: TypeAlias = Mapping[str, NDArray[Any]]


class OutputRows(NamedTuple):
    """`axis` of the original's output is `(outer, rows, the rest)`. None if none is.

    An output with no such axis, and none gained, is a sequence with an item for each row.
    """

    axis: int | None
    outer: int = 1
    gained: bool = False  # the new output has a first axis that the original lacks


@dataclass(frozen=True)
class Layout:
    baked: int  # the rows that the original takes
    inputs: Mapping[str, int]  # the axis of each input that has rows
    outputs: Mapping[str, OutputRows]

    def row_by_row(self, run: Callable[[Arrays], Arrays], feed: Arrays) -> dict[str, NDArray[Any]]:
        """What the new model must give, from one run of the original for each row.

        An original that takes several gets copies of the row, and is read at the slot after the
        row's own. So a model whose rows depend on their neighbours, or on their slot, differs.
        """
        name, axis = next(iter(self.inputs.items()))
        rows = []
        for row in range(feed[name].shape[axis]):
            own = {n: feed[n].take([row] * self.baked, a) for n, a in self.inputs.items()}
            rows.append(run({**feed, **own}))
        return {
            name: self._joined([row[name] for row in rows], self.outputs[name])
            for name in rows[0]
            if name in self.outputs
        }

    def group_by_group(self, run: Callable[[Arrays], Arrays], feed: Arrays) -> Arrays:
        """The same where rows share their scales, from runs on as many as the original takes."""
        if self.baked == 1:
            return run(feed)
        name, axis = next(iter(self.inputs.items()))
        count, groups = feed[name].shape[axis], []
        for start in range(0, count, self.baked):
            rows = np.arange(start, start + self.baked) % count
            groups.append(
                run({**feed, **{n: feed[n].take(rows, a) for n, a in self.inputs.items()}})
            )
        axes = {name: rows.axis or 0 for name, rows in self.outputs.items() if name in groups[0]}
        return {
            name: np.concatenate([each[name] for each in groups], axis).take(range(count), axis)
            for name, axis in axes.items()
        }

    def rows_of(
        self,
        name: str,
        whole: NDArray[Any],
        count: int,
        rows: Sequence[int],
        shape: tuple[int, ...],
    ) -> Iterator[NDArray[Any]]:
        """Each way to read these rows, in this shape, from the original's output for `count`."""
        own = self.outputs[name]
        axis = 0 if own.gained else own.axis or 0
        full = (*shape[:axis], count, *shape[axis + 1 :])
        single = (1, *shape[1:]) if own.gained else (*shape[:axis], 1, *shape[axis + 1 :])
        if whole.size == np.prod(full):
            yield whole.reshape(full).take(rows, axis)
            for merged, size in enumerate(whole.shape if own.gained and whole.size else ()):
                outers = (n for n in range(1, size + 1) if size % (n * count) == 0)
                for outer in outers:
                    split = whole.reshape(*whole.shape[:merged], outer, count, -1)
                    yield np.moveaxis(split, merged + 1, 0).reshape(full).take(rows, 0)
        elif whole.size == np.prod(single):  # all rows share it
            yield np.broadcast_to(whole.reshape(single), shape)

    def _joined(self, results: Sequence[NDArray[Any]], rows: OutputRows) -> NDArray[Any]:
        if rows == OutputRows(None):  # a list, as the one item of an array
            joined = np.empty((), object)
            joined[()] = [each.item()[(row + 1) % self.baked] for row, each in enumerate(results)]
            return joined
        if rows.axis is None:
            return np.stack(results)
        parts = []
        for row, result in enumerate(results):
            before, after = result.shape[: rows.axis], result.shape[rows.axis + 1 :]
            inner = result.shape[rows.axis] // (rows.outer * self.baked)
            split = result.reshape(*before, rows.outer, self.baked, inner, *after)
            part = split.take((row + 1) % self.baked, rows.axis + 1)
            parts.append(part.reshape(*before, rows.outer * inner, *after))
        return np.stack(parts) if rows.gained else np.concatenate(parts, rows.axis)
