"""Where the inputs and outputs of a model have its batch, and the original run by that."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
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
