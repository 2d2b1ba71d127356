"""Annotates when a buffer can be freed, and which output can reuse that of an input."""

from __future__ import annotations

from remodeler.dims import Ranges, never_below
from remodeler.onnxgraph.file.walk import initializer_names
from remodeler.onnxgraph.shapes.schedule import Schedule, annotate


def annotate_releases(main: Schedule) -> None:
    for schedule in main.walk():
        given = {info.name for info in schedule.graph.input}
        if schedule.is_main:  # those of a loop's body are needed again in the next iteration
            given.update(initializer_names(schedule.graph))
        for position, step in enumerate(schedule.steps):
            unused = [name for name in schedule.ending[position] if name in given]
            annotate(step.proto, "release_after", _joined(schedule.released(position)))
            annotate(step.proto, "not_used_after", _joined(unused))


def _joined(names: list[str]) -> str:
    # A name with the separator in it would read as other names, which may still be live.
    return ";".join(name for name in names if ";" not in name)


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
