"""Finds a model's inputs: a run must confirm a layout that was proposed."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from remodeler.model.errors import cause_of
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import listing, quoted
from remodeler.providers.pytorch.calls import restored
from remodeler.providers.transformers.inputs import Layout, Tensors
from remodeler.providers.transformers.layouts import proposed_layouts
from remodeler.providers.transformers.side_inputs import side_inputs, widened
from remodeler.providers.transformers.unsupported import Unsupported

_OTHER = {"BATCH": 1, "SEQ": 12, "HEIGHT": 256, "WIDTH": 192, "SAMPLES": 4800, "FRAMES": 120}
_OTHER |= {"CHOICES": 2, "QUERIES": 2, "TARGET": 3}


def find_layout(model: Any, run: Callable[[Tensors], Tensors], *, masked: bool = True) -> Layout:
    """The first layout at which `run` works, with its least sizes and its side inputs."""
    refusals = []

    def runs(layout: Layout, sizes: Mapping[str, int]) -> bool:
        try:
            with restored(model):  # Swin, for one, shrinks its window for good on a small image
                run(layout.example(model, sizes))
        except Exception as error:
            refusals.append(f"it does not run on {listing(layout.shapes)} ({cause_of(error)})")
            return False
        return True

    def least(layout: Layout, name: str) -> int:
        def runs_at(size: int) -> bool:
            return runs(layout, {"BATCH": 1, name: size})

        # A model may run at multiples alone, so a small size is found before any bisection.
        usual = layout.sizes[name]
        enough = next(filter(runs_at, (2**n for n in range((usual - 1).bit_length()))), usual)
        return 1 if enough == 1 else bisect_left(range(enough), True, enough // 2, key=runs_at)

    for layout in proposed_layouts(model, masked):
        if runs(layout, {}) and (layout.values or runs(layout, _OTHER)):
            floors = {name: least(layout, name) for name in layout.lengths}
            raised = {
                name: layout.ranges.get(name, SymbolRange()).intersect(SymbolRange(min=floor))
                for name, floor in floors.items()
                if floor > 1
            }
            layout = replace(layout, ranges={**layout.ranges, **raised})
            return widened(model, layout, side_inputs(model, layout.shapes), run)
    unknown = f"nothing tells the shape of its input {quoted(str(model.main_input_name))}"
    raise Unsupported(type(getattr(model, "whole", model)).__name__, next(iter(refusals), unknown))
