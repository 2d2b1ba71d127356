"""Ops along time: recurrent layers and the short-time Fourier transform."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from remodeler.dims import Dim
from remodeler.ir.graph import Op, Tensor, Type
from remodeler.ir.ops.base import common_dtype, need, operands

Cell: TypeAlias = Literal["lstm", "gru", "gru_reset_first", "rnn_tanh", "rnn_relu"]


@dataclass(frozen=True)
class Recurrent(Op):
    """One layer, forwards: `(x, w, r, w_bias, r_bias, h, [c], [lengths])` to `(y, h, [c])`.

    `x` is `[time, batch, in]`, `w` is `[gates*hidden, in]`, `r` is `[gates*hidden, hidden]`, and a
    state is `[batch, hidden]`. Only `lstm` has `c`. Gates are in PyTorch's order: input, forget,
    cell, output; or reset, update, new. `gru_reset_first` resets the state before its product with
    `r`. Past its int64 length, a sequence keeps its state and gives zeros.
    """

    cell: Cell

    @property
    def states(self) -> int:
        return 2 if self.cell == "lstm" else 1

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        floats = operands(inputs, 5 + self.states, 6 + self.states)[: 5 + self.states]
        ranks = [3, 2, 2, 1, 1, *[2] * self.states, 1][: len(inputs)]
        need([x.rank for x in inputs] == ranks, f"its operands must have the ranks {ranks}")
        dtype, (time, batch, _), hidden = common_dtype(floats), inputs[0].shape, inputs[2].shape[1]
        return [Type(dtype, (time, batch, hidden)), *[Type(dtype, (batch, hidden))] * self.states]


@dataclass(frozen=True)
class Stft(Op):
    """`(signal, [window])`: `[batch, time, 1 or 2]` to `[batch, frames, bins, 2]`, with no padding.

    The last axis holds the real part, and then the imaginary one.
    """

    length: Dim
    step: Dim
    onesided: bool

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        signal = operands(inputs, 1, 2)[0]
        need(signal.rank == 3 and signal.shape[2] in (1, 2), "it takes [batch, time, 1 or 2]")
        frames = (signal.shape[1] - self.length) // self.step + 1
        bins = self.length // 2 + 1 if self.onesided else self.length
        return [Type(common_dtype(inputs), (signal.shape[0], frames, bins, 2))]
