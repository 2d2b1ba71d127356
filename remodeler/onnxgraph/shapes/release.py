"""Hints of when a buffer can be freed."""

from __future__ import annotations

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
