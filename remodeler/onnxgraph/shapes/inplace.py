"""Hints of which output can take over the buffer of which input."""

from __future__ import annotations

from remodeler.dims import Ranges, never_below
from remodeler.onnxgraph.shapes.schedule import Schedule, annotate


def annotate_inplace(main: Schedule, ranges: Ranges) -> None:
    for schedule in main.walk():
        for position, step in enumerate(schedule.steps):
            annotate(step.proto, "inplace_reuse", _reuses(schedule, position, ranges))


def _reuses(schedule: Schedule, position: int, ranges: Ranges) -> str:
    step, released = schedule.steps[position], schedule.released(position)
    free = {
        index: size
        for index, name in enumerate(step.inputs)
        if name in released and step.reads.count(name) == 1
        if (size := schedule.size_in_bytes(name)) is not None
    }
    reuses: dict[int, str] = {}
    if free:
        for kind in ("equal", "greater"):
            for output, name in enumerate(step.outputs):
                needed = schedule.size_in_bytes(name)
                if needed is None or output in reuses:
                    continue
                for index, size in free.items():
                    if size == needed if kind == "equal" else never_below(size, needed, ranges):
                        reuses[output] = f"{output}:{index}:{kind}"
                        del free[index]
                        break
    return ";".join(reuses[output] for output in sorted(reuses))
