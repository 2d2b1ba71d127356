"""Defines the record of one run: each op's result, and the earlier ones that it was made from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from remodeler.appliers.examples import Array

INPUT, OUTPUT = "input", "output"  # in place of an op, for the steps at the boundary


class InnerValue(NamedTuple):
    layer: str  # a submodule's path or a node's name
    op: str
    array: Array
    reads: tuple[int, ...] = ()  # positions in the record
    tensor: str = ""  # its own name, in a graph
    where: str | None = None


class Record(NamedTuple):
    values: list[InnerValue]
    ends: Sequence[int | None] = ()  # the position of each of a source's outputs


class GraphStep(NamedTuple):
    layer: str
    op: str
    reads: Sequence[str]
    outputs: Sequence[str]


def record_of_graph(
    steps: Iterable[GraphStep],
    inputs: Iterable[str],
    arrays: Mapping[str, object],
    outputs: Iterable[str] = (),
) -> Record:
    """A tensor that has no numbers in `arrays` is passed over: its readers read what it did."""
    values: list[InnerValue] = []
    behind: dict[str, tuple[int, ...]] = {}
    for step in (*(GraphStep(name, INPUT, (), [name]) for name in inputs), *steps):
        reads = tuple(dict.fromkeys(i for name in step.reads for i in behind.get(name, ())))
        for name in step.outputs:
            array, behind[name] = arrays.get(name), reads
            if isinstance(array, np.ndarray | np.generic) and array.dtype.kind not in "OSU":
                behind[name] = (len(values),)
                layer = step.layer or name
                values.append(InnerValue(layer, step.op, np.asarray(array), reads, name))
    positions = {value.tensor: i for i, value in enumerate(values)}
    return Record(values, [positions.get(name) for name in outputs])
