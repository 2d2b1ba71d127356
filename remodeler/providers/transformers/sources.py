"""Makes a subnet of a module and a layout, which knows what of that layout is our own guess."""

from __future__ import annotations

from functools import partial
from typing import Any

from remodeler.patches import silenced
from remodeler.providers.assumptions import Guess
from remodeler.providers.pytorch.runnable import Declared
from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.pytorch.subnet import Subnet
from remodeler.providers.transformers.inputs import Layout
from remodeler.providers.transformers.preprocessing import recipe_for
from remodeler.providers.transformers.processors import image_size

# The subnets, and the outputs that they are without.
Division = tuple[list[TorchSource], list[str]]

_USUAL_TOKENS = 512


class LaidOutSource(TorchSource):
    """`model` is the one whose inputs `layout` describes."""

    def __init__(self, name: str, module: Any, model: Any, layout: Layout) -> None:
        maker = None if layout.end_token is None else partial(layout.example, model)
        subnet = Subnet(module, layout.example(model), layout.axes, make_inputs=maker)
        super().__init__(name, subnet, Declared(layout.ranges))
        self._model, self._layout = model, layout

    @property
    def recipe(self) -> dict[str, Any]:
        return recipe_for(self._model, self.signature)

    @property
    def guesses(self) -> dict[str, Guess]:
        layout, guesses = self._layout, {}
        for name in layout.lengths:
            size = layout.sizes[name]
            if name == "SEQ":  # a window or a block divides a power of two
                most = layout.ranges[name].greatest if name in layout.ranges else _USUAL_TOKENS
                size = 1 << int(min(most, _USUAL_TOKENS)).bit_length() - 1
            guesses[name] = Guess(size, size)
        if {"HEIGHT", "WIDTH"} <= guesses.keys():
            with silenced():
                sides = zip(("HEIGHT", "WIDTH"), image_size(self._model), strict=True)
            guesses |= {name: Guess(side, side, is_processors=True) for name, side in sides}
        return guesses
