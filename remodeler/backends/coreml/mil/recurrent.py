"""Recurrent layers, on `[time, batch, features]`. A GRU from torch is a loop of plain ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from remodeler.appliers.examples import Array
from remodeler.backends.coreml.mil.elementwise import Ops, sigmoid

_ACTIVATIONS: dict[str, Callable[[Array], Any]] = {
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
}


def _unrolled(
    step: Callable[..., list[Array]],
    inputs: Array,
    states: list[Array],
    direction: str,
    output_sequence: Any,
) -> list[Array]:
    """The outputs, and then the last states, of which the first is the output."""
    order, outputs = -1 if direction == "reverse" else 1, []
    for each in inputs[::order]:
        states = step(each, *states)
        outputs.append(states[0])
    return [np.stack(outputs[::order] if output_sequence else outputs[-1:]), *states]


def _rnn(
    x: Array,
    initial_h: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Any = 0,
    direction: str = "forward",
    output_sequence: Any = False,
    activation: str = "tanh",
) -> list[Array]:
    def step(given: Array, h: Array) -> list[Array]:
        return [_ACTIVATIONS[activation](given + h @ weight_hh.T)]

    return _unrolled(step, x @ weight_ih.T + bias, [initial_h], direction, output_sequence)


def _lstm(
    x: Array,
    initial_h: Array,
    initial_c: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Any = 0,
    weight_ih_back: Any = None,
    weight_hh_back: Any = None,
    bias_back: Any = 0,
    direction: str = "forward",
    output_sequence: Any = False,
    recurrent_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    activation: str = "tanh",
) -> list[Array]:
    gate, cell, last = (
        _ACTIVATIONS[n] for n in (recurrent_activation, cell_activation, activation)
    )

    def one_way(way: str, states: list[Array], ih: Array, hh: Array, bias: Any) -> list[Array]:
        def step(given: Array, h: Array, c: Array) -> list[Array]:
            admit, keep, show, new = np.split(given + h @ hh.T, 4, -1)
            c = gate(keep) * c + gate(admit) * cell(new)
            return [gate(show) * last(c), c]

        return _unrolled(step, x @ ih.T + bias, states, way, output_sequence)

    if direction != "bidirectional":
        return one_way(direction, [initial_h, initial_c], weight_ih, weight_hh, bias)
    (h, h_back), (c, c_back) = np.split(initial_h, 2, -1), np.split(initial_c, 2, -1)
    forth = one_way("forward", [h, c], weight_ih, weight_hh, bias)
    back = one_way("reverse", [h_back, c_back], weight_ih_back, weight_hh_back, bias_back)
    return [np.concatenate(pair, -1) for pair in zip(forth, back, strict=True)]


OPS: Ops = {"lstm": _lstm, "rnn": _rnn}
# The values of a parameter that are computed here, where MIL has more.
CHOICES = {
    kind: dict.fromkeys(("activation", "cell_activation", "recurrent_activation"), (*_ACTIVATIONS,))
    for kind in OPS
}
